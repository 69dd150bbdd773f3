"""What can spoil one attempt at a trace."""

from enum import StrEnum


class Fault(StrEnum):
    MISSED_TRIGGER = "missed-trigger"
    CLIPPING = "clipping"
    OVERFLOW = "overflow"
    TIME_OUT = "time-out"
    LATE_REPLY = "late-reply"
    HANG = "hang"
    RESTART = "restart"
    BAD_CRC = "bad-crc"
    WRONG_INPUT = "wrong-input"
    WRONG_RESULT = "wrong-result"


REMEDIES = {
    Fault.MISSED_TRIGGER: "The scope saw no trigger. Check the wire from the trigger pin to TIO4. "
    "With firmware of your own, check that the measured command raises that pin.",
    Fault.CLIPPING: "The signal reaches the end of the ADC's range. Lower --gain, where the scope "
    "has one. --keep-clipped keeps such traces, which can show a leak but earn no pass.",
    Fault.OVERFLOW: "The scope lost samples. Lower --samples-per-cycle, or avoid USB hubs.",
    Fault.TIME_OUT: "The target misses requests. Check the 20-pin cable.",
    Fault.LATE_REPLY: "The target answers late. Check its clock jumper.",
    Fault.HANG: "The target stops answering. `leaklab run` shows whether the code faults on this "
    "input; if it does not, check the target's power.",
    Fault.RESTART: "The target restarts by itself. Check its power and its reset line.",
    Fault.BAD_CRC: "Frames arrive damaged. Check the 20-pin cable and the clock jumper.",
    Fault.WRONG_INPUT: "Operands arrive damaged. Check the 20-pin cable and the clock jumper.",
    Fault.WRONG_RESULT: "The result is wrong. `leaklab run` shows whether the code is at fault; "
    "if it is not, check the target's power and clock.",
}


class CaptureError(Exception):
    """This attempt is void, but another may succeed."""

    def __init__(self, cause: Fault, seen: str = "") -> None:
        """`seen` is what the target gave, such as "no answer"."""
        super().__init__(REMEDIES[cause])
        self.cause, self.seen = cause, seen
