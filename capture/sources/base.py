"""What every source of traces takes and gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from leaklab.capture.plan import Trial
from leaklab.capture.provenance import Provenance
from leaklab.targets.emulator.runs import Run
from leaklab.targets.support.errors import LeaklabError


@dataclass(frozen=True)
class CaptureSettings:
    """Cycles count from the function's first instruction. None leaves the choice to us."""

    first_cycle: int = 0
    stop_cycle: int | None = None
    samples_per_cycle: int | None = None
    gain_db: float | None = None
    retries: int = 5
    keep_clipped: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.first_cycle < (1 << 32 if self.stop_cycle is None else self.stop_cycle):
            raise LeaklabError("A window must start at cycle 0 or later, and before it ends.")
        if self.samples_per_cycle is not None and self.samples_per_cycle < 1:
            raise LeaklabError("There must be at least 1 sample per cycle.")
        if self.retries < 0:
            raise LeaklabError("The number of retries cannot be negative.")

    def window(self, cycles: int) -> range:
        """The cycles to record of a call that takes so many."""
        if cycles <= self.first_cycle:
            raise LeaklabError(
                f"The window starts at cycle {self.first_cycle:,}, "
                f"but a call ended after {cycles:,}. Choose an earlier --window."
            )
        return range(self.first_cycle, min(cycles, self.stop_cycle or cycles))


def clips(codes: NDArray[Any], bits: int) -> bool:
    """Whether a sample lies at either end of an ADC's range."""
    return bool(codes.min() == 0 or codes.max() == (1 << bits) - 1)


class Trace(NamedTuple):
    """A call whose result was right, and its power samples."""

    trial: Trial
    run: Run
    samples: NDArray[Any]


@dataclass(frozen=True)
class TraceSource:
    method: str
    """How it records, in a few words."""
    provenance: Provenance
    """The same for every capture that may share a store."""
    attachments: dict[str, bytes]
    traces: Callable[[Iterable[Trial]], Iterator[Trace]]
    take_tally: Callable[[], dict[str, Any]] = dict
    """What has gone wrong since the last time of asking."""
    fields: Callable[[list[Trace]], dict[str, NDArray[Any]]] | None = None
    """What to store of the calls, where that is not what a function takes and gives."""
