"""`leaklab attack`: from traces to secrets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import call, print_json, show

if TYPE_CHECKING:
    from leaklab.analysis.spa.failure import Failure

app = typer.Typer()
attack = typer.Typer(help="Recover secrets from traces.", no_args_is_help=True)
app.add_typer(attack, name="attack")

Source = Annotated[str, Argument(metavar="STORE", help="A store or a trace file.")]
StoredModulus = Annotated[
    str | None,
    Option(
        help="In hexadecimal, or a name such as P-256.",
        show_default="the store's, else the order of P-256",
    ),
]
FirstTraces = Annotated[int | None, Option(help="Only the first so many.", show_default="all")]
Rate = Annotated[
    int | None,
    Option(
        min=1,
        help="If sampling was locked to the core's clock.",
        show_default="the store's, else the clock is recovered",
    ),
]


@attack.command()
def spa(
    store: Source,
    modulus: StoredModulus = None,
    traces: FirstTraces = None,
    samples_per_cycle: Rate = None,
    plot: Annotated[
        Path | None, Option(help="Draw what was found: a .png, .svg or .pdf file.")
    ] = None,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Recover the input of a binary GCD or inversion from each single trace, with no training.

    As STORE, the word cwtraces stands for NewAE's measured trace in the package of that name.
    """
    show(call(api.attacks.attack_spa, locals()), as_json)


