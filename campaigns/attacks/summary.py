"""The attack that an audit sets beside its verdicts. The manifest's `algorithm` chooses it."""

from leaklab.campaigns.results import Attack, Result
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.models import LeakageModel, Toggles
from leaklab.targets.rtl.verilator import VerilatedDesign
from leaklab.targets.support.errors import UnsupportedError

_DESIGN_ATTEMPTS = 10


def attack(
    result: Result,
    built: Firmware | VerilatedDesign,
    model: LeakageModel | Toggles,
    *,
    attempts: int,
    seed: int,
    threads: int | None,
    max_cycles: int | None = None,
) -> None:
    """Attack `attempts` fresh secrets, and add the outcome to a result that has its verdicts.

    A design is attacked unasked if its power was checked on runs of equal length.
    """
    power, design = result.checks.get("power"), isinstance(built, VerilatedDesign)
    if design and power and result.cycles and result.cycles.min == result.cycles.max:
        attempts = attempts or _DESIGN_ATTEMPTS
    if attempts < 1 or result.error or not built.provenance()["algorithm"]:
        return
    # These are slow to import.
    from leaklab.campaigns.attacks.profile_traces import Simulation
    from leaklab.campaigns.attacks.profile_trials import by_manifest

    try:
        source = Simulation(built, model, max_cycles=max_cycles)
        found = by_manifest(source, attempts, seed, threads, result.curves)
    except (UnsupportedError, ValueError) as error:
        result.notes.append(f"It was not attacked. {error}")
        return
    result.attacks.append(Attack(**found))
    if design and power and (swaps := found.get("swaps")):
        steps, right, guessed = swaps["steps"], swaps["right"], swaps["guessed"]
        readable = 10 * (steps - right) <= steps - guessed  # A tenth of the mistakes of guessing.
        power.evidence["swaps"] = swaps | {"readable": readable}
        result.notes.append(
            f"The swap decisions {'can be' if readable else 'were not'} read from one trace: "
            f"{right:,} of {steps:,} came out right ({right / steps:.1%}), "
            f"where guessing gets {guessed / steps:.1%}."
        )
