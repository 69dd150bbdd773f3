"""Reports: report.json for programs, one self-contained report.html for people."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from leaklab.campaigns.report.explorer import explorer, share, steps_explorer
from leaklab.campaigns.report.junit import junit
from leaklab.campaigns.report.lcov import lcov
from leaklab.campaigns.report.markdown import markdown
from leaklab.campaigns.report.matrix import grids
from leaklab.campaigns.report.packing import scripts
from leaklab.campaigns.report.sarif import sarif
from leaklab.campaigns.report.stills import other_stills, parting_still, steps_still, trace_stills
from leaklab.campaigns.report.words import (
    OUTCOMES,
    bench_words,
    columns,
    explain,
    label,
    marks,
    scope,
    verdict_rows,
)
from leaklab.campaigns.results import Gate, Report, Result
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.files import replace_file
from leaklab.targets.support.parallel import parallel_map

if TYPE_CHECKING:
    from leaklab.campaigns.report.figures import Plot

__all__ = ["clear_report", "prepare_folder", "render", "write_files", "write_report"]

_FILES = ("report.json", "report.html", "report.sarif", "junit.xml", "summary.md", "lcov.info")
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    bytecode_cache=FileSystemBytecodeCache(),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["basename"] = lambda path: Path(path).name
_TEMPLATES.filters["thousands"] = "{:,}".format
_TEMPLATES.globals.update(outcomes=OUTCOMES, label=label, marks=marks, grids=grids)
_TEMPLATES.globals.update(columns=columns, explain=explain, scope=scope, verdict_rows=verdict_rows)
_TEMPLATES.globals.update(trace_stills=trace_stills, other_stills=other_stills, bench=bench_words)
_TEMPLATES.globals.update(parting_still=parting_still, steps_still=steps_still)


def write_report(report: Report, out: Path) -> None:
    """Besides report.json and report.html: SARIF, JUnit, Markdown and lcov, for CI."""
    checks = [name for name in Gate if any(name in result.checks for result in report.results)]
    size = share(len(report.results), sum(bool(it.curves.steps) for it in report.results))
    explorers = [*parallel_map(lambda result: explorer(result, size), report.results, None)]
    attacks = [it.curves.steps and steps_explorer(it.curves.steps, size) for it in report.results]
    shown = {
        "explorers": explorers,
        "attacks": attacks,
        "scripts": scripts() if any(explorers) else None,
    }
    html = render("report.html", report=report, checks=checks, pairs_picture=_pairs, **shown)
    write_files(out, report.to_json(), html)
    texts = {"report.sarif": sarif(report), "junit.xml": junit(report)}
    texts["summary.md"] = markdown(report)
    _write(out, texts | ({"lcov.info": covered} if (covered := lcov(report)) else {}))


def _pairs(result: Result) -> "Plot | str":
    """The one picture in a report that matplotlib draws."""
    if not (result.curves.pairs and result.curves.pairs.samples):
        return ""
    from leaklab.campaigns.report.plots import heat_map  # Slow to import.

    return heat_map(result.curves.pairs, result.checks[Gate.PAIRS])


def render(template: str, **context: Any) -> str:
    """A page from the templates folder. Text is escaped."""
    return _TEMPLATES.get_template(template).render(context)


def write_files(out: Path, data: Any, html: str) -> None:
    """Write report.json and report.html, each whole or not at all."""
    prepare_folder(out)
    texts = {"report.json": json.dumps(data, indent=2, allow_nan=False) + "\n", "report.html": html}
    _write(out, texts)


def _write(out: Path, texts: dict[str, str]) -> None:
    try:
        for name, text in texts.items():
            replace_file(out / name, text.encode(errors="replace"))
    except OSError as error:
        raise LeaklabError(f"Cannot write the report into {out}: {error.strerror}.") from None


def clear_report(out: Path, keep: Path | None = None) -> None:
    """Remove an earlier run's report, so that a run which fails leaves no verdict behind."""
    try:
        for path in (out / name for name in _FILES if out.is_dir()):
            if not (keep and path.resolve() == keep.resolve()):
                path.unlink(missing_ok=True)
    except OSError as error:
        raise LeaklabError(f"Cannot replace the report in {out}: {error.strerror}.") from None


def prepare_folder(out: Path) -> None:
    """Make the folder and try to write there, so that a bad one is refused before long work."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise LeaklabError(f"Cannot write into the folder {out}: {error.strerror}.") from None
