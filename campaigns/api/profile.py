"""Profiled attacks: from single traces to secrets, with a classifier that was trained first."""

from pathlib import Path
from typing import Any

from leaklab.analysis.profiling.files import load_profile, save_profile
from leaklab.analysis.profiling.reading import Found
from leaklab.analysis.profiling.search import CANDIDATES
from leaklab.campaigns.api import stores
from leaklab.campaigns.api.attacks import Secrets
from leaklab.campaigns.api.values import Location, Number, Steps, check_counts, file_to_write
from leaklab.campaigns.attacks.profile import Training, read, train_for
from leaklab.targets.operations.moduli import modulus_name
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.files import replacing
from leaklab.targets.support.progress import Progress, quiet


def attack_profile(
    store: stores.Traces,
    *,
    modulus: Number | None = None,
    train: stores.Traces | None = None,
    profile: Location | None = None,
    save: Location | None = None,
    method: str | None = None,
    training_traces: int | None = None,
    algorithm: str | None = None,
    target: Location | None = None,
    traces: int | None = None,
    together: bool = False,
    samples_per_cycle: int | None = None,
    prepare: Steps = None,
    candidates: int = CANDIDATES,
    seed: int = 0,
    progress: Progress = quiet,
) -> Secrets[Found]:
    """The input of the inversion in each trace, constant-time ones included.

    It uses a saved `profile`, or trains on the traces `train`, or else on a simulation. With
    `together`, the traces are all of one secret, and give one result.

    >>> store = leaklab.record("hdby", out="hdby.zarr", modulus="2^127-1", traces=1, value=3**70)
    >>> leaklab.attack_profile(store, training_traces=20)[0].secret == 3**70
    True
    """
    if profile and (train is not None or method or training_traces or algorithm or target):
        raise LeaklabError("--profile takes the place of training, so leave out training options.")
    check_counts(samples_per_cycle=samples_per_cycle, candidates=candidates)
    kept = file_to_write(save, "--save", ".npz") if save else None
    chosen: Any = method
    training, store = (
        Training(chosen, training_traces, seed),
        stores.screened(store, prepare, progress, traces),
    )
    shared: dict[str, Any] = {"modulus": modulus, "samples_per_cycle": samples_per_cycle}
    if profile:
        trained = load_profile(Path(profile))
    else:
        known = None if train is None else stores.screened(train, prepare, progress)
        progress(0, f"Training on {train or 'simulated traces of other secrets'}")
        source = str(target) if target else None
        trained = train_for(store, known, training, algorithm=algorithm, target=source, **shared)
    if kept:
        with replacing(kept) as partial:
            save_profile(trained, partial)
    options = traces, samples_per_cycle, candidates, progress, together
    outcomes = read(store, trained, modulus, *options)
    found = [it if isinstance(it, Found) else None for it in outcomes]
    rows = [
        {"secret": it and f"{it.secret:x}", "rank": it and it.rank, "evidence": it and it.evidence}
        for it in found
    ]
    failures = [it for it in outcomes if not isinstance(it, Found)]
    return Secrets(found, rows, f"modulo {modulus_name(trained.modulus)}", failures)
