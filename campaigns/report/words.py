"""What a set of verdicts means, in plain words."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from leaklab.analysis.statistics.family import MIN_TRACES
from leaklab.analysis.statistics.tvla import QUANTITIES
from leaklab.campaigns.results import (
    Assumption,
    Attack,
    Finding,
    Gate,
    Place,
    Report,
    Result,
    Step,
    Verdict,
)
from leaklab.campaigns.results.coverage import Arm
from leaklab.campaigns.results.gates import BY_NAME

OUTCOMES = (
    "The gate holds.",
    "A required check leaks.",
    "Code that is wrong or faults cannot pass.",
    "A required check is inconclusive.",
)
"""By exit status."""

LEAKS = {
    "time": "Its running time depends on the secret, so anyone who can time it learns something.",
    "flow": "It branches on the secret. Each arm draws power in its own pattern, so a single trace "
    "can show the decisions, and they can give the secret away.",
    "address": "It picks memory addresses by the secret. That shows in time wherever there is a "
    "cache, and in power on the address bus.",
}

MASKING = {
    "leak": "Its masking has a hole: one register, latch, bus or memory cell holds, or switches "
    "between, values that together depend on the secret.",
    "pass": "Its shares stay apart in every register, latch, bus and memory cell that is modelled.",
}


def columns(report: Report) -> list[Gate]:
    """The gates that some result has a verdict for, with `power` by order."""
    asked = (it for it in Gate if it not in BY_NAME or it in report.required)
    return [it for it in asked if len(it.parts) == 1 and any(r.verdict(it) for r in report.results)]


def verdict_rows(report: Report) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the table that every kind of output starts with."""
    results = report.results
    gates = columns(report)
    attacked = any(result.attacks for result in results)
    names = (f"{gate.check} {gate.order or ''}".strip() for gate in gates)
    rows = [
        [
            result.name,
            f"{result.cycles.max:,}" if result.cycles else "",
            *(label(result, gate) for gate in gates),
            *["; ".join(map(str, result.attacks))] * attacked,
        ]
        for result in results
    ]
    return ["name", "cycles", *names, *["secrets from one trace"] * attacked], rows


def label(result: Result, gate: str) -> str:
    """The verdict, and why it does not fail the gate if that is so."""
    verdict = "error" if result.error else result.verdict(gate) or ""
    if verdict == Verdict.PASS and Gate(gate) in (Gate.POWER, Gate.POWER2, Gate.POWER3):
        return "pass (univariate)"
    if verdict == Verdict.PASS and gate == Gate.PAIRS:
        cut = any(it.kind in ("window", "preparation") for it in result.assumptions)
        return "pass (window)" if cut else verdict
    if result.error or result.gated(gate) == verdict or not verdict:
        return verdict
    if result.gated(gate) is Verdict.INCONCLUSIVE:
        return Verdict.INCONCLUSIVE
    accepted = all(found.accepted for found in result.findings(gate))
    return f"{verdict} ({'accepted' if accepted else 'known'})"


def failures(result: Result, required: tuple[Gate, ...]) -> Iterator[tuple[Gate, list[Finding]]]:
    """Each required check that does not pass, with the findings not given yet, new ones first."""

    def key(found: Finding) -> object:
        return found.signal or found.address, found.element, partner(found), found.excused

    shown: set[object] = set()
    for gate in sorted(required, key=lambda gate: gate is Gate.TIME):
        if not result.error and result.verdict(gate) not in (None, "pass"):
            fresh = [found for found in result.findings(gate) if key(found) not in shown]
            shown.update(map(key, fresh))
            yield gate, sorted(fresh, key=lambda found: found.excused)


def headline(report: Report) -> str:
    """Where the verdicts come from, such as "simulated, cortex-m4"."""
    origins = " and ".join(sorted({result.origin for result in report.results}))
    cores = sorted(
        {
            str(it.setup["core"])
            for it in report.results
            if "flow" in it.checks and "core" in it.setup
        }
    )
    return ", ".join([origins, *cores])


