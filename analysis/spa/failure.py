"""Why an attack stopped, what it had found by then, and what to try."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leaklab.analysis.spa.events import Times

CAUSES = {
    "short": (
        "trace",
        "The trace is flat, or too short to hold a GCD with this modulus.",
        "Capture the whole inversion, and check the gain and the modulus.",
    ),
    "clock": (
        "clock",
        "No clock was found in the samples, and they do not read as one for each cycle.",
        "Sample at 2.5 to 100 times the core's clock, with a bandwidth that lets the clock "
        "through. If sampling was locked to the clock, give --samples-per-cycle.",
    ),
    "routine": (
        "routine",
        "No routine repeats clearly enough to be followed.",
        "Check that the trace holds the inversion, and crop it to that with --prepare crop=A:B. "
        "Otherwise lower the noise, or filter it out with --prepare.",
    ),
    "steps": (
        "steps",
        "Code repeats, but not as enough halvings and subtractions of a binary GCD would.",
        "Capture the whole inversion, with less noise if you can. If the code is constant-time, "
        "or orders its numbers without a branch, use `leaklab attack profile`.",
    ),
    "start": (
        "start",
        "The trace begins inside the GCD, after its first subtraction.",
        "Trigger earlier, or keep more samples from before the trigger.",
    ),
    "modulus": (
        "modulus",
        "The likeliest steps do not fit this modulus.",
        "Check --modulus, and that the trace holds the inversion from its start. If so, steps were "
        "misread: lower the noise, or try another trace. If the code orders its numbers without a "
        "branch and keeps no cofactors, its sides may not show.",
    ),
    "late": (
        "twos",
        "The secret is known up to a power of two: the trace begins inside the GCD, so halvings "
        "may be missing.",
        "Trigger earlier, or test each candidate against a public value.",
    ),
    "twos": (
        "twos",
        "The secret is known up to a power of two: the halvings before the first subtraction "
        "could not be counted with certainty.",
        "Test each candidate against a public value.",
    ),
    "lattice": (
        "public",
        "Steps were read, but no key that they give fits the public one.",
        "Check the public key and the signatures. Capture more signatures, or more of each.",
    ),
    "public": (
        "public",
        "Steps were read, but the public values confirm no secret that they give.",
        "Check that the public values belong to this trace.",
    ),
    "no steps": (
        "steps",
        "The trace does not hold enough of the algorithm's steps.",
        "Capture the whole call, with the firmware and the bench that the profile was trained on.",
    ),
    "unsure": (
        "decisions",
        "No likely sequence of decisions passed the check.",
        "Train on more traces, or raise --candidates. Unless the code masks its secret, combine "
        "several traces of it with --together.",
    ),
    "tied": (
        "check",
        "Two related secrets fit the trace about equally well.",
        "Combine several traces of the secret with --together.",
    ),
    "quotients": (
        "quotients",
        "No likely sequence of quotients leads to the modulus.",
        "Try another trace, lower the noise, or train on more traces.",
    ),
    "unread mask": (
        "mask",
        "The product of the secret and its mask was read, but the mask was not.",
        "Try another trace, lower the noise, train on more traces, or raise --candidates.",
    ),
    "long mask": (
        "mask",
        "The product of the nonce and its mask was read, but no mask of this length fits it.",
        "Raise --mask-bits. A mask as long as the curve's order cannot be searched.",
    ),
    "factors": (
        "mask",
        "The product of the nonce and its mask was read, but its small factors make up no mask.",
        "Give more signatures: a mask without a large prime factor is found quickly.",
    ),
}
"""For each cause: its stage, what went wrong, and what to try."""


@dataclass(frozen=True)
class Failure:
    cause: str
    samples_per_cycle: float | None = None
    """As given or found."""
    samples: Times = field(default_factory=lambda: np.zeros(0, np.int64))
    flow: str = ""
    """The likeliest steps, and a sample near the end of each. Only `odd_part` vouches for them."""
    odd_part: int | None = None
    """The secret without its factors of two, if the modulus confirmed that."""
    most_twos: int = 0
    product: int | None = None
    """The secret times a mask, if that was read and checked."""

    def __str__(self) -> str:
        lines = [f"not recovered (stage: {self.stage})", self.reason, self.advice]
        if self.odd_part:
            lines.insert(2, f"Candidates: {self.odd_part:x} * 2^k, for k up to {self.most_twos}.")
        if self.product:
            lines.insert(2, f"The product: {self.product:x}")
        return "\n  ".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "reason": self.reason,
            "advice": self.advice,
            "odd_part": self.odd_part and f"{self.odd_part:x}",
            "product": self.product and f"{self.product:x}",
            "candidates": [f"{it:x}" for it in self.candidates],
        }

    @property
    def stage(self) -> str:
        return CAUSES[self.cause][0]

    @property
    def reason(self) -> str:
        return CAUSES[self.cause][1]

    @property
    def advice(self) -> str:
        return CAUSES[self.cause][2]

    @property
    def candidates(self) -> list[int]:
        """All that the secret can be, if its odd part is known."""
        return (
            [self.odd_part << twos for twos in range(self.most_twos + 1)] if self.odd_part else []
        )


Listener = Callable[[Failure], object]
"""Is told why, by an attack that gives None."""


def unheard(failure: Failure) -> None:
    """The listener of a caller who does not ask."""
