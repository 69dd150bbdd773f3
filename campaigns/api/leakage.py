"""Which samples depend on a known value, and which key they give away."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast, get_args

from leaklab.campaigns.api import stores
from leaklab.campaigns.api.shown import Shown
from leaklab.campaigns.api.values import Location, Span, Steps, check_counts, several, window
from leaklab.campaigns.report.figures import Plot
from leaklab.campaigns.report.saving import save_statistic
from leaklab.campaigns.report.statistics import statistic_plot
from leaklab.campaigns.stored import cpa, leakage, models, templates
from leaklab.campaigns.stored.intermediates import Value, aes_field
from leaklab.campaigns.stored.preparation import pair_at
from leaklab.campaigns.stored.scan import Window
from leaklab.campaigns.stored.views import first_of
from leaklab.capture.store import Store
from leaklab.capture.store.lines import store_lines
from leaklab.targets.program.source import Frame
from leaklab.targets.support.errors import LeaklabError, choice
from leaklab.targets.support.progress import Progress, part, quiet

Key = bytes | str | None

_FIRST_SBOX = "aes-sbox:0"


class _Statistic(Shown):
    picture: Path | None = None
    """Where its plot was saved."""
    _facts: dict[str, Any]

    def plot(self: Any) -> Plot:
        return statistic_plot(self)

    def to_json(self) -> Any:
        return self._facts

    @classmethod
    def _of(cls, result: Any, store: Store, out: Location | None) -> Self:
        """With what was done to the traces, and what is wrong with them."""
        shown, facts, lines = cls.showing(result), result.summary(), store_lines(store)
        for peak in facts.get("bytes", [facts] * ("sample" in facts)):
            if pair := pair_at(store, peak["sample"]):
                peak["pair"] = pair
            elif lines and not peak.get("doubt") and (frame := lines.source_of(peak["sample"])):
                peak["source"] = vars(frame)
        notes = [*stores.notes_on(store), *filter(None, [lines and lines.caveat])]
        vars(shown)["_facts"] = facts | {"notes": notes}
        vars(shown)["picture"] = out and save_statistic(cast(Any, shown), shown._facts, out)
        return shown

    def __str__(self) -> str:
        peaks = self._facts.get("bytes", [self._facts])
        pairs = {it["sample"]: "{} x {}".format(*it["pair"]) for it in peaks if "pair" in it}
        lines = [f"Sample {at:,} is the product of samples {it}." for at, it in pairs.items()]
        sources: dict[Frame, list[str]] = {}
        for peak in (peak for peak in peaks if "source" in peak):
            sources.setdefault(Frame(**peak["source"]), []).append(f"{peak['sample']:,}")
        lines += [
            f"In {frame}: the peak at sample {', '.join(at)}." for frame, at in sources.items()
        ]
        return "\n".join([*lines, super().__str__()])


class Curve(_Statistic, leakage.Curve):
    """`values` has shape (samples,)."""


class KeyGuess(_Statistic, cpa.KeyGuess):
    """`key` is the best guess, and `r` has shape (16, 256) for AES."""

    headline = cpa.KeyGuess.headline


class TemplateAttack(_Statistic, templates.TemplateAttack):
    """`predictions` has shape (traces, parts)."""

    headline = templates.TemplateAttack.headline


def snr(
    store: stores.Traces,
    *,
    by: Value = _FIRST_SBOX,
    model: str = "value",
    key: Key = None,
    samples: Span | None = None,
    prepare: Steps = None,
    out: Location | None = None,
    progress: Progress = quiet,
) -> Curve:
    """The signal-to-noise ratio of each sample, for the classes that the value `by` makes.

    >>> curve = leaklab.snr(aes, by="aes-sbox:3", model="weight")
    >>> curve.values.shape, int(curve.values.argmax())
    ((50,), 13)
    """
    chosen = choice(model, "model", get_args(leakage.Model))
    store = stores.screened(store, prepare, progress)
    span, share = window(samples, store.shortest), part(progress, 0, 1, "SNR")
    found = leakage.signal_to_noise(
        store, by, model=chosen, key=key_bytes(key), window=span, progress=share
    )
    return Curve._of(found, store, out)


def correlate(
    store: stores.Traces,
    with_: Value = _FIRST_SBOX,
    *,
    model: str | models.Function = "weight",
    key: Key | int | Sequence[int] = None,
    guess: bool | int = False,
    round: str | None = None,
    decrypt: bool = False,
    samples: Span | None = None,
    prepare: Steps = None,
    out: Location | None = None,
    progress: Progress = quiet,
) -> Curve | KeyGuess:
    """Pearson's r between each sample and a known value. `guess` searches for the AES key instead.

    A `model` may also be any function of a batch's fields and one guess, that gives a number for
    each trace or a row of them. `guess` is then the number of guesses, by default 256. In a
    search, `key` only scores the result.

    >>> int(leaklab.correlate(aes, "aes-sbox:3").values.argmax())
    13
    >>> leaklab.correlate(aes, guess=True).key.hex()
    '000102030405060708090a0b0c0d0e0f'
    """
    searching = guess or callable(model)
    if searching and with_ != _FIRST_SBOX:
        raise LeaklabError("--guess tries every key byte, and takes no --with")
    if (round or decrypt or model == "distance") and (callable(model) or not guess):
        raise LeaklabError("--round, --decrypt and --model distance are for --guess on AES")
    known = key_bytes(key) if isinstance(key, bytes | str | None) else several(key)
    store = stores.screened(store, prepare, progress)
    span, share = window(samples, store.shortest), part(progress, 0, 1, "Correlating")
    if callable(model):
        guesses = 256 if isinstance(guess, bool) else guess
        best = cpa.guess_key(store, model, guesses, key=known, window=span, progress=share)
        return KeyGuess._of(best, store, out)
    aes_key = None if known is None else bytes(known)
    if searching:
        leaks = choice(model, "model for --guess", get_args(models.Leakage))
        rounds = _rounds(store, round, models.AesRound("first", leaks, decrypt))
        return KeyGuess._of(_best_guess(store, rounds, aes_key, span, progress), store, out)
    chosen = choice(model, "model", get_args(leakage.Model))
    found = leakage.correlate(store, with_, model=chosen, key=aes_key, window=span, progress=share)
    return Curve._of(found, store, out)


def attack_template(
    store: stores.Traces,
    *,
    train: stores.Traces | None = None,
    by: Value | None = None,
    model: str = "value",
    points: int = 10,
    traces: int = 10_000,
    key: Key = None,
    samples: Span | None = None,
    prepare: Steps = None,
    out: Location | None = None,
    progress: Progress = quiet,
) -> TemplateAttack:
    """Learn the value `by` from the traces `train`, and read it from the first `traces` of `store`.

    An ASCAD file holds both sets. By default, the value is the field `labels`, or else the outputs
    of AES's first S-boxes. `prepare` applies to both sets, and `key` only scores the result.

    >>> known, others = leaklab.prepare(aes, "select=:180"), leaklab.prepare(aes, "select=180:")
    >>> leaklab.attack_template(others, train=known, by="aes-sbox:2-3", model="weight").key.hex()
    '0203'
    """
    check_counts(points=points, traces=traces)
    chosen = choice(model, "model", get_args(leakage.Model))
    store, train = _ascad(store, progress) if train is None else (store, train)
    train = stores.screened(train, prepare, progress)
    store = stores.screened(store, prepare, progress, first=traces)
    if len(store) > traces:
        stores.tell([f"Took the first {traces:,} of {len(store):,} traces; see --traces."])
    found = templates.attack_with_templates(
        store := first_of(store, traces),
        train,
        by,
        model=chosen,
        points=points,
        key=key_bytes(key),
        window=window(samples, train.shortest),
        progress=part(progress, 0, 1, "Building templates"),
    )
    return TemplateAttack._of(found, store, out)


def _ascad(file: stores.Traces, progress: Progress) -> tuple[Store, Store]:
    try:
        attacked, known = (
            stores.open(file, channel=f"{group}_traces/traces", progress=share)
            for group, share in [
                ("Attack", part(progress, 0, 2, "Importing")),
                ("Profiling", lambda done: progress((1 + done) / 2, "Importing")),
            ]
        )
    except LeaklabError as error:
        raise LeaklabError(
            f"templates need --train, or a file with ASCAD's two groups of traces ({error})"
        ) from None
    return attacked, known


def _rounds(store: Store, round: str | None, first: models.AesRound) -> list[models.AesRound]:
    """Those to try. A last round may leak weights, as software does, or distances."""
    if round:
        return [replace(first, round=choice(round, "round", get_args(models.Round)))]
    last = replace(first, round="last")
    if aes_field(store, first.text) or not aes_field(store, last.text):
        return [first]
    stores.tell([f"There is no {first.text}, so the last round is attacked; see --round."])
    return list(dict.fromkeys([last, replace(last, leakage="distance")]))


def _best_guess(
    store: Store,
    rounds: list[models.AesRound],
    key: bytes | None,
    span: Window | None,
    progress: Progress,
) -> cpa.KeyGuess:
    shares = (part(progress, index, len(rounds), "Correlating") for index in range(len(rounds)))
    guesses = [
        cpa.guess_aes_key(store, model=model, key=key, window=span, progress=share)
        for model, share in zip(rounds, shares, strict=True)
    ]
    return max(guesses, key=lambda it: (it.doubts.count(None), abs(it.r).max(axis=1).sum()))


def key_bytes(key: Key) -> bytes | None:
    try:
        return bytes.fromhex(key.lower().removeprefix("0x")) if isinstance(key, str) else key
    except ValueError:
        raise LeaklabError(f"the key {key!r} is not hexadecimal bytes") from None
