"""The mark of tests that take too long for every run."""

import os

import pytest

large = pytest.mark.skipif(not os.environ.get("LEAKLAB_LARGE"), reason="set LEAKLAB_LARGE=1")
