"""Every planted leak is found on its line, and its twin is quiet. planted.h gives the notation."""

import re
from pathlib import Path

import pytest

from support.audits import need_gcc, result_of, verdicts

PLAIN = """returns = true
arguments = [
    { name = "s", role = "secret", bytes = 16 },
    { name = "p", role = "public", bytes = 16 },
    { name = "out", role = "output", bytes = 16 },
]"""
SHARED = """arguments = [
    { name = "x", role = "shared", bytes = 4, packed = true },
    { name = "out", role = "output", bytes = 4, shares = 2, packed = true },
]"""


def planted():
    for source in sorted(Path(__file__).parent.glob("*.c")):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if start := re.match(r"CASE\((\w+)_leaky\)", line):
                name = start[1]
            if mark := re.search(r"/\* LEAK (.*) \*/", line):
                yield pytest.param(source, name, number, mark[1].split(), id=name)


def audit_twin(folder, source, function, reference, words):
    need_gcc()
    power = words[0] == "power1"  # Under the default board's model, whose terms are the faintest.
    manifest = folder / "twin.toml"
    keys = f"sources = ['{source}']\nfunction = '{function}'\n{reference}\n"
    manifest.write_text(keys + (SHARED if power else PLAIN))
    return result_of(
        manifest,
        require="time,flow,address" + power * ",power1",
        board=next((word for word in words if re.fullmatch(r"m\d", word)), "stm32f3"),
        compiler="clang" if "clang" in words else "gcc",
        level=next((word for word in words if word.startswith("-O")), "2"),
    )


def test_there_are_enough():
    assert len(list(planted())) >= 30


@pytest.mark.parametrize(("source", "name", "line", "words"), list(planted()))
def test_planted(tmp_path, source, name, line, words):
    check = words[0]
    leaky = audit_twin(tmp_path, source, f"{name}_leaky", f"reference = '{name}_clean'", words)
    assert leaky.error is None
    assert leaky.verdict(check) == "leak"
    first = leaky.findings(check)[0]
    assert (first.file, first.line) == (str(source), line)
    if check != "power1":
        assert first.witness == ("unseen" not in words)
        assert (len(first.inputs), first.secret) == (2 * first.witness, "s")

    clean = audit_twin(tmp_path, source, f"{name}_clean", "", words)
    assert verdicts(clean) == ("pass", "pass", "pass")
    assert clean.verdict(check) == "pass"
