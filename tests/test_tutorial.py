"""Runs the tutorial's commands in order, and finds each line that it shows in their output."""

import re
import shlex
from pathlib import Path

from support.programs import leaklab

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def steps():
    blocks = re.findall(r"```console\n(.*?)```", PAGE.read_text().replace("\\\n", ""), re.DOTALL)
    return [
        step.splitlines() for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    ]


def shows(output, line):
    pattern = ".*".join(map(re.escape, line.split("...")))
    return any(re.fullmatch(pattern, " ".join(each.split())) for each in output.splitlines())


def test_a_line_must_match_whole():
    assert shows("x\n fast  17,928  pass  leak ", "fast ... pass leak")
    assert not shows("fast 17,928 pass leak", "fast ... pass")


def test_the_tutorial_shows_what_its_commands_print(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert len(steps()) > 10
    for command, *lines in steps():
        if command != "echo $?":
            program, *arguments = shlex.split(command)
            done = leaklab(capsys, *arguments)
            assert (program, done.status) in (("leaklab", 0), ("leaklab", 1)), done.err
        output = str(done.status) if command == "echo $?" else done.out
        for line in lines:
            assert shows(output, line), f"{command}\n{output}"
