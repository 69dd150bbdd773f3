"""Count the twos in the secret, which are the halvings before the first subtraction.

The known rounds show what a halving looks like. Its waveform is then counted before the first of
them. The count stands only if nothing else there looks like a halving.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import signal

from leaklab.analysis.signal.matching import Matcher
from leaklab.analysis.spa.events import Counts, Events, Times
from leaklab.analysis.spa.paths import Path, Samples

_ROUNDS = 40  # Of the secret's side. In the first, the numbers are about as long as at the start.
_FEWEST = 16
_EXACT = 0.9  # The share of them in which a count must follow from the halvings.
_PLACES = 4  # In a halving, around which a waveform is taken.
_FOREIGN = 24  # Cycles of code that the loop never runs, which show that it had not yet begun.
_SHORTEST = 24  # Cycles that can be told by their waveform.
_AGREE = 0.35  # Halvings run the same code where they vary by less than this beyond the noise.
_COVER, _WHOLE = 0.4, 0.75  # Of a halving: more than the loop's test takes, and most of it.
# Shares of a waveform's usual correlation: it ran, it probably did, it may have, and something
# like it may have.
_SAME, _LIKELY, _ALIKE, _FAINT = 0.8, 0.63, 0.55, 0.45
_LOOPS = 0.7  # A stretch that repeats so well is a loop.
_FASTEST = 4  # Cycles in a turn of one.
_STRAY, _ROOM = 0.6, 0.9  # Of a halving: uncounted cycles of its code, and what must precede it.
_LONGER = 1.12  # A gap between two halvings that holds more than they do.


class _Vote(NamedTuple):
    twos: int
    every: bool
    """Whether the waveform is of every halving, or of those that follow no subtraction."""
    cover: float
    """Its share of a halving."""
    doubt: float
    """The likeness of what it did not count."""


class _Rounds(NamedTuple):
    states: NDArray[np.int32]
    marks: Times
    own: Times
    """The rounds of the secret's side, with their `halvings`."""
    halvings: Counts
    turn: float
    """The cycles that one more halving takes."""


def began_before(path: Path, marks: Times) -> bool:
    """Whether the trace shows other code than the loop's before the first of these rounds."""
    in_loop = np.bincount(path.states[marks[0] : marks[-1]], minlength=path.states.max() + 1)
    return np.count_nonzero(in_loop[path.states[: marks[0]]] == 0) >= _FOREIGN


def twos_by_vote(
    path: Path,
    events: Events,
    marks: Times,
    sides: NDArray[np.bool_],
    halvings: Counts,
    most: int,
    voiced: set[int],
) -> int | None:
    """How many halvings precede the rounds at `marks`, up to `most`, or None if that is unclear.

    `voiced` gathers the counts from all paths through one trace, which must not differ.
    """
    own = np.flatnonzero(sides)[:_ROUNDS]
    if len(own) < _FEWEST or not {1, 2} <= set(halvings[own]):
        return None
    votes = list(_votes(path, events, marks[: own[-1] + 2], own, halvings[own], most))
    votes = [vote for vote in votes if vote.cover > _COVER]
    # A loop's test runs once more than its body, and the way back to its top once less.
    votes = [vote for vote in votes if vote.every] or votes
    twos = min((vote.twos for vote in votes if vote.doubt < _ALIKE), default=None)
    voiced.update(vote.twos for vote in votes if vote.cover > _WHOLE)
    if voiced - {twos}:
        return None
    if twos is None or twos == most:
        return twos
    contested = any(vote.doubt > _LIKELY and vote.twos >= twos for vote in votes)
    elsewhere = twos == 0 and _halved_elsewhere(events, marks, sides)
    return twos if began_before(path, marks) and not (contested or elsewhere) else None


def _halved_elsewhere(events: Events, marks: Times, sides: NDArray[np.bool_]) -> bool:
    """Whether the code swaps its numbers, but did not in the first round.

    Such code halves in one place only, and the modulus began there. So the secret was made odd by
    other code, on another array, which need not look like the loop's.
    """
    changes = sides[1:] != sides[:-1]
    ran = events.counts(np.append(marks[0] - np.diff(marks).min(), marks))[:, 1:] > 0
    rows = np.vstack([ran[:, lag : lag + len(sides)] for lag in (0, 1)])
    weights = np.tile(events.weights, 2) * ((rows[:, 1:] == changes).mean(axis=1) > _EXACT)
    return bool(2 * weights @ rows[:, 0] < weights.sum())


