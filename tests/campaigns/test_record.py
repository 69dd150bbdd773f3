import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("chipwhisperer")

from leaklab.campaigns.api.tvla import tvla as assess_store
from leaklab.capture.record import CaptureSettings, Instrument, Plan, Target, record
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.store import Store, StoreWriter
from leaklab.capture.store import lines as lines_module
from leaklab.capture.store.lines import store_lines
from leaklab.targets.support.errors import LeaklabError
from support.bench import SMALL, image_of, no_waiting, virtual_scope  # noqa: F401
from support.programs import leaklab

VIRTUAL = Instrument("virtual")


def numbers(store, field):
    return [int.from_bytes(row.tobytes(), "little") for row in store.field(field)]


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_every_scope_records_the_same_inputs_results_and_cycles(tmp_path):
    target = Target.load("beea", modulus=SMALL)
    simulated = record(target, tmp_path / "sim", 32)
    faulty = Instrument("virtual", kit="lite", faults=("hang:0.1", "wrong-input:0.2"))
    virtual = record(target, tmp_path / "virtual", 32, instrument=faulty)
    assert simulated.fields == virtual.fields
    for field in simulated.fields:
        np.testing.assert_array_equal(simulated.field(field), virtual.field(field))
    secrets = numbers(virtual, "inputs/x")
    assert numbers(virtual, "outputs/out") == [pow(x, -1, int(SMALL, 16)) for x in secrets]
    assert len({x for x, c in zip(secrets, virtual.field("classes"), strict=True) if c == 0}) == 8

    rate = virtual.provenance["settings"]["samples_per_cycle"]
    np.testing.assert_array_equal(virtual.lengths(), rate * virtual.field("cycles"))
    assert (simulated.provenance["origin"], virtual.provenance["origin"]) == (
        "simulated",
        "virtual",
    )
    assert set(virtual.tally["retries"]) == {"hang", "wrong-input"}
    assert virtual.tally["resets"] == virtual.tally["retries"]["hang"]
    assert store_lines(virtual) is None  # Its path depends on the secret.


@pytest.mark.parametrize(
    ("name", "modulus", "instrument"),
    [
        ("beea", SMALL, Instrument("sim")),
        ("beea", "2^127-1", Instrument("virtual", kit="lite")),
        ("masked", None, VIRTUAL),
    ],
)
def test_resuming_ends_with_the_same_store(tmp_path, name, modulus, instrument):
    target = Target.load(name, modulus=modulus)
    record(target, tmp_path / "whole", 9, instrument=instrument)
    for traces in (4, 9):
        record(target, tmp_path / "parts", traces, instrument=instrument, resume=True)
    parts, whole = files(tmp_path / "parts"), files(tmp_path / "whole")
    differing = {path.parts[0] for path in parts | whole if parts.get(path) != whole.get(path)}
    assert differing <= ({"samples"} if instrument.scope == "virtual" else set())
    # A call overwrites what the last one left on the stack, which the first after a break lacks.
    pairs = zip(Store(tmp_path / "parts"), Store(tmp_path / "whole"), strict=True)
    assert {index for index, (a, b) in enumerate(pairs) if (a != b).any()} <= {4}
    with pytest.raises(LeaklabError, match="first_cycle"):
        record(
            target,
            tmp_path / "parts",
            12,
            instrument=instrument,
            settings=CaptureSettings(5),
            resume=True,
        )


