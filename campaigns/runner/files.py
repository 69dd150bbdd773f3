"""Finds and reads campaign files."""

import importlib
import pkgutil
from pathlib import Path

from leaklab.campaigns.runner import kinds
from leaklab.campaigns.runner.model import Campaign
from leaklab.targets.support.documents import read_document, read_table
from leaklab.targets.support.errors import LeaklabError, choice, suggestion

_READY_MADE = Path(__file__).parents[1] / "ready"


def ready_made() -> dict[str, Path]:
    """The campaigns that come with leaklab, by name."""
    return {path.stem: path for path in sorted(_READY_MADE.glob("*.toml"))}


def find_campaign(campaign: str | Path) -> Path:
    """The file itself, or the ready-made campaign of that name."""
    path = Path(campaign)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    known = ready_made()
    return known[choice(path.name, "campaign", known)]


def read_campaign(path: Path) -> Campaign:
    """The file as an instance of its kind. Mistakes are named by key."""
    table = read_table(path)
    usual = "hardware" if "scope" in table else Campaign.model_fields["kind"].default
    kind = str(table.get("kind", usual))
    known = {m.name.replace("_", "-"): m.name for m in pkgutil.iter_modules(kinds.__path__)}
    if kind not in known:
        raise LeaklabError(
            f"{path} has mistakes:\n  kind: there is no kind {kind!r}. {suggestion(kind, known)}"
        )
    model: type[Campaign] = importlib.import_module(f"{kinds.__name__}.{known[kind]}").KIND
    return read_document(path, model)
