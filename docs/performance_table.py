"""Runs the benchmark, and rewrites performance.json and the figures in performance.md.

With `--keep`, it rewrites the figures from performance.json as that is.
"""

import json
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

DATA, PAGE = (Path(__file__).with_name(f"performance.{suffix}") for suffix in ("json", "md"))
BEGIN, END = "<!-- From performance.json, by performance_table.py. -->", "<!-- End. -->"
WIDTHS = {"avx2": "AVX2", "avx512": "AVX-512", "portable": "Portable"}
PEERS = {"unicorn": "Unicorn", "rainbow": "Rainbow", "scalib": "SCALib"}
WORK = {
    "simulate-constant-flow": "Constant-flow simulation",
    "simulate-variable-flow": "Variable-flow simulation",
    "ttest-1": "First-order t-test",
    "ttest-2": "Second-order t-test",
    "ttest-pairs": "t-test of all pairs",
    "cpa": "CPA on AES",
    "audit": "Whole audit",
}


def measure() -> dict[str, Any]:
    if platform.machine() == "x86_64":  # So that the first column gains nothing from AVX-512.
        os.environ.update(LEAKLAB_VECTORS="avx2", OPENBLAS_CORETYPE="Haswell")
    import leaklab

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "processor": named[1] if named else platform.processor(),
        "cores": os.cpu_count(),
        "busy": os.getloadavg()[0] > (os.cpu_count() or 1),
        "versions": {name: version(name) for name in ("unicorn", "scalib")},
        "rows": list(leaklab.bench(every_width=True)),
    }


def rounded(value: float) -> str:
    if value >= 1e6:
        return f"{rounded(value / 1e6)} M"
    return f"{value:.1f}" if value < 100 else f"{float(f'{value:.3g}'):,.0f}"


def cell(measured: dict[str, Any] | None) -> str:
    ratios = [measured["ratio"], *measured["spread"]] if measured else None
    return "**{}** ({} to {})".format(*map(rounded, ratios)) if ratios else "not measured"


def figures(data: dict[str, Any]) -> str:
    table = [["Work", "Peer", "Its speed", *WIDTHS.values()], ["---"] * 3 + ["--:"] * len(WIDTHS)]
    for row in data["rows"]:
        peer = " and ".join(PEERS[name] for name in row["peer"].split("+"))
        cells = (cell(row["vectors"].get(width)) for width in WIDTHS)
        table.append(
            [WORK[row["name"]], peer, f"{rounded(row['peer_speed'])} {row['unit']}", *cells]
        )
    versions = " and ".join(f"{PEERS[name]} {it}" for name, it in data["versions"].items())
    notes = [f"The run had {data['cores']} cores of an {data['processor']}, with {versions}."]
    if data["busy"]:
        notes.append("The machine also ran other work, so the run gives no figure for two cores.")
    elif gain := data["rows"][-1]["two_cores"]:
        notes.append(f"Two cores ran the audit {gain:.1f} times as fast as one.")
    hours = 1e9 / data["rows"][-1]["speed"] / 3600
    notes.append(f"At that audit's speed, a billion traces would take {hours:,.0f} CPU hours.")
    return "\n".join([BEGIN, "", *(f"| {' | '.join(it)} |" for it in table), "", *notes, "", END])


if __name__ == "__main__":
    if "--keep" not in sys.argv:
        DATA.write_text(json.dumps(measure(), indent=1) + "\n", encoding="utf-8")
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(BEGIN)], page[page.index(END) + len(END) :]
    shown = figures(json.loads(DATA.read_text(encoding="utf-8")))
    PAGE.write_text(before + shown + after, encoding="utf-8")
    print(shown)
