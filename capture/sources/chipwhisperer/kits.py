"""What each ChipWhisperer can do."""

from dataclasses import dataclass

from leaklab.targets.build.image import bootable_boards, hardware_of
from leaklab.targets.cores.boards import DEFAULT_BOARD, load_board
from leaklab.targets.support.errors import LeaklabError, suggestion


@dataclass(frozen=True)
class Kit:
    name: str
    library_name: str
    buffer: int
    """Samples in one capture, unless it streams."""
    bits: int
    multipliers: tuple[int, ...]
    """Samples per cycle that its clock can give, before the limit of `top_rate`."""
    top_rate: float
    stream_rate: float = 0
    gains: tuple[float, float] | None = None
    """The range in dB, or None where the gain is fixed."""
    serial_buffer: int = 128
    latency: int = 0
    """How many samples later than on a Lite an event stands in its trace."""
    segment_buffer: int = 0
    """Samples in all the segments of one capture, where it can take one at each trigger."""

    def rates(self, clock_hz: float) -> list[int]:
        """The possible numbers of samples per cycle."""
        return [n for n in self.multipliers if n * clock_hz <= self.top_rate]

    def streams(self, sample_hz: float) -> bool:
        return sample_hz <= self.stream_rate

    def usual_board(self) -> str:
        """The target that it is sold with."""
        family, names = self.name.removesuffix("-plus"), [DEFAULT_BOARD, *bootable_boards()]
        return next((n for n in names if hardware_of(load_board(n)).kit == family), DEFAULT_BOARD)


_ANY = tuple(range(1, 51))
_HUSKY_GAINS = (-15, 65)
KITS = {
    kit.name: kit
    for kit in (
        Kit("nano", "cwnano", 100_000, 8, (1, 2), 20e6),
        Kit("lite", "cwlite", 24_400, 10, (1, 4), 105e6, 0, (-6.5, 56)),
        Kit("pro", "cw1200", 96_000, 10, (1, 4), 105e6, 10e6, (-6.5, 56)),
        Kit("husky", "cwhusky", 131_070, 12, _ANY, 200e6, 16e6, _HUSKY_GAINS, 200, 3, 98_352),
        Kit(
            "husky-plus",
            "cwhuskyplus",
            327_828,
            12,
            _ANY,
            250e6,
            16e6,
            _HUSKY_GAINS,
            200,
            3,
            295_056,
        ),
    )
}


def find_kit(name: str) -> Kit:
    """A kit by our name, in either case, or by the library's."""
    for kit in KITS.values():
        if name.lower() in (kit.name, kit.library_name):
            return kit
    raise LeaklabError(f"leaklab knows no ChipWhisperer called {name!r}. {suggestion(name, KITS)}")
