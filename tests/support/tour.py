"""An audit, a capture and a campaign, as a script for any platform: tour.py FOLDER COMPILER.

It prints what must be the same everywhere. It needs nothing but leaklab, and it starts processes
by spawn, as Windows and macOS do. In place of a compiler, it takes the folder of an earlier tour,
and then runs the firmware that was built there.
"""

import hashlib
import json
import multiprocessing
import shutil
import sys
from pathlib import Path

import leaklab
from leaklab.targets.build.firmware import Target, build

SOURCE = """
#include <stdint.h>
static const uint8_t table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
void look_up(uint32_t *out, const uint32_t *key) {
    out[0] = table[key[0] & 15]; /* Ünïcödé, and ≈ too */
}
void mix(uint32_t *out, const uint32_t *key) {
    *out = *key;
    for (int i = 0; i < 300; i++) *out = *out * 0x9E3779B1 ^ *out >> 15;
}
void euclid(uint32_t *out, const uint32_t *key) {
    for (uint32_t a = *key | 1, b = 0x7FFFFFFF, r; (*out = a, b); a = b, b = r) r = a % b;
}
"""
MANIFEST = """
sources = ["{source}"]
function = "{function}"
[[arguments]]
name = "out"
role = "output"
bytes = 4
[[arguments]]
name = "key"
role = "secret"
bytes = 4
"""
CAMPAIGN = 'implementations = ["look_up.toml", "mix.toml"]\ntraces = 512\nshard = 256'


def verdicts(report):
    return {
        result["name"]: {
            name: [check["verdict"], [each["line"] for each in check.get("findings", [])]]
            for name, check in result["checks"].items()
        }
        for result in report.to_json()["results"]
    }


def make_firmware(folder, function, compiler):
    manifest, elf = folder / f"{function}.toml", Path(compiler, f"{function}.elf")
    if not elf.exists():
        manifest.write_text(MANIFEST.format(source="my code.c", function=function))
        elf = build(Target.load(manifest, compiler=compiler)).program.path
    shutil.copy(elf, folder / f"{function}.elf")
    manifest.write_text(MANIFEST.format(source=f"{function}.elf", function=function))


def tour(folder, compiler):
    folder.mkdir()
    (folder / "my code.c").write_text(SOURCE, "utf-8")
    (folder / "two.toml").write_text(CAMPAIGN)
    for function in ("look_up", "mix", "euclid"):
        make_firmware(folder, function, compiler)
    audit = leaklab.audit(folder / "look_up.toml", traces=512, out=folder / "audit")
    store = leaklab.record(folder / "euclid.toml", traces=200, out=folder / "euclid.zarr")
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
