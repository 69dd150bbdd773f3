"""The command line. Each module here with an `app` adds its commands.

Commands import what they need when they run, as `api` does for them, so that --help stays quick.
"""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
from typing import Annotated

import typer

from leaklab.targets.support.errors import LeaklabError

_BAD_INPUT = 2


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"leaklab {version('leaklab')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Does Cortex-M code leak its secret, on which line, and can the secret be recovered?

    Values and moduli are hexadecimal, and counts decimal. Exit status: 0 the gate holds, 1 a
    required check leaks, 2 bad usage or input, 3 inconclusive.
    """


def application() -> typer.Typer:
    root = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for info in sorted(pkgutil.iter_modules(__path__), key=lambda info: info.name != "audit"):
        module = importlib.import_module(f"{__name__}.{info.name}")
        if hasattr(module, "app"):
            for command in module.app.registered_commands:  # Else the list cuts summaries short.
                command.short_help = (command.callback.__doc__ or "").partition("\n")[0]
            root.add_typer(module.app)
    return root


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit. Status 1 means a leak and nothing else."""
    # leaklab spreads its work over the cores itself, and BLAS threads would only spin beside it.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # By default, a short command spends a fifth of its time collecting,
    atexit.register(gc.freeze)  # and a tenth more as it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows lacks most of Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application()(arguments, prog_name="leaklab")
    except (LeaklabError, ValueError, OSError, MemoryError) as error:
        message = "Out of memory." if isinstance(error, MemoryError) else error
        print(f"error: {message}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except Exception:
        sys.excepthook(*sys.exc_info())
        print("error: this is a bug in leaklab, and no verdict was reached.", file=sys.stderr)
        sys.exit(_BAD_INPUT)