def bench_words(result: Result) -> list[str]:
    """The answer to "about how many traces will my scope need?", if `power` has one."""
    orders = result.checks[Gate.POWER].orders if Gate.POWER in result.checks else {}
    needs = []
    for order, test in orders.items():
        if test.traces_needed:
            least = test.traces_needed <= MIN_TRACES
            count = f"{'at most' if least else 'about'} {test.traces_needed:,}"
            needs.append(f"{count} traces to show the leak in the {QUANTITIES[int(order)]}")
            break  # A leak at one order shows at the higher ones too.
        if test.traces_passed:
            needs.append(
                f"more than {test.traces_passed:,} traces to show a leak in the "
                + QUANTITIES[int(order)]
            )
    if not needs:
        return []
    if len(needs) > 1 and all(test.traces_passed for test in orders.values()):
        needs = [" or the ".join([needs[0], *(QUANTITIES[int(it)] for it in [*orders][1:])])]
    answer, model = ", and ".join(needs), result.setup.get("model")
    if result.setup.get("measured_bench"):
        return [f"By simulation, a bench like {model} needs {answer}."]
    if "measured_bench" not in result.setup:
        return [f"The bench of these traces needs {answer}."]
    return [
        f"The model {model} at noise {result.setup['noise']:g} needs {answer}. That is no measured "
        "bench, so a real one can need far fewer."
    ]


def scope(result: Result, most: int | None = None) -> Iterator[str]:
    """What stands beside the verdicts: how much ran, what did not, and what is assumed.

    Each list names at most `most` things.
    """
    if covered := result.coverage:
        lines = f" {covered.lines} lines," if covered.lines.total else ""
        forced = f", {len(covered.arms.forced):,} of them forced" if covered.arms.forced else ""
        yield (
            f"On {result.setup['core']}, {covered.functions} functions,{lines} and {covered.arms} "
            f"arms of branches ran{forced}."
        )
        unrun = dict.fromkeys(it.function for it in covered.functions.never_ran)
        arms = [it for it in covered.arms.never_ran if isinstance(it, Arm) and it.reached]
        lists = {
            "Functions": [*unrun],
            "Lines": _line_ranges(
                [it for it in covered.lines.never_ran if it.function not in unrun]
            ),
            "Arms": [*dict.fromkeys(map(_short, arms))],
        }
        for things, names in lists.items():
            if names:
                more = f" and {len(names) - most:,} more" if most and names[most:] else ""
                yield f"{things} that never ran: {', '.join(names[:most])}{more}."
    yield from map(assumed, result.assumptions)


def assumed(assumption: Assumption) -> str:
    place = f"{where(assumption.place)}: " if assumption.place else ""
    return f"{place}{assumption.message}"


def _line_ranges(lines: list[Step]) -> list[str]:
    """Neighbouring lines of one function, as in `aes.c:10-14 in expand`."""
    ranges = []
    ordered = enumerate(sorted(lines, key=lambda it: (it.file or "", it.line or 0)))
    for _, run in groupby(
        ordered, lambda it: (it[1].file, it[1].function, (it[1].line or 0) - it[0])
    ):
        first, *rest = (line for _, line in run)
        end = f"-{rest[-1].line}" if rest else ""
        ranges.append(f"{Path(first.file or '').name}:{first.line}{end} in {first.function}")
    return ranges


def _short(step: Arm) -> str:
    place = f"{Path(step.file).name}:{step.line}" if step.file else f"0x{step.address}"
    return f"{place} in {step.function}"


def marks(found: Finding) -> list[str]:
    applies = {
        "no witness": found.witness is False,
        "accepted": found.accepted,
        "known": found.known,
        "new": found.known is False and not found.accepted,
    }
    return [mark for mark, so in applies.items() if so]