@attack.command()
def ecdsa(
    store: Source,
    public_key: Annotated[
        str | None,
        Option(metavar="X,Y", help="Or 04, X and Y joined.", show_default="a capture's own"),
    ] = None,
    modulus: StoredModulus = None,
    traces: Annotated[int, Option(help="Use at most so many signatures.")] = 20,
    samples_per_cycle: Rate = None,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Recover an ECDSA key from one nonce's inversion, or from the starts of several."""
    given, failures = dict(locals()), list["Failure"]()
    key = call(api.attacks.attack_ecdsa, given | {"failed": failures.append})
    if as_json:
        failure = None if key else failures[-1].to_json()
        print_json({"secret": key and f"{key:x}", "failure": failure})
    else:
        print(f"{key:x}\nThe public key confirms it." if key else f"The key was {failures[-1]}")


@attack.command()
def blinded(
    store: Source,
    public_key: Annotated[
        str | None,
        Option(metavar="X,Y", help="Or 04, X and Y joined.", show_default="a capture's own"),
    ] = None,
    modulus: StoredModulus = None,
    mask_bits: Annotated[
        int | None, Option(help="The longest mask to try.", show_default="32, or 64 if unreduced")
    ] = None,
    unreduced: Annotated[
        bool, Option("--unreduced", help="The product is inverted without being reduced.")
    ] = False,
    train: Annotated[
        str | None,
        Option(metavar="STORE", help="Signatures with known nonces and masks, to profile on."),
    ] = None,
    profile: Annotated[Path | None, Option(help="One that `attack profile` saved.")] = None,
    training_traces: Annotated[int | None, Option(show_default="by their length")] = None,
    algorithm: Annotated[
        str | None, Option(help="Of the inversion, such as eea.", show_default="the store's name")
    ] = None,
    traces: Annotated[int, Option(help="Try at most so many signatures.")] = 20,
    samples_per_cycle: Rate = None,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Recover an ECDSA key although each nonce is inverted behind a short mask."""
    show(call(api.blinded.attack_blinded, locals()), as_json)


@attack.command()
def rsa(
    store: Source,
    modulus: Annotated[
        list[str] | None,
        Option(help="The public n, once for each trace.", show_default="the store's"),
    ] = None,
    exponent: Annotated[str, Option(help="The public e, in hexadecimal.")] = "10001",
    traces: FirstTraces = None,
    samples_per_cycle: Rate = None,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Factor an RSA modulus from each single trace of gcd(e, p - 1) in its key generation."""
    show(call(api.attacks.attack_rsa, locals()), as_json)


@attack.command()
def profile(
    store: Source,
    modulus: StoredModulus = None,
    train: Annotated[
        str | None,
        Option(metavar="STORE", help="Traces of known secrets.", show_default="simulate them"),
    ] = None,
    profile: Annotated[
        Path | None, Option(help="Use a saved profile in place of training.")
    ] = None,
    save: Annotated[Path | None, Option(help="Keep the profile in an .npz file.")] = None,
    method: Annotated[
        str | None, Option(help="lda, forest, mlp or state.", show_default="by the algorithm")
    ] = None,
    training_traces: Annotated[int | None, Option(show_default="by their length")] = None,
    algorithm: Annotated[
        str | None,
        Option(
            help="beea, eea, bos, by, hdby, sict, pornin, fast or masked.",
            show_default="the store's name",
        ),
    ] = None,
    target: Annotated[
        str | None, Option(help="What was captured, to simulate code that is not built in.")
    ] = None,
    traces: FirstTraces = None,
    together: Annotated[
        bool, Option("--together", help="The traces are all of one secret: combine them.")
    ] = False,
    samples_per_cycle: options.StoredRate = None,
    candidates: Annotated[
        int, Option(min=1, max=100_000, help="Sequences of decisions to try for each trace.")
    ] = 1000,
    seed: options.Seed = 0,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Recover the input of an inversion from each single trace, constant-time ones included."""
    show(call(api.profile.attack_profile, locals()), as_json)


@attack.command()
def template(
    store: Source,
    train: Annotated[
        str | None,
        Option(metavar="STORE", help="Traces with known values.", show_default="ASCAD's own"),
    ] = None,
    by: Annotated[
        str | None, Option(help=options.VALUE_HELP, show_default="labels, or else aes-sbox")
    ] = None,
    model: Annotated[
        Literal["value", "weight"], Option(help="Learn the value itself, or its Hamming weight.")
    ] = "value",
    points: Annotated[int, Option(help="Take so many samples, by their SNR.")] = 10,
    traces: Annotated[int, Option(help="Attack at most so many.")] = 10_000,
    key: Annotated[
        str | None, Option(help="The attacked AES key, to score.", show_default="the field `key`")
    ] = None,
    samples: options.Samples = None,
    prepare: options.Prepare = None,
    out: options.Folder = Path("out/template"),
    as_json: options.Json = False,
) -> None:
    """Learn how any labelled value leaks, and read it or the AES key from other traces."""
    result = call(api.leakage.attack_template, locals())
    show(result, as_json, f"Plot: {result.picture}")


@attack.command()
def transfer(
    store: Source,
    train: Annotated[
        str, Option(metavar="MANIFEST", help="What to simulate. For AES, also a simulated store.")
    ],
    model: options.Model = None,
    training_traces: Annotated[
        int | None, Option(show_default="2,000, or 8,000 steps of a ladder")
    ] = None,
    group: Annotated[int, Option(help="Give each attempt on a known key so many traces.")] = 20,
    key: Annotated[
        str | None, Option(help="The attacked AES key, to score.", show_default="the field `key`")
    ] = None,
    step: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Attack a ladder. Each step runs this address or function."),
    ] = None,
    scalar: Annotated[
        Literal["plain", "micro-ecc"], Option(help="How the ladder's bits follow from k.")
    ] = "plain",
    guide: Annotated[
        str | None, Option(metavar="STORE", help="Wider segments, by which short ones are found.")
    ] = None,
    samples_per_cycle: Annotated[
        int | None, Option(min=1, show_default="the store's, else the model's")
    ] = None,
    seed: options.Seed = 0,
    plot: Annotated[Path | None, Option(help="Draw the result: a .png, .svg or .pdf file.")] = None,
    prepare: options.Prepare = None,
    as_json: options.Json = False,
) -> None:
    """Train by simulation alone, and read an AES key or a ladder's bits from measured traces."""
    show(call(api.transfer.attack_transfer, locals()), as_json)
