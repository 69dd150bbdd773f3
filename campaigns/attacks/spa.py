"""Simple power analysis of stored traces. The attacks get samples and public values only."""

import importlib
from collections.abc import Callable, Sequence

from leaklab.analysis.spa import ecdsa, rsa
from leaklab.analysis.spa.failure import Failure, Listener, unheard
from leaklab.analysis.spa.secret import Recovery, attack
from leaklab.capture.store import Store
from leaklab.capture.traces import first_traces, modulus_of, numbers, rate_of
from leaklab.targets.operations import Values
from leaklab.targets.operations.curves import CURVES, EllipticCurve, Point
from leaklab.targets.operations.rsa import E
from leaklab.targets.support.errors import LeaklabError, MissingExtraError
from leaklab.targets.support.progress import Progress, quiet

SIGNATURES = 20


def recover_secrets(
    store: Store,
    modulus: str | int | None = None,
    *,
    traces: int | None = None,
    samples_per_cycle: int | None = None,
    progress: Progress = quiet,
) -> list[Recovery | None]:
    """The input of the binary GCD in each trace, from that trace alone; None where that fails."""
    found = attack_secrets(store, modulus, traces, samples_per_cycle, progress)
    return [it if isinstance(it, Recovery) else None for it in found]


def attack_secrets(
    store: Store,
    modulus: str | int | None,
    traces: int | None,
    samples_per_cycle: int | None,
    progress: Progress,
) -> list[Recovery | Failure]:
    m, rate = modulus_of(store, modulus), rate_of(store, samples_per_cycle)
    return [attack(store.trace(i), m, rate) for i in first_traces(store, traces, progress)]


def recover_ecdsa_key(
    store: Store,
    public_key: Point | None = None,
    modulus: str | int | None = None,
    *,
    traces: int = SIGNATURES,
    samples_per_cycle: int | None = None,
    progress: Progress = quiet,
    failed: Listener = unheard,
) -> int | None:
    """The private key, from the first trace alone or else from the starts of the first `traces`.

    The store holds each signature as `z`, `r` and `s`. A capture of `ecdsa-sign` also holds the
    key that it gave the board, whose public key is then the default.
    """
    curve, rate = curve_of(modulus_of(store, modulus)), rate_of(store, samples_per_cycle)
    values = [numbers(store, index) for index in first_traces(store, traces)]
    signatures = [signature_of(row) for row in values]
    if public_key is None and "d" not in values[0]:
        raise LeaklabError("The public key is needed, to confirm the private one.")
    is_key = key_test(curve, public_key or curve.multiple(values[0]["d"]))
    if len(values) == 1 or store.metadata.settings.stop_cycle is None:
        progress(0, "Reading the first signature's inversion")
        key = ecdsa.key_from_trace(store.trace(0), signatures[0], curve.order, is_key, rate, failed)
        if key is not None or len(values) == 1:
            return key
    require_lattice()
    progress(0.5, f"Reading the starts of {len(values)} inversions")
    starts = [store.trace(index) for index in range(len(values))]
    return ecdsa.key_from_starts(starts, signatures, curve.order, is_key, rate, failed)


def recover_rsa_factors(
    store: Store,
    moduli: Sequence[int] = (),
    exponent: int = E,
    *,
    traces: int | None = None,
    samples_per_cycle: int | None = None,
    progress: Progress = quiet,
    failed: Listener = unheard,
) -> list[tuple[int, int] | None]:
    """The factors of each trace's public modulus, smaller first; None where that fails.

    Without `moduli`, the store holds each one as `n`, or as the `p` and `q` that a capture gave
    the board, of which the attack gets the product.
    """
    count = len(store) if traces is None else min(traces, len(store))
    if moduli and len(moduli) != count:
        raise LeaklabError(f"Each trace needs a modulus, but {count} have {len(moduli)}.")
    rate = rate_of(store, samples_per_cycle)
    return [
        rsa.factor(
            store.trace(index),
            moduli[index] if moduli else rsa_modulus(numbers(store, index)),
            exponent,
            rate,
            failed,
        )
        for index in first_traces(store, traces, progress)
    ]


def curve_of(order: int) -> EllipticCurve:
    for curve in CURVES.values():
        if curve.order == order:
            return curve
    raise LeaklabError(f"The modulus must be the order of one of the curves {', '.join(CURVES)}.")


def key_test(curve: EllipticCurve, public_key: Point | None) -> Callable[[int], bool]:
    """Tells whether a number is the private key."""
    x, y = public_key or (0, 0)
    if (y * y - x**3 + 3 * x - curve.b) % curve.p:
        raise LeaklabError("The public key is not a point on the curve.")
    return lambda key: curve.multiple(key) == public_key


def signature_of(values: Values) -> ecdsa.Signature:
    z, r, s = values.get("z"), values.get("r"), values.get("s", values.get("out"))
    if z is None or r is None or s is None:
        raise LeaklabError("The store holds no signatures: it needs the fields z, r and s.")
    return ecdsa.Signature(z, r, s)


def rsa_modulus(values: Values) -> int:
    if "n" not in values and not {"p", "q"} <= values.keys():
        raise LeaklabError("The public modulus is needed: the store has no field n.")
    return values.get("n") or values["p"] * values["q"]


def require_lattice() -> None:
    """Load fpylll. It sets signal handlers, so the main thread must be the first to call this."""
    try:
        importlib.import_module("fpylll")
    except ImportError:
        raise MissingExtraError("Lattice reduction", "fpylll", "lattice") from None
