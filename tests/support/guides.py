"""Follows a guide of the manual as a reader would, in the working folder.

A block of code whose first line is a comment with a file's name is saved under that name. In a
`console` block, each command is run, and the lines below it must be among those that it prints, in
that order. They may differ in spacing and in figures, such as cycle counts, and `...` stands for
any text. A command must succeed unless `echo $?` follows it.
"""

import re
import shlex
import shutil
from pathlib import Path

from support.programs import leaklab

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_FILE = re.compile(r"(?:/\*|#) ([\w/-]+\.\w+)(?: \*/)?\n")
_FIGURE = r"(?<![\w:^-])\d+(?:[,.]\d+)*(?![\w^:])"  # Not a line number, nor part of a name.


def renewed(shown, printed):
    """The printed line with the gaps of the shown one, or None if they do not agree."""
    parts = [re.split(_FIGURE, part) for part in shown.strip().split("...")]
    loose = [
        _FIGURE.join(r"\s+".join(map(re.escape, re.split(r"\s+", text))) for text in part)
        for part in parts
    ]
    match = re.fullmatch(r"(\s*)" + ".*".join(f"({part})" for part in loose), printed.rstrip())
    return match and match[1] + "...".join(match.groups()[1:])


def excerpt(shown, output):
    """The shown lines as they are printed today, or None if one is not printed."""
    printed = iter(output.splitlines())
    lines = [next(filter(None, (renewed(line, each) for each in printed)), None) for line in shown]
    return None if None in lines else "".join(f"{line}\n" for line in lines)


def follow(page, capsys):
    """Returns the page with today's output, and a message for each step that went otherwise."""
    problems, status = [], None

    def step(match):
        nonlocal status
        command, shown = match[1], match[2].splitlines()
        program, *arguments = shlex.split(command.replace("\\\n", ""))
        if command == "echo $?":
            if shown != [str(status)]:
                problems.append(f"The status is {status}, and not {shown}.")
            return match[0]
        if program == "cp":
            shutil.copy(*arguments)
            return match[0]
        assert program == "leaklab"
        done = leaklab(capsys, *arguments)
        status, lines = done.status, excerpt(shown, done.out)
        if lines is None or (status and not match.string.startswith("$ echo $?", match.end())):
            problems.append(f"$ {command}\n{done.err}{done.out}Status {status}")
        return f"$ {command}\n{match[2] if lines is None else lines}"

    def block(match):
        if match[1] == "console":
            return f"```console\n{_STEP.sub(step, match[2])}```"
        if name := _FILE.match(match[2]):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(match[2])
        return match[0]

    return _BLOCK.sub(block, page), problems
