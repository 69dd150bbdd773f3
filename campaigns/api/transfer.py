"""Attacks on measured traces that are trained on simulated ones alone."""

from pathlib import Path
from typing import Any, get_args

from leaklab.campaigns.api import stores
from leaklab.campaigns.api.leakage import Key, key_bytes
from leaklab.campaigns.api.shown import Shown
from leaklab.campaigns.api.values import Location, Number, Steps, check_counts, number
from leaklab.campaigns.attacks.transfer import Scalar
from leaklab.campaigns.report.figures import Plot, check_picture
from leaklab.campaigns.report.transfer import transfer_lines, transfer_plot
from leaklab.campaigns.runner import transfer_trials as trials
from leaklab.capture.store import Store
from leaklab.capture.store.record import is_store
from leaklab.capture.traces import rate_of
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.models import load_model
from leaklab.targets.support.errors import LeaklabError, choice
from leaklab.targets.support.progress import Progress, quiet


class Transfer(Shown, dict[str, Any]):
    """The keys of `leaklab attack transfer --json`."""

    def __str__(self) -> str:
        return "\n".join(transfer_lines(self))

    def plot(self) -> Plot:
        return transfer_plot(self)

    def to_json(self) -> dict[str, Any]:
        return dict(self)


def attack_transfer(
    store: stores.Traces,
    train: stores.Traces,
    *,
    model: Location | None = None,
    training_traces: int | None = None,
    group: int = trials.GROUP,
    key: Key = None,
    step: Number | None = None,
    scalar: str = "plain",
    guide: stores.Traces | None = None,
    samples_per_cycle: int | None = None,
    seed: int = 0,
    prepare: Steps = None,
    plot: Location | None = None,
    progress: Progress = quiet,
) -> Transfer:
    """Read an AES key from `store`, or with `step` a ladder's bits, having trained by simulation.

    `train` is a manifest, which is simulated under `model`, or for AES a simulated store.
    `key` only scores the attempts, which get `group` traces each.

    >>> leaklab.attack_transfer("measured.zarr", "aes.toml")["guess"]  # doctest: +SKIP
    '2b7e151628aed2a6abf7158809cf4f3c'
    >>> leaklab.attack_transfer(aes, "fast", training_traces=64)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    leaklab.targets.support.errors.LeaklabError: Training needs an AES whose manifest has ...
    """
    check_counts(training_traces=training_traces, group=group, samples_per_cycle=samples_per_cycle)
    if (training_traces or 0) > trials.MAX_TRAINING:
        raise LeaklabError(f"Training takes at most {trials.MAX_TRAINING:,} traces.")
    form: Scalar = choice(scalar, "scalar", get_args(Scalar))
    if step is None and (guide or form != "plain"):
        raise LeaklabError("--guide and --scalar are for a ladder, which needs --step too.")
    if step is not None and key:
        raise LeaklabError("--key is for AES. A ladder is scored by the field k.")
    if plot:
        check_picture(plot)
    known, store = key_bytes(key), stores.screened(store, prepare, progress)
    if isinstance(train, Store) or is_store(Path(train)):
        if model or samples_per_cycle or step is not None:
            raise LeaklabError(
                "--model, --samples-per-cycle and --step need a manifest as --train."
            )
        record = trials.on_aes(store, stores.open(train), training_traces, group, known, progress)
    else:
        target = Target.load(train)
        bench = load_model(str(model or target.board.model))
        source = trials.simulator(build(target), bench, seed, rate_of(store, samples_per_cycle))
        if step is None:
            record = trials.on_aes(store, source, training_traces, group, known, progress)
        else:
            named = isinstance(step, str) and not step[:1].isdigit()
            ladder = trials.Ladder(str(step) if named else number(step, "address"), form)
            wider = None if guide is None else stores.prepared(guide, prepare, progress)
            record = trials.on_ladder(store, source, ladder, training_traces, wider, progress)
    result = Transfer(record)
    if plot:
        result.plot().save(plot)
    return result