def _votes(
    path: Path, events: Events, marks: Times, own: Times, halvings: Counts, most: int
) -> Iterator[_Vote]:
    turn, shortest = np.polyfit(halvings - 1, np.diff(marks)[own], 1)
    if turn < _SHORTEST:
        return
    start = max(int(marks[0] - (most + 1) * turn - shortest), 0)
    calls, _ = per_halving(events.counts(marks)[:, 1 + own], halvings)
    matcher = Matcher(path.trace[start : marks[-1] + int(turn)])
    for place in np.argsort(-events.weights * calls)[: min(_PLACES, np.count_nonzero(calls))]:
        times = events.each[place]
        times = times[np.isin(np.searchsorted(marks, times, "right") - 1, own)]
        # The routine may run a second time in each halving, for the cofactor.
        for stride in {calls[place], calls[place] // (2 - calls[place] % 2)}:
            template = _waveform(path.trace, times[stride // 2 :: stride], int(turn))
            if len(template) >= _SHORTEST:
                likeness = matcher.correlation(template)
                looping = _looping(path.trace[start : marks[0] + len(template)], template)
                rounds = _Rounds(path.states[start:], marks - start, own, halvings, turn)
                if vote := _vote(likeness, looping, len(template), rounds):
                    yield vote


def per_halving(counts: Counts, halvings: Counts) -> tuple[Counts, NDArray[np.bool_]]:
    """What a halving adds to each row, or 0, and whether a round's first does so too."""
    once, twice = (np.median(counts[:, halvings == k], axis=1).astype(np.int64) for k in (1, 2))
    calls = twice - once
    right = (counts == once[:, None] + calls[:, None] * (halvings - 1)).mean(axis=1)
    return calls * ((right >= _EXACT) & (calls > 0) & ((once == calls) | (once == 0))), once > 0


def _waveform(trace: Samples, times: Times, reach: int) -> Samples:
    """The mean of the stretch around these times in which all run the same code."""
    rows = trace.take(times[:, None] + np.arange(-reach, reach), mode="clip")
    variance = rows.var(axis=0)
    noise = np.quantile(variance, 0.1)
    gain = np.cumsum(noise + _AGREE * (1 - noise) - variance)
    first, stop = int(gain[:reach].argmin()) + 1, reach + int(gain[reach - 1 :].argmax())
    return np.asarray(rows[:, first:stop][:, :reach].mean(axis=0))


def _looping(trace: Samples, template: Samples) -> Samples:
    """How well the stretch from each cycle on repeats at the period of the template's word loop.

    A copy of that loop at another address can have another waveform, but hardly another period.
    """
    length, found = len(template), np.zeros(len(trace), np.float32)
    lags = np.arange(_FASTEST, length // 4 + 1)
    fits = np.array([np.corrcoef(template[lag:], template[:-lag])[0, 1] for lag in lags])
    if len(fits) and fits.max() > _ALIKE:
        period = int(lags[np.argmax(fits > 0.85 * fits.max())])
        rows = sliding_window_view(trace, length)[:, length // 8 : -length // 8]
        rows = rows - rows.mean(axis=1, keepdims=True)
        early, late = rows[:, :-period], rows[:, period:]
        found[: len(rows)] = (
            (early * late).sum(axis=1) / (early**2 + late**2 + 1e-9).sum(axis=1) * 2
        )
    return found


def _vote(likeness: Samples, looping: Samples, length: int, rounds: _Rounds) -> _Vote | None:
    states, marks, own, halvings, turn = rounds
    peaks = signal.find_peaks(np.append(-1, likeness), distance=0.75 * length)[0] - 1
    likeness = likeness / np.median(np.sort(likeness[peaks])[-halvings.sum() // 2 :])
    found = peaks[likeness[peaks] > _SAME]
    before = np.searchsorted(found + length // 2, marks)
    (calls,), (every,) = per_halving(np.diff(before)[None, own], halvings)
    if not calls:
        return None
    # A round's mark may come after its first halving. The subtraction, which is the longest gap
    # between two halvings, then comes before the last one that the marks enclose.
    several = own[(halvings > 1) & (before[own] >= calls)]
    if not len(several):
        return None
    gaps = found - np.roll(found, calls)
    first, last = (np.median(gaps[it]) for it in (before[several], before[several + 1] - calls))
    late = every and last > first
    if every and max(first, last) < _LONGER * min(first, last):
        return None
    twos, odd = divmod(int(before[0]) - calls * bool(late), int(calls))
    if odd or twos < 0:
        return None
    counted, in_rounds = np.zeros((2, marks[-1]), bool)
    for at in found:
        counted[at : at + length] = True
    for index in own:
        in_rounds[marks[index] : marks[index + 1]] = True
    # What those rounds run mostly outside their halvings, such as the subtraction, is no halving.
    other, halving = (
        np.bincount(states[: marks[-1]][in_rounds & it], minlength=states.max() + 1)
        for it in (~counted, counted)
    )
    known = (other > 4 * halving + 4)[states[: marks[-1]]]
    stop = max(marks[0] - length // 2, 0)
    counted_share, known_share = (
        np.convolve(it[: stop + length], np.ones(length), "valid")[:stop] / length
        for it in (counted, known)
    )
    alike = np.maximum(likeness[:stop], _ALIKE * (looping[:stop] > _LOOPS))
    doubt = alike.max(initial=0, where=(counted_share < 1 / 8) & (known_share < 0.6))
    # An interrupt can cut a halving in two, and a late trigger can leave only its end.
    stray = ((halving > 4 * other + 4)[states[: marks[0]]] & ~counted[: marks[0]]).sum()
    last_halvings = found[before[own + 1] - 1]
    lead = np.min(marks[own + 1] - last_halvings - length)
    cut = stray > _STRAY * length or min(found[0], marks[0] - lead) < _ROOM * length
    # Other loops resemble a halving too. What is counted must stand well above those of the rounds.
    rivals = likeness[np.setdiff1d(peaks[peaks > marks[0]], found)]
    rivalled = (likeness[found[: twos * calls]] < (rivals.max(initial=0) + 1) / 2).any()
    # A compiler may give the first turn of a loop code of its own, which is only faintly alike.
    # The same holds anywhere, if the first halving of each round is too faint to be counted.
    earlier = int(found[0] - min(first, last)) + np.arange(-2, 3)
    faint = (twos and likeness[earlier.clip(0)].max() > _FAINT) or (not every and doubt > _FAINT)
    if cut or rivalled or faint:
        doubt = max(doubt, _ALIKE)
    return _Vote(twos, bool(every), calls * length / turn, doubt)
