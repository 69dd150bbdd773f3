"""Taking a short mask out of its product with a nonce."""

from random import Random

import pytest

from leaklab.campaigns.attacks import masks
from leaklab.targets.operations.curves import CURVES

CURVE = CURVES["P-224"]
POINT = CURVE.multiple(Random(0).randrange(CURVE.order))


@pytest.mark.parametrize(
    ("bits", "mask"), [(1, 1), (8, 17), (8, 255), (20, 256 * 1027), (20, 2**20 - 1), (20, 513)]
)
def test_a_short_logarithm_is_found(bits, mask):
    """Among them are masks at which a walk meets infinity, or a point that it adds."""
    found = list(masks.logarithms(CURVE, POINT, masks.times(CURVE, mask, POINT), bits))
    assert mask in found and len(found) <= 4


def test_a_longer_one_is_not():
    assert not list(masks.logarithms(CURVE, POINT, masks.times(CURVE, 2**17 + 1, POINT), 16))


def test_a_mask_is_among_the_divisors_unless_its_factors_are_large(monkeypatch):
    monkeypatch.setattr(masks, "RHO_STEPS", 1 << 13)
    nonce, smooth, prime = 12 * (2**127 - 1), 2**3 * 4099**2 * 1_000_003, 2**61 - 1
    found = masks.divisors(nonce * smooth, 2**40, 2**64)
    assert smooth in found and found == sorted(found)
    assert all(nonce * smooth % each == 0 and 2**40 <= each <= 2**64 for each in found)
    assert masks.divisors(nonce * prime, 2**40, 2**64) == []
