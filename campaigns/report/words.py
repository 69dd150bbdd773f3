"""What a set of verdicts means, in plain words."""

from leaklab.campaigns.results import Result

_LEAKS = {
    "time": "Its running time depends on the secret, so anyone who can time it learns something.",
    "flow": "It branches on the secret. Each arm draws power in its own pattern, so a single trace "
    "can show the decisions, and they can give the secret away.",
    "address": "It picks memory addresses by the secret. That shows in time wherever there is a "
    "cache, and in power on the address bus.",
}


def explain(result: Result) -> list[str]:
    """One sentence or two for each conclusion."""
    if result.error:
        return ["The code does not work on every input, so its leakage was not judged."]
    words = [text for check, text in _LEAKS.items() if result.verdict(check) == "leak"]
    constant = all(result.verdict(check) == "pass" for check in _LEAKS)
    if constant:
        words.append(
            "It is constant-time on this core, as compiled here: cycles, branches and addresses "
            "do not follow the secret."
        )
    return [*words, *_power(result, constant)]


def _power(result: Result, constant: bool) -> list[str]:
    first, second = result.verdict("power1"), result.verdict("power2")
    if first == "leak" and constant:
        return [
            "It still leaks in power, as unmasked code does: constant time fixes which "
            "instructions run, but the secret values they move still draw current. Only masking "
            "hides those. This matters where an attacker can measure the device."
        ]
    if first == "leak":
        return ["Its mean power differs between a fixed secret and random ones."]
    if first == "pass" and second == "leak":
        return [
            "Its mean power does not show the secret, but the variance does. That is usual for two "
            "shares: an attack must combine them, which takes many more traces."
        ]
    if first == second == "pass":
        return [
            "Neither the mean nor the variance of any one sample showed the secret. A smaller "
            "leak, or one that needs several samples combined, is not ruled out."
        ]
    return [] if first is None else ["The power test did not reach an answer; its reason is below."]
