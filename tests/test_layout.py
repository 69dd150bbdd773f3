"""Imports run one way, so that analysis cannot see inside the simulator."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "firmware": set(),
    "targets": {"firmware"},
    "capture": {"targets", "firmware"},
    "analysis": set(),
    "campaigns": {"capture", "targets", "firmware", "analysis"},
}


def imported_folders(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            yield from set(name.removeprefix("leaklab.").split(".")[:1]) & set(MAY_IMPORT)


def test_imports_are_recognised():
    text = "import leaklab.targets.elf\ndef f():\n from leaklab import capture\n import numpy"
    assert set(imported_folders(text)) == {"targets", "capture"}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert set(imported_folders(path.read_text())) <= {folder, *MAY_IMPORT[folder]}, path
