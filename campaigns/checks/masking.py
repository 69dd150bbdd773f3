"""The masking check: does any element hold, or switch between, values that show the secret?"""

import math
from itertools import count

from leaklab.campaigns.checks.blame import finding
from leaklab.campaigns.checks.evidence import Masking
from leaklab.campaigns.checks.verdicts import earned, leak, no_leak
from leaklab.campaigns.results import Check, Finding
from leaklab.campaigns.results.findings import Other
from leaklab.targets.emulator import native
from leaklab.targets.emulator.probes import SECRETS, TESTS_PER_CYCLE, Dependence
from leaklab.targets.program.source import SourceMap

FALSE_ALARMS = 1e-6
"""At most, for all the tests of one scenario together."""
_MISSED = 0.01

_BETWEEN = "between the two, or move them apart."
_OPERAND = f"Run an operation on public operands, such as `cmp r0, r0` on a pointer, {_BETWEEN}"
_RESULT = f"Compute a public value, as `movs rd, #0` does, {_BETWEEN}"
_LOAD = f"Load a public word from the same kind of memory {_BETWEEN}"
_STORE = f"Store a public word {_BETWEEN}"
_MULTIPLY = f"Run the same kind of multiplication on public values {_BETWEEN}"
_SHADOW = "Put a `nop` after the branch: the instruction there reads its registers even if skipped."
ELEMENTS = {
    "a": ("operand latch A", _OPERAND),
    "b": ("operand latch B", _OPERAND),
    "result": ("result bus", _RESULT),
    "result_high": ("upper result bus", _MULTIPLY),
    "address": ("address bus", _LOAD),
    "data": ("data bus", _LOAD),
    "read": ("read bus", f"{_LOAD} Even a byte load moves its whole word."),
    "flash": ("flash read bus", _LOAD),
    "write": ("write bus", f"{_STORE} Even a byte store moves its whole word."),
    "ram": ("output of RAM", f"{_LOAD} A store leaves its whole word there, even a byte store."),
    "factor_a": ("multiplier operand A", _MULTIPLY),
    "factor_b": ("multiplier operand B", _MULTIPLY),
    "addend": ("multiplier addend", _MULTIPLY),
    "addend_high": ("upper multiplier addend", _MULTIPLY),
    "shadow_a": ("operand latch A, in a branch's shadow", _SHADOW),
    "shadow_b": ("operand latch B, in a branch's shadow", _SHADOW),
    "stored": ("operand latch B, through a store", _OPERAND),
    "destination": ("operand latch B, through a load", "Clear the register before loading it."),
    "cell": ("memory cell", "Store a public value there first, or use another address."),
    "register": ("register", "Clear the register first, or use another one."),
    "flags": ("flag register", f"Set the flags from public values {_BETWEEN}"),
}
"""Each element's name in a finding, and what clears it."""


def threshold(cycles: int) -> int:
    """For the statistic of core/probes/independence.c, by Chernoff's bound on chi-square."""
    freedom, level = SECRETS - 1, math.log(FALSE_ALARMS / (max(1, cycles) * TESTS_PER_CYCLE))

    def is_rare(score: int) -> bool:
        return (freedom * math.log(score / freedom) + freedom - score) / 2 <= level

    return next(filter(is_rare, count(freedom)))


def smallest_bias(score: int, runs: int) -> float:
    """Between the chances of a 1 under half of the secrets and under the others, by Hoeffding."""
    return (math.sqrt(score) + math.sqrt(-2 * math.log(_MISSED))) / math.sqrt(runs)


def judge_masking(masking: Masking) -> Check:
    bias = smallest_bias(masking.threshold, masking.runs)
    tried = f"over {masking.runs:,} noiseless runs of {masking.secrets} secrets"
    if masking.findings:
        lines = len({(it.file, it.line or it.address) for it in masking.findings})
        reason = f"Shares meet, or a secret is unmasked, on {lines:,} line{'s' * (lines > 1)}"
        check = leak(f"{reason}, {tried}.", masking.findings)
    else:
        check = no_leak(
            f"None of {masking.varying:,} varying values and switches depends on the secret, "
            f"{tried}. A bit whose chance of being 1 differs by {bias:.2f} between two halves of "
            f"the secrets would show {1 - _MISSED:.0%} of the time."
        )
    for secret in masking.left_out:
        check.reason += f" The secret {secret:x} is left out: the return value gives it away."
    check.evidence = {
        "traces": masking.runs,
        "secrets": masking.secrets,
        "tested": masking.varying,
        "threshold": masking.threshold,
        "false_alarm_rate": FALSE_ALARMS,
        "smallest_bias": bias,
    }
    return earned(check, masking.gaps)


def explain(source: SourceMap, found: Dependence) -> Finding:
    element, remedy = ELEMENTS[found.element]
    if found.element == "register":
        element += f" {_register(found.register)}"
    this, other = (finding(source, pc, "") for pc in (found.pc, found.other))
    bits = [str(bit) for bit in range(32) if found.bits >> bit & 1]
    which = f"the XOR of bits {', '.join(bits)}" if bits[1:] else f"bit {bits[0]}"
    shows = f"in {found.least:.0%} of one secret's runs and in {found.most:.0%} of another's."
    if not found.switches:
        message = f"`{this.instruction}` puts a value that depends on the secret in the {element}"
        message += f": {which} is 1 {shows}"
        remedy = (
            "Keep each share in a word of its own, and give the parts of a word masks of their own."
            if bits[1:]
            else "Mask it: refresh the shares, or change the order in which they are combined."
        )
    else:
        left = "what it held before"
        if found.other != found.pc:
            line = f"line {other.line}" if other.line else f"0x{other.address}"
            left = f"what `{other.instruction}` left there, at {line} in {other.function},"
        message = f"The {element} switches from {left} to what `{this.instruction}` puts there"
        message += f", and {which} toggles {shows}"
    changes = {
        "message": f"{message} {remedy}",
        "element": element,
        "other": Other(**other.model_dump(include=set(Other.model_fields))),
        "remedy": remedy,
        "sample": found.cycle,
    }
    return this.model_copy(update=changes)


def _register(index: int) -> str:
    if native.S0 <= index < native.S0 + 32:
        return f"s{index - native.S0}"
    names = {native.SP: "sp", native.LR: "lr", native.APSR: "apsr"}
    return names.get(index, f"r{index}" if index < native.SP else "of the system")
