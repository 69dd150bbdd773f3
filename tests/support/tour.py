"""An audit, a capture and a campaign, as a script for any platform: tour.py FOLDER COMPILER.

It prints what must be the same everywhere. It needs nothing but leaklab, and it starts processes
by spawn, as Windows and macOS do.
"""

import hashlib
import json
import multiprocessing
import sys
from pathlib import Path

import leaklab

SOURCE = """
#include <stdint.h>
static const uint8_t table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
void look_up(uint8_t *out, const uint8_t *key) {
    out[0] = table[key[0] & 15]; /* Ünïcödé, and ≈ too */
}
"""
MANIFEST = """
sources = ["look up.c"]
function = "look_up"
arguments = [{name = "out", role = "output", bytes = 1}, {name = "key", role = "secret", bytes = 1}]
"""
CAMPAIGN = """
implementations = ["look up.toml", "hdby"]
compilers = "{compiler}"
analyses = ["time", "flow", "address"]
"""


def verdicts(report):
    return {
        result["name"]: {
            name: [check["verdict"], [each["line"] for each in check.get("findings", [])]]
            for name, check in result["checks"].items()
        }
        for result in report.to_json()["results"]
    }


def tour(folder, compiler):
    folder.mkdir()
    files = {"look up.c": SOURCE, "look up.toml": MANIFEST, "two.toml": CAMPAIGN}
    for name, text in files.items():
        (folder / name).write_text(text.replace("{compiler}", compiler), "utf-8")
    audit = leaklab.audit(folder / "look up.toml", compiler=compiler, out=folder / "audit")
    small = {"modulus": "1fffffffffffffff", "compiler": compiler}
    store = leaklab.record("beea", traces=200, out=folder / "beea.zarr", **small)
    campaign = leaklab.campaign(folder / "two.toml", out=folder / "campaign")
    return {
        "audit": verdicts(audit),
        "samples": hashlib.sha256(b"".join(store.samples[n] for n in range(200))).hexdigest(),
        "tvla": leaklab.tvla(store).status,
        "campaign": verdicts(campaign),
    }


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    print(json.dumps(tour(Path(sys.argv[1]), sys.argv[2]), indent=1))
