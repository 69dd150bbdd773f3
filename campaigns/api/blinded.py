"""The attack on ECDSA that blinds its nonce."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from leaklab.analysis.profiling.files import load_profile
from leaklab.analysis.spa.failure import Failure
from leaklab.campaigns.api import stores
from leaklab.campaigns.api.attacks import public_point
from leaklab.campaigns.api.shown import Shown
from leaklab.campaigns.api.values import Location, Number, Steps, check_counts
from leaklab.campaigns.attacks.blinded import MASK_BITS, Blinding, Key, needs_profile
from leaklab.campaigns.attacks.profile import Training, train_for
from leaklab.campaigns.attacks.profile_traces import stored_examples
from leaklab.campaigns.attacks.spa import curve_of, signature_of
from leaklab.capture.traces import first_traces, modulus_of, numbers, rate_of
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet


@dataclass(frozen=True, repr=False)
class PrivateKey(Shown):
    """The `secret`, with the `signature` that gave it and its `nonce`; or else the `failure`."""

    secret: int | None = None
    signature: int | None = None
    nonce: int | None = None
    failure: Failure | None = None

    def __bool__(self) -> bool:
        return self.failure is None

    def __str__(self) -> str:
        if self.failure:
            return f"The key was {self.failure}"
        return (
            f"{self.secret:x}\nThe public key confirms it. "
            f"Signature {self.signature} had the nonce {self.nonce:x}."
        )

    def to_json(self) -> dict[str, Any]:
        found = {"secret": self.secret, "nonce": self.nonce}
        row = {key: it and f"{it:x}" for key, it in found.items()} | {"signature": self.signature}
        return row | {"failure": self.failure and self.failure.to_json()}


def attack_blinded(
    store: stores.Traces,
    *,
    public_key: tuple[Number, Number] | str | None = None,
    modulus: Number | None = None,
    mask_bits: int | None = None,
    unreduced: bool = False,
    train: stores.Traces | None = None,
    profile: Location | None = None,
    training_traces: int | None = None,
    algorithm: str | None = None,
    traces: int = 20,
    samples_per_cycle: int | None = None,
    prepare: Steps = None,
    progress: Progress = quiet,
) -> PrivateKey:
    """The private key of ECDSA that inverts its nonce times a short mask.

    It reads that product from each of up to `traces` signatures, until it finds the mask of one.

    >>> store = leaklab.record("ecdsa-blinded:16", out="blinded.zarr", traces=1, random=True)
    >>> key = int.from_bytes(store.fields["inputs/d"][0].tobytes(), "little")
    >>> leaklab.attack_blinded(store, mask_bits=16).secret == key
    True
    """
    if profile and (train is not None or training_traces or algorithm):
        raise LeaklabError("--profile takes the place of training, so leave out training options.")
    check_counts(samples_per_cycle=samples_per_cycle, mask_bits=mask_bits)
    store = stores.screened(store, prepare, progress, traces)
    curve, made = curve_of(modulus_of(store, modulus)), store.metadata
    signature_of(first := numbers(store, next(first_traces(store, traces))))
    if public_key is None and "d" not in first:
        raise LeaklabError("The public key is needed, to confirm the private one.")
    point = curve.multiple(first["d"]) if public_key is None else public_point(public_key)
    unreduced = unreduced or made.operation == "ecdsa-unreduced"
    blinding = Blinding(
        curve,
        mask_bits or MASK_BITS * (1 + unreduced),
        unreduced,
        rate=rate_of(store, samples_per_cycle),
    )
    if profile:
        blinding = replace(blinding, profile=load_profile(Path(profile)))
    elif train is not None or needs_profile(algorithm or made.algorithm or made.name or ""):
        known = None if train is None else stores.screened(train, prepare, progress)
        progress(0, f"Training on {train or 'simulated traces of other signatures'}")
        options: dict[str, Any] = {"modulus": curve.order, "samples_per_cycle": samples_per_cycle}
        trained = train_for(
            store, known, Training(None, training_traces), algorithm=algorithm, **options
        )
        blinding = replace(blinding, profile=trained)
    indices = first_traces(store, traces, progress)
    found = blinding.key(stored_examples(store, indices, curve.order, samples_per_cycle), point)
    return PrivateKey(**vars(found)) if isinstance(found, Key) else PrivateKey(failure=found)