@pytest.mark.parametrize(
    ("stop", "raised"),
    [(OSError("No such device"), LeaklabError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_traces_in_hand_survive_an_unplugged_scope_or_an_interrupt(
    tmp_path, monkeypatch, stop, raised
):
    working = Recorder.record

    def failing(self, index, inputs):
        if index == 3:
            raise stop
        return working(self, index, inputs)

    monkeypatch.setattr(Recorder, "record", failing)
    with pytest.raises(raised):
        record(Target.load("beea", modulus=SMALL), tmp_path / "store", 9, instrument=VIRTUAL)
    assert len(Store(tmp_path / "store")) == 3


def test_the_hardware_path_differs_only_in_where_the_scope_comes_from(tmp_path, monkeypatch):
    image = image_of("by")
    monkeypatch.setattr(library(), "scope", lambda sn: virtual_scope(image))
    store = record(image.target, tmp_path / "store", 2, instrument=Instrument("chipwhisperer"))
    assert store.provenance["origin"] == "measured"
    assert "model" not in store.provenance
    assert store.attachment("firmware.elf") == image.elf
    assert "modelled timing" in store_lines(store).caveat


LEAKY = """\
#include <stdint.h>
static void idle(void) { for (volatile int i = 0; i < 300; i++) {} }
int invert(uint32_t *out, const uint32_t *x)
{
    idle();
    __asm__ volatile("ldr r3, [%0]; ldr r3, [%1]; nop; nop" : : "r"(x), "r"(out) : "r3");
    idle();
    return 0;
}
"""


@pytest.mark.parametrize("instrument", [Instrument("sim"), Instrument("virtual", kit="lite")])
def test_the_report_names_the_line_that_touches_the_secret(tmp_path, monkeypatch, instrument):
    (tmp_path / "leaky.c").write_text(LEAKY)
    target = Target.load(tmp_path / "leaky.c", modulus=SMALL)
    monkeypatch.setattr(target.operation, "is_right", lambda inputs, result: True)
    monkeypatch.setattr(lines_module, "_CHUNK_BYTES", 1024)
    choices = {
        "plan": Plan(target.operation, values=(0,)),
        "settings": CaptureSettings(1001, 4500, 4),
    }
    store = record(target, tmp_path / "store", 100, instrument=instrument, **choices)
    findings = assess_store(store).results[0].findings("power1")
    assert [(finding.file[-7:], finding.line) for finding in findings] == [("leaky.c", 6)]


def test_lines_are_stretched_and_called_approximate_when_the_target_is_slower(tmp_path):
    original = record(Target.load("by", modulus=SMALL), tmp_path / "store", 1)
    cycles = int(original.field("cycles")[0])

    def lines_if(name, counts):
        with StoreWriter(tmp_path / name, original.provenance) as writer:
            writer.append(np.zeros((2, 5), np.int16), {"cycles": counts})
            for attachment in original.attachments:
                writer.attach(attachment, original.attachment(attachment))
        return store_lines(Store(tmp_path / name))

    slow, samples = lines_if("slow", [2 * cycles] * 2), np.arange(cycles + 1)
    assert "approximate" in slow.caveat
    np.testing.assert_array_equal(slow.pcs_at(2 * samples), store_lines(original).pcs_at(samples))
    assert slow.pcs_at(2 * samples)[-1] == -1
    assert lines_if("uneven", [cycles, cycles + 1]) is None


def test_the_command_takes_given_or_random_secrets(tmp_path, capsys):
    common = ["capture", "beea", "--modulus", SMALL, "--traces", 3, "--out", tmp_path / "store"]
    done = leaklab(capsys, *common, "--value", "0xAB", "--value", "5", "--json")
    assert (done.status, done.json()["traces"]) == (0, 3)
    assert numbers(Store(tmp_path / "store"), "inputs/x") == [0xAB, 5, 0xAB]

    done = leaklab(capsys, *common, "--random")
    assert (done.status, "--overwrite" in done.err) == (2, True)
    options = ["--scope", "virtual", "--fault", "bad-crc:0.5", "--window", "10:60", "--overwrite"]
    done = leaklab(capsys, *common, "--random", *options)
    store = Store(tmp_path / "store")
    assert (done.status, store.longest, len(set(numbers(store, "inputs/x")))) == (0, 200, 3)
    assert "classes" not in store.fields
    assert f"{store.tally['retries']['bad-crc']} bad-crc" in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--scope virtaul", "Did you mean virtual?"),
        ("--fault hang", "--fault does not apply to --scope sim"),
        ("--gain 20", "--gain does not apply"),
        ("--keep-clipped", "--keep-clipped does not apply"),
        ("--scope virtual --fault clock-phase", "Only a Nano"),
        ("--scope chipwhisperer --noise 1", "--noise does not apply"),
        ("--scope virtual --kit lit", "Did you mean lite?"),
        ("--scope virtual --board m4", "can only be simulated"),
        ("--scope virtual --gain 55", "Lower --gain"),
        ("--scope virtual --gain nan", "runs from"),
        ("--window 5", "not FIRST:STOP"),
        ("--window 9:9", "before it ends"),
        ("--window 999999:", "window starts at cycle 999,999"),
        ("--samples-per-cycle 0", "at least 1 sample"),
        ("--traces 0", "at least 1"),
        ("--random --value 3", "Choose one"),
        ("--value xyz", "not a hexadecimal number"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_store(tmp_path, capsys, arguments, message):
    common = ["capture", "beea", "--modulus", SMALL, "--out", tmp_path / "store"]
    done = leaklab(capsys, *common, *arguments.split())
    assert (done.status, message in done.err) == (2, True), done.err
    assert not (tmp_path / "store").exists()


def test_only_the_simulator_works_without_the_library(tmp_path):
    script = (
        "import sys; sys.modules['chipwhisperer'] = sys.modules['usb1'] = None\n"
        "from leaklab.capture.record import *\n"
        "target = Target.load('beea', modulus='fb')\n"
        "print(len(record(target, sys.argv[1], 2)))\n"
        "record(target, sys.argv[1], 2, instrument=Instrument('virtual'))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "store"], capture_output=True, text=True
    )
    assert done.stdout == "2\n"
    assert 'pip install ".[hardware]"' in done.stderr


def test_resuming_keeps_the_stores_elf_file_if_only_its_paths_differ(tmp_path):
    target = Target.load("fast")
    first = record(target, tmp_path / "first", 1)
    elsewhere = first.attachment("firmware.elf") + b"built in another folder"
    with StoreWriter(tmp_path / "moved", first.provenance) as writer:
        writer.attach("firmware.elf", elsewhere)
    resumed = record(target, tmp_path / "moved", 2, resume=True)
    assert len(resumed) == 2 and resumed.attachment("firmware.elf") == elsewhere


def test_a_capture_begun_under_an_earlier_default_model_resumes_under_it(tmp_path):
    target, earlier = Target.load("fast", modulus="fff1"), Instrument(model="stm32f3")
    record(target, tmp_path / "whole", 4, instrument=earlier)
    record(target, tmp_path / "parts", 2, instrument=earlier)
    record(target, tmp_path / "parts", 4, resume=True)
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    with pytest.raises(LeaklabError, match="other settings"):
        record(target, tmp_path / "parts", 5, instrument=Instrument(model="generic"), resume=True)
