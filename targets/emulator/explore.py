"""Chooses the runs that taint follows, so that no arm behind a secret stays unseen.

Natural runs come first: the given inputs, then edge and random secrets. Each arm that a secret or a
declassified value kept from running is then forced, and so are the arms that this brings to light.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import NamedTuple

from leaklab.targets.emulator import native
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.follow import End, Trail, follow, follow_forced, instructions
from leaklab.targets.emulator.taint import Force, Forcing, Point, Site, Span, Use
from leaklab.targets.operations import Operation, Values
from leaklab.targets.operations.base import SEED
from leaklab.targets.support.progress import Share, quiet, within

_SAMPLES = 128
_MASK = 0xFFFFFFFF
_ATTEMPTS = 3  # Runs from which one arm is forced, before it is given up.
_SEEN_OFTEN = 8  # Runs for each place that a store goes to, to take those places for all.
_OVERHEAD = 100_000  # Cycles that take as long as starting a run does.


class Stuck(NamedTuple):
    """An arm that could not be followed."""

    point: Point
    reason: str


@dataclass(frozen=True)
class Exploration:
    trails: list[Trail]
    """One for each of the given inputs, in their order; other natural ones; then forced ones."""
    stuck: list[Stuck]
    spans: list[Span]
    """Of the stores at secret addresses."""


@dataclass(frozen=True)
class Budget:
    """In cycles."""

    natural: int
    """For edge and random secrets, and again for forced runs that are not needed."""
    forced: int
    runs: int
    """For all forced runs: `forced`, or so many times the longest run if that is more."""
    run: int
    """For one forced run, or four times the longest run if that is more. Then it is a hang."""
    patience: int
    """For a loop that a force keeps going, and for an extra run to come to new code."""


THOROUGH = Budget(30_000_000, forced=400_000_000, runs=50, run=50_000_000, patience=2_000_000)
"""Where a pass rests on it: something is declassified, or the manifest accepts findings."""
BRIEF = Budget(5_000_000, forced=30_000_000, runs=2, run=1_000_000, patience=100_000)
"""Elsewhere. Any arm to force is then behind a secret, so a leak has been found already."""


def explore(
    device: Device, inputs: Sequence[Values], progress: Share = quiet, budget: Budget | None = None
) -> Exploration:
    """Follow each of `inputs`, and whatever else it takes to see every arm.

    A fault in a run that is not forced raises FirmwareError.
    """
    accepts = device.firmware.target.implementation.manifest.accept
    explorer = _Explorer(device, budget or (THOROUGH if accepts else BRIEF))
    for number, values in enumerate(inputs, 1):
        explorer.keep(trail := follow(device, values))
        if not budget and trail.public_sites:
            explorer.budget = THOROUGH
        progress(number / len(inputs) / 4)
    declassifies = any(trail.public_sites for trail in explorer.trails)
    prepares = any(trail.steered_before for trail in explorer.trails)
    if declassifies or prepares or explorer.misses_an_arm() or _stores(explorer.trails):
        explorer.sample(within(progress, 1 / 4, 1 / 2))
    if explorer.widen(explorer.trails):
        explorer.follow_again(len(inputs))
    if not budget and any(trail.public_sites for trail in explorer.trails):
        explorer.budget = THOROUGH
    explorer.force(within(progress, 1 / 2, 1))
    progress(1)
    return Exploration(explorer.trails, explorer.stuck(), explorer.spans)


class _Need(IntEnum):
    """Why a run is forced, the most pressing first."""

    ARM = 0
    """No run has followed this arm."""
    LOOP = 1
    """It may run a loop to an end that no run has seen, as of a comparison that finds no
    difference."""
    OPTIONAL = 2
    """It combines arms that have all been followed."""


@dataclass(order=True, frozen=True)
class _Task:
    need: _Need
    number: int
    parent: Trail = field(compare=False)
    force: Force = field(compare=False)


class _Explorer:
    def __init__(self, device: Device, budget: Budget) -> None:
        self.device, self.budget = device, budget
        self.trails: list[Trail] = []
        self.spans: list[Span] = []
        self._followed: set[Force] = set()  # The arms of runs that did not fail,
        self._natural: set[Force] = set()  # of those that were not forced,
        self._last: set[Force] = set()  # and those that these took at a last visit.
        self._tasks: list[_Task] = []
        self._numbers = count()
        self._planned: Counter[tuple[_Need, Force, tuple[Force, ...]]] = Counter()
        self._failures: dict[Force, str] = {}
        self._unlisted: set[Point] = set()
        self._unspanned: set[Point] = set()
        self._code: set[int] = set()
        self._longest = 0

    def keep(self, trail: Trail) -> None:
        self.trails.append(trail)
        if trail.end == End.FAILED:
            return
        self._code.update(instructions(trail.coverage))
        if trail.end == End.RETURNED and not any(force.always for force in trail.forced):
            self._longest = max(self._longest, trail.run.cycles)
        self._followed.update(trail.forced)
        for site in _sites(trail):
            taken = _taken(site)
            self._followed.update(taken)
            if not trail.forced and site.use.is_condition:
                self._natural.update(taken)
                self._last.add(Force(site.point, site.last))

    def misses_an_arm(self) -> bool:
        sites = [site for trail in self.trails for site in _sites(trail)]
        arms = (Force(s.point, 1 - s.last) for s in sites if s.use.is_condition)
        return any(site.use == Use.TARGET for site in sites) or not self._followed.issuperset(arms)

    def sample(self, progress: Share) -> None:
        spent = 0
        if self._is_long(self._longest):
            return
        for values in _samples(self.device.operation):
            self.keep(follow(self.device, values))
            spent += self.trails[-1].run.cycles
            if spent > self.budget.natural:
                return
            progress(spent / self.budget.natural)

    def widen(self, trails: Sequence[Trail]) -> bool:
        """Learn from `trails` where secrets lead each store. False if they have no new one."""
        if any(trail.gave_up_spans for trail in trails):
            self._unspanned.update(span.point for span in self.spans)
            self.spans = []
        known, before = {span.point for span in self.spans}, len(self.spans)
        long = self._is_long(self._longest) or bool(self._unspanned)
        for point, sites in _stores(trails).items():
            seen = sorted({Span(point, site.low, site.high) for site in sites})
            whole = Span(point, seen[0].low, max(span.high for span in seen))
            if len({site.hash for site in sites}) == 1 and (sites[1:] or not sites[0].varied):
                seen = [Span(point)]  # No run differs, so only the address's bits can tell.
            elif len(seen) * _SEEN_OFTEN > len(sites):
                seen = [whole]
            if point not in known and (long or len(self.spans) + len(seen) > native.MAX_SPANS):
                self._unspanned.add(point)
            elif point not in known:
                self.spans += seen
        return len(self.spans) > before

    def follow_again(self, count: int) -> None:
        """The first `count` runs, with the spans. They stay the first."""
        for number, trail in enumerate(self.trails[:count]):
            self.keep(follow(self.device, trail.run.inputs, self.spans))
            self.trails[number] = self.trails.pop()
        self.widen(self.trails[:count])

    def force(self, progress: Share) -> None:
        natural = sorted(self.trails, key=lambda trail: trail.run.cycles)
        for trail in natural:
            self._plan(trail)
        self._plan_declassified(natural)
        # Runs that are too long for the budget of natural ones are paid for out of this one.
        spent = sum(it.run.cycles for it in natural if self._is_long(it.run.cycles))
        optional = 0
        while self._tasks:
            task = heappop(self._tasks)
            if task.need == _Need.ARM and task.force in self._followed:
                continue
            total = self._total
            if task.need == _Need.OPTIONAL and (optional > self.budget.natural or spent > total):
                continue
            if (
                spent + task.parent.run.cycles > total
                or len(task.parent.forced) == native.MAX_FORCES
            ):
                reason = f"the budget of {total:,} cycles and {native.MAX_FORCES} nested arms"
                self._failures.setdefault(task.force, f"{reason} ran out before it was forced")
                continue
            cost = self._run(task) + _OVERHEAD
            spent += cost
            optional += cost * (task.need == _Need.OPTIONAL)
            progress(min(1, spent / total))

    def stuck(self) -> list[Stuck]:
        found = [
            Stuck(force.point, f"{_describe(force)} was not followed: {failure}.")
            for force, failure in self._failures.items()
            if force not in self._followed
        ]
        reason = "The run is too long, or has too many such stores, to follow what this passes on."
        found += [Stuck(point, reason) for point in sorted(self._unspanned)]
        reason = "The places that this jump can go to cannot be listed."
        return [*found, *(Stuck(point, reason) for point in sorted(self._unlisted))]

    def _is_long(self, cycles: int) -> bool:
        return cycles > max(self.budget.natural, BRIEF.natural)

    @property
    def _total(self) -> int:
        return max(self.budget.forced, self.budget.runs * self._longest)

    def _run(self, task: _Task) -> int:
        """Gives the cycles that it took."""
        parent, force = task.parent, task.force
        limit = min(max(self.budget.run, 4 * self._longest), self._total, self.device.max_cycles)
        forces = [*parent.forced, force]
        # An arm is followed to the end, since a secret that it picks up may leak much later.
        known = frozenset() if task.need == _Need.ARM else self._code
        trail = follow_forced(
            self.device, parent.run.inputs, forces, limit, self.budget.patience, known, self.spans
        )
        if self.widen([trail]):
            heappush(self._tasks, task)  # Again, with what its new stores pass on.
            return trail.run.cycles
        unfinished = trail.end in (End.HELD, End.FAILED) and task.need != _Need.ARM
        if unfinished and self._code.issuperset(instructions(trail.coverage)):
            # No input may lead here, as when a search is kept going past the end of its buffer.
            self._followed.add(force)
            return trail.run.cycles
        if force.kind == Forcing.DECLASSIFIED and _addresses(trail) == _addresses(parent):
            self._add(_Need.ARM, parent, replace(force, value=_MASK))  # 1 chose nothing.
        if trail.end == End.FAILED:
            self._failures.setdefault(force, f"when it is forced, {trail.failure}")
        self.keep(trail)
        if trail.end != End.HELD and trail.forced_at:
            self._plan(trail)
        return trail.run.cycles

    def _add(self, need: _Need, parent: Trail, force: Force, *context: Force) -> None:
        """Plan a run, unless this force has been planned in this `context` often enough."""
        self._planned[need, force, context] += 1
        if self._planned[need, force, context] <= (_ATTEMPTS if need == _Need.ARM else 1):
            heappush(self._tasks, _Task(need, next(self._numbers), parent, force))

    def _plan(self, trail: Trail) -> None:
        """Plan what can be forced in `trail` after its own forces."""
        own = {force.point for force in trail.forced if force.always}
        later = [s for s in _sites(trail) if s.time > trail.forced_at and s.point not in own]
        for site in later:
            if site.use == Use.TARGET and not _returns(site):
                self._plan_jump(trail, site)
            elif site.use.is_condition:
                self._plan_condition(trail, site)
        if trail.forced and trail.end != End.FAILED:
            self._plan_next_exit(trail, later)

    def _plan_condition(self, trail: Trail, site: Site) -> None:
        if site.use == Use.PREDICATE and site.secret:
            return  # It only computes, and its result is secret whether it runs or is skipped.
        for way in (0, 1):
            arm, loop = Force(site.point, way), Force(site.point, way, always=True)
            if arm not in _taken(site):
                if arm not in self._followed:
                    self._add(_Need.ARM, trail, arm)
                if trail.forced and arm not in self._natural:
                    self._add(_Need.OPTIONAL, trail, arm, trail.forced[-1])
            elif trail.end == End.FAILED:
                self._failures.setdefault(arm, f"only a forced run comes here, and {trail.failure}")
            # Taint covers both outcomes of a secret IT condition, in whichever order they come.
            if site.varied and (site.use == Use.BRANCH or not site.secret):
                rare = way != site.last and arm not in self._last
                self._add(_Need.LOOP if rare else _Need.OPTIONAL, trail, loop)

    def _plan_next_exit(self, trail: Trail, later: list[Site]) -> None:
        """An unrolled comparison has several ways out. With one closed, close the next too."""
        forced = [s for s in _sites(trail) if s.point == trail.forced[-1].point]
        if not forced or forced[0].use != Use.BRANCH or forced[0].varied:
            return
        site = forced[0]
        beside = [s for s in later if s.use == Use.BRANCH and s.point[1] == site.point[1]]
        if exits := [other for other in beside if other.time > site.time]:
            first = min(exits, key=lambda other: other.time)
            *before, last = trail.forced
            closed = replace(trail, forced=(*before, replace(last, always=True)))
            force = Force(first.point, 1 - first.last, always=True)
            rare = Force(force.point, force.value) not in self._last
            self._add(_Need.LOOP if rare else _Need.OPTIONAL, closed, force, *closed.forced)

    def _plan_jump(self, trail: Trail, jump: Site) -> None:
        """Force each entry of the table that the target was loaded from."""
        sites, program = list(_sites(trail)), self.device.firmware.program
        loads = {site.point: site for site in sites if site.use == Use.ADDRESS}
        path = [*jump.path, jump.point]
        load = next((loads[point] for point in reversed(path) if point in loads), None)
        if load is None:
            # An IT block that chose the target has arms of its own.
            if not any(site.use.is_condition and site.point in path for site in sites):
                self._unlisted.add(jump.point)
        elif not any(force.point == load.point for force in trail.forced):
            entries = {_read(self.device, address, load.size): address for address in load.entries}
            pointers = (int.from_bytes(entry, "little") for entry in entries if len(entry) == 4)
            if not entries or b"" in entries or not all(map(program.function_at, pointers)):
                self._unlisted.add(jump.point)
                return
            for address in entries.values():
                self._add(_Need.ARM, trail, Force(load.point, address, Forcing.ADDRESS))

    def _plan_declassified(self, natural: list[Trail]) -> None:
        """A flag that never changed may choose a buffer with no branch. Give it another value."""
        seen: dict[tuple[Use, Point], set[int]] = defaultdict(set)
        for site in (site for trail in natural for site in trail.public_sites):
            seen[site.use, site.point] |= {site.last, *site.values}
        for trail in natural:
            sources = {site.source for site in trail.public_sites if site.use == Use.ADDRESS}
            for flag in trail.public_sites:
                is_flag = flag.use == Use.DECLASSIFICATION and flag.size <= 4
                if is_flag and flag.point in sources and len(seen[flag.use, flag.point]) == 1:
                    other = Force(flag.point, int(not flag.last), Forcing.DECLASSIFIED)
                    self._add(_Need.ARM, trail, other)


def _samples(operation: Operation) -> Iterator[Values]:
    """Edge secrets, then random ones."""
    rng = Random("explore")
    secrets = (operation.random_secret(rng) for _ in range(_SAMPLES * operation.varies))
    for secret in [*operation.edge_secrets(), *secrets]:
        seed = {SEED: rng.getrandbits(128)} if operation.seeded else {}
        yield seed | operation.inputs(secret, rng)


def _sites(trail: Trail) -> Iterable[Site]:
    return [*trail.sites, *trail.public_sites]


def _stores(trails: Sequence[Trail]) -> dict[Point, list[Site]]:
    found = defaultdict(list)
    for site in (site for trail in trails for site in trail.sites if site.is_store):
        found[site.point].append(site)
    return found


def _taken(site: Site) -> list[Force]:
    """The forces that would change nothing, because the run did so by itself."""
    if site.use.is_condition:
        return [Force(site.point, way) for way in ((0, 1) if site.varied else (site.last,))]
    if site.use == Use.ADDRESS and any(site.table):
        return [Force(site.point, address, Forcing.ADDRESS) for address in site.values]
    return []


def _returns(jump: Site) -> bool:
    """Whether it only went back to its caller. A stack of tainted depth taints every return."""
    calls = jump.point[1]
    back = (calls[-1] + 2, calls[-1] + 4) if calls else (native.FINISHED,)
    return not jump.varied and jump.last in back


def _addresses(trail: Trail) -> list[int]:
    return [site.hash for site in trail.public_sites if site.use == Use.ADDRESS]


def _read(device: Device, address: int, size: int) -> bytes:
    """Memory as the call finds it; nothing where it is not mapped."""
    regions = (r for r in device.layout.regions if 0 <= address - r.start <= len(r.data) - size)
    return next((region.data[address - region.start :][:size] for region in regions), b"")


def _describe(force: Force) -> str:
    if force.kind == Forcing.ADDRESS:
        return f"The entry at {force.value:#010x} of this jump table"
    if force.kind == Forcing.DECLASSIFIED:
        return f"The run in which this declassified value is {force.value:#x}"
    outcome = "holds" if force.value else "fails"
    return f"The arm where this condition {'always ' * force.always}{outcome}"