def status_of(found: Finding) -> str:
    """Its marks, to follow other text."""
    return f" ({', '.join(marks(found))})" if marks(found) else ""


def where(place: Place) -> str:
    if place.file:
        return f"{local_path(place.file)}:{place.line} in {place.function}"
    address = f"0x{place.address} in " if isinstance(place, Finding) else ""
    return f"{address}{place.function}"


def partner(found: Finding) -> str:
    """The second line of a pair of samples, or nothing."""
    if not (found.order and (other := found.other)):
        return ""
    return f"with {where(other)}: {other.source or other.instruction}"


def local_path(file: str) -> str:
    """Relative to the working folder, if it lies within it."""
    path = Path(file)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def explain(result: Result) -> list[str]:
    """One sentence or two for each conclusion."""
    if result.error:
        return ["The code does not work on every input, so its leakage was not judged."]
    words = [text for check, text in LEAKS.items() if result.verdict(check) == "leak"]
    findings = [found for check in LEAKS for found in result.findings(check)]
    if findings and all(found.witness is False for found in findings):
        words.append(
            "No two of the tried inputs differ: this was found by following the secret through "
            "the code. Mend the line, or declassify the value if it is public."
        )
    constant = all(result.verdict(check) == "pass" for check in LEAKS)
    if constant:
        declassifies = result.checks["flow"].evidence.get("declassifies")
        words.append(
            "It is constant-time on this core, as compiled here: cycles, branches and addresses "
            "do not follow the secret"
            + (", beyond the values that it declassifies." if declassifies else ".")
        )
    if masking := MASKING.get(result.verdict("masking") or ""):
        words.append(masking)
    return [*words, *_power(result, constant), *_pairs(result), *map(attack_words, result.attacks)]


def attack_words(attack: Attack) -> str:
    text = (
        f"At noise {attack.noise:.3g}, {attack.method} recovered {attack.recovered} of "
        f"{attack.attempts} secrets from one trace each, and gave {attack.wrong} wrong ones."
    )
    if attack.accuracy is None:
        return text
    return (
        f"{text} Trained on {attack.training_traces} traces of other secrets, it read "
        f"{attack.accuracy:.1%} of the steps' decisions, where guessing gets {attack.chance:.1%}."
    )


def _pairs(result: Result) -> list[str]:
    words = {
        "leak": "Two samples together show the secret, so a second-order attack can use their "
        "product. Masking with two shares does not prevent that; it takes three or more.",
        "pass": "No product of two samples showed the secret.",
    }
    return [words[verdict]] if (verdict := result.verdict("pairs")) in words else []


def _power(result: Result, constant: bool) -> list[str]:
    first, second = result.verdict("power1"), result.verdict("power2")
    if first == "leak" and constant and not result.verdict("masking"):
        return [
            "It still leaks in power, as unmasked code does: constant time fixes which "
            "instructions run, but the secret values they move still draw current. Only masking "
            "hides those. This matters where an attacker can measure the device."
        ]
    if first == "leak":
        classes = result.setup.get("classes", "a fixed secret against random ones")
        return [f"Its mean power differs between the classes: {classes}."]
    if first == "pass" and second == "leak":
        return [
            "Its mean power does not show the secret, but the variance does. That is usual for two "
            "shares: an attack must combine them, which takes many more traces."
        ]
    if first == "pass" and result.verdict("power3") == "leak":
        return [
            "Its mean power does not show the secret, but the skewness does. That is usual for "
            "three shares that are handled at once."
        ]
    if first == second == "pass" and result.verdict("pairs") == "leak":
        return ["Neither the mean nor the variance of any one sample showed the secret."]
    if first == second == "pass":
        return [
            "Neither the mean nor the variance of any one sample showed the secret. A smaller "
            "leak, or one that needs several samples combined, is not ruled out."
        ]
    return [] if first is None else ["The power test did not reach an answer; its reason is below."]
