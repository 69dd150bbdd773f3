"""The edge and worst-case inputs of tests/data/inversion.json."""

import json
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    x: int  # Reduced, as the host does before a call.
    inverse: int | None
    gcd: int


class Modulus(NamedTuple):
    name: str
    m: int
    prime: bool
    cases: list[Case]

    @property
    def values(self):
        return [case.x for case in self.cases]


def _modulus(entry):
    m = int(entry["m"], 16)
    cases = [
        Case(int(case["a"], 16) % m, case["inv"] and int(case["inv"], 16), int(case["gcd"], 16))
        for case in entry["cases"]
    ]
    return Modulus(entry["name"], m, entry["prime"], cases)


_FILE = Path(__file__).parents[1] / "data" / "inversion.json"
MODULI = [_modulus(entry) for entry in json.loads(_FILE.read_text())["moduli"]]
