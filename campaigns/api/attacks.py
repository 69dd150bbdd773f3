"""Simple power analysis: from single traces to secrets, with no training."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from leaklab.analysis.spa.failure import Failure, Listener, unheard
from leaklab.analysis.spa.secret import Recovery
from leaklab.campaigns.api import stores
from leaklab.campaigns.api.shown import Rows, T
from leaklab.campaigns.api.values import (
    Location,
    Number,
    Numbers,
    Steps,
    check_counts,
    number,
    numbers,
)
from leaklab.campaigns.attacks import spa
from leaklab.capture.store import Store
from leaklab.capture.store.describe import ORIGIN_WORDS
from leaklab.capture.traces import modulus_of
from leaklab.targets.operations.moduli import modulus_name
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

if TYPE_CHECKING:
    from leaklab.campaigns.report.figures import Plot


class Secrets(Rows[T | None]):
    """What each trace gave away, or None. `failures` then says why, by the trace's number."""

    def __init__(
        self,
        found: Sequence[T | None],
        rows: list[dict[str, Any]],
        how: str,
        failures: Sequence[Failure] = (),
    ) -> None:
        failed = (index for index, it in enumerate(found) if not it)
        self.failures = dict(zip(failed, failures, strict=False))
        lines = []
        for index, row in enumerate(rows):
            failure = self.failures.get(index)
            row["failure"] = failure and failure.to_json()
            lines.append(f"trace {index}: {row['secret'] or failure or 'not recovered'}")
        total = f"Recovered {sum(map(bool, found))} of {len(found)}, {how}."
        super().__init__(found, rows, [*lines, total], total)


class Recoveries(Secrets[Recovery]):
    store: Store

    def plot(self) -> "Plot":
        """The first recovered trace with its operations, or else what was found in the first."""
        from leaklab.campaigns.report.spa import failure_plot, recovery_plot

        about, index = self.store.metadata, next((k for k, it in enumerate(self) if it), 0)
        title = f"{about.name or self.store.path.name}, trace {index}, {ORIGIN_WORDS[about.origin]}"
        if recovery := self[index]:
            return recovery_plot(self.store.trace(index), recovery, title)
        return failure_plot(self.store.trace(index), self.failures[index], title)


def attack_spa(
    store: stores.Traces,
    *,
    modulus: Number | None = None,
    traces: int | None = None,
    samples_per_cycle: int | None = None,
    prepare: Steps = None,
    plot: Location | None = None,
    progress: Progress = quiet,
) -> Recoveries:
    """The input of the binary GCD or inversion in each trace. `plot` saves the result's `plot()`.

    >>> store = leaklab.record("beea", out="beea.zarr", traces=1, value=3**150)
    >>> leaklab.attack_spa(store)[0].secret == 3**150
    True
    """
    check_counts(samples_per_cycle=samples_per_cycle)
    if plot:
        from leaklab.campaigns.report.figures import check_picture

        check_picture(plot)
    store = stores.screened(store, prepare, progress, traces)
    m = modulus_of(store, modulus)
    outcomes = spa.attack_secrets(store, m, traces, samples_per_cycle, progress)
    found = [it if isinstance(it, Recovery) else None for it in outcomes]
    rows = [
        {
            "secret": it and f"{it.secret:x}",
            "steps": it and len(it.flow),
            "corrections": it and it.corrections,
            "twos_from": it and it.twos_from,
            "samples_per_cycle": outcome.samples_per_cycle,
        }
        for it, outcome in zip(found, outcomes, strict=True)
    ]
    failures = [it for it in outcomes if isinstance(it, Failure)]
    result = Recoveries(found, rows, f"modulo {modulus_name(m)}", failures)
    result.store = store
    if plot:
        result.plot().save(plot)
    return result


def attack_ecdsa(
    store: stores.Traces,
    *,
    public_key: tuple[Number, Number] | str | None = None,
    modulus: Number | None = None,
    traces: int = 20,
    samples_per_cycle: int | None = None,
    prepare: Steps = None,
    progress: Progress = quiet,
    failed: Listener = unheard,
) -> int | None:
    """The private key, confirmed by the public one, or None. Then `failed` is called with why.

    It comes from one nonce's inversion, or from the starts of up to `traces` of them.

    >>> store = leaklab.record("ecdsa-sign:beea", out="sign.zarr", traces=1, random=True)
    >>> key = int.from_bytes(store.fields["inputs/d"][0].tobytes(), "little")
    >>> leaklab.attack_ecdsa(store) == key
    True
    """
    check_counts(samples_per_cycle=samples_per_cycle)
    point = None if public_key is None else public_point(public_key)
    return spa.recover_ecdsa_key(
        stores.screened(store, prepare, progress, traces),
        point,
        modulus,
        traces=traces,
        samples_per_cycle=samples_per_cycle,
        progress=progress,
        failed=failed,
    )


def attack_rsa(
    store: stores.Traces,
    *,
    modulus: Numbers = None,
    exponent: Number = 0x10001,
    traces: int | None = None,
    samples_per_cycle: int | None = None,
    prepare: Steps = None,
    progress: Progress = quiet,
) -> Secrets[tuple[int, int]]:
    """The two factors of each trace's public `modulus`, from gcd(e, p - 1) in key generation.

    >>> store = leaklab.record("rsa-gcds:bea", out="keygen.zarr", traces=1, random=True)
    >>> leaklab.attack_rsa(store)
    <Secrets: Recovered 1 of 1, as the smaller factor of n.>
    """
    check_counts(samples_per_cycle=samples_per_cycle)
    public, e = numbers(modulus, "modulus"), number(exponent, "exponent")
    failures: list[Failure] = []
    found = spa.recover_rsa_factors(
        stores.screened(store, prepare, progress, traces),
        public,
        e,
        traces=traces,
        samples_per_cycle=samples_per_cycle,
        progress=progress,
        failed=failures.append,
    )
    rows = [{"secret": it and f"{it[0]:x}", "cofactor": it and f"{it[1]:x}"} for it in found]
    return Secrets(found, rows, "as the smaller factor of n", failures)


def public_point(given: tuple[Number, Number] | str) -> tuple[int, int]:
    parts: Sequence[Number] = given
    if isinstance(given, str):
        parts, digits = given.split(","), given.strip().lower().removeprefix("0x")
        if len(parts) == 1 and digits.startswith("04") and len(digits) % 4 == 2:
            parts = [digits[2 : len(digits) // 2 + 1], digits[len(digits) // 2 + 1 :]]
    if len(parts) != 2:
        raise LeaklabError("The public key is X,Y in hexadecimal, or 04, X and Y joined.")
    return number(parts[0], "public key"), number(parts[1], "public key")
