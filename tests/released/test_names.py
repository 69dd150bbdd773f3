"""The first promise: the commands, flags and Python names of 201719c keep working."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

from leaklab.targets.build.firmware import Target
from released import surface

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())


# Left out, these now come from the manifest or the files, and failing that are what they were.
FALLBACKS = {"--board": "stm32f3", "--opt": "2", "-O": "2", "board": '"stm32f3"', "level": '"2"'}


def test_the_fallbacks_are_the_released_defaults():
    target = Target.load("beea")
    assert (target.board.name, target.toolchain.level) == ("stm32f3", "2")


def test_every_flag_keeps_its_default():
    today = surface.commands()
    for command, flags in RELEASED["commands"].items():
        for flag in flags.keys() & FALLBACKS:
            if flags[flag] == FALLBACKS[flag] and today[command][flag] is None:
                today[command][flag] = flags[flag]
    today["calibrate"]["--out"] = "required"  # It may now be left out, with --check.
    kept = {
        command: {flag: today[command].get(flag, "gone") for flag in flags}
        for command, flags in RELEASED["commands"].items()
    }
    assert kept == RELEASED["commands"]
    for command, flags in RELEASED["commands"].items():
        assert "required" not in [today[command][new] for new in today[command].keys() - flags]


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_name_takes_what_it_took(name):
    value, released = pkgutil.resolve_name(name), RELEASED["names"][name]
    if released is None:
        return
    signature = inspect.signature(value)
    defaults = dict(each.partition("=")[::2] for each in released if each != "*")
    today = dict(each.partition("=")[::2] for each in surface.parameters(value) if each != "*")
    positional = list(defaults)[: [*released, "*"].index("*")]
    assert list(today)[: len(positional)] == positional
    signature.bind(*positional, **{k: v for k, v in defaults.items() if k not in positional})
    signature.bind(**{key: key for key, default in defaults.items() if not default})
    plain = {k: v for k, v in defaults.items() if v not in ("", "...") and k in today}
    today |= {k: v for k, v in FALLBACKS.items() if plain.get(k) == v and today[k] == "null"}
    assert {key: today[key] for key in plain} == plain


def test_a_name_that_never_was_is_still_an_error():
    for name in ("analysis.tvla:nothing", "campaigns.audit:nothing", "campaigns.nothing:audit"):
        with pytest.raises((AttributeError, ImportError)):
            pkgutil.resolve_name(f"leaklab.{name}")


def test_a_moved_module_gives_all_its_names():
    names = {}
    exec("from leaklab.analysis.tvla import *", names)
    assert {"Groups", "assess", "welch"} <= names.keys()
