"""What the recorder asks of a target, whatever protocol its firmware speaks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from leaklab.capture.sources.chipwhisperer.link import SerialLink
from leaklab.targets.operations import Operation, Values


@dataclass(frozen=True)
class Reply:
    returned: int
    outputs: Values
    cycles: int | None
    """Of the call, as the simulator counts them. None if the target did not count."""


class Client(ABC):
    """The host's side of one protocol. Calls raise CaptureError when an exchange goes wrong."""

    link: SerialLink
    operation: Operation
    lead_cycles: int
    """From the trigger's store to the first cycle of a trace."""
    counts_cycles: bool
    """Whether the firmware times its own calls. If not, only the scope can."""

    @abstractmethod
    def boot(self, reset: Callable[[], None], program: Callable[[bytes], None]) -> None:
        """Leave the target answering, or say why it does not. `program` erases its flash."""

    @abstractmethod
    def is_randomised(self, inputs: Values) -> bool:
        """Whether two calls on these inputs are known to work on different values."""

    @abstractmethod
    def set_up(self, seconds: float) -> None:
        """Due after every reset and every failed exchange."""

    @abstractmethod
    def load(self, inputs: Values) -> None:
        """Send all that can be sent before the scope is armed."""

    @abstractmethod
    def start(self, tag: int, delay: int = 0) -> None:
        """Start the measured call, without waiting for it. The trigger is `delay` cycles late."""

    @abstractmethod
    def finish(self, tag: int, seconds: float) -> Reply:
        """Wait for the call that was started with `tag`."""

    def pulse(self, seconds: float) -> int | None:
        """Make a long, idle call under the trigger, and give its cycles. None if it cannot."""
        return None
