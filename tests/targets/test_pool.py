"""Traces that give up their lanes and take others get what each would get alone."""

from random import Random

import numpy as np
import pytest

from leaklab.capture.sources import simulator
from leaklab.targets.emulator import MachineFault
from leaklab.targets.emulator.native import supported_vectors
from leaklab.targets.models import load_model
from support.oracle import CODE, RAM, RAM_SIZE, assemble, machine_for
from support.programs import device_for

# r0 points into RAM, r7 counts, and r8 is a generator that chooses the paths.
STEPS = (
    *("adds {a}, {b}, {c}", "sbcs {a}, {b}", "eors {a}, {b}", "mov {a}, {b}", "movs {a}, #7"),
    *("orrs {a}, {b}, {c}, lsr #3", "rors {a}, {b}", "rrxs {a}, {b}", "uxth {a}, {b}"),
    *(
        "muls {a}, {b}, {a}",
        "umaal r1, r2, {b}, {c}",
        "smlal r3, r4, {b}, {c}",
        "udiv {a}, {b}, {c}",
    ),
    "cmp {a}, {b}; ite lo; addlo {a}, {c}; movhs {b}, {c}",
    "cmp {a}, {b}; it ge; strge {c}, [r0, #8]",
    *("str {a}, [r0]", "ldr {a}, [r0, #4]", "strh {a}, [r0, #3]", "ldrsb {a}, [r0, #5]"),
    "str {a}, [sp, #-4]!; ldr {b}, [r0, #4]!; subs r0, #4; ldr {c}, [sp], #4",
    "and {a}, {b}, #60; ldr {b}, [r0, {a}]",
    "and {a}, {b}, #63; strb {c}, [r0, {a}]",
    *("push {{r1-r5}}; pop {{r2-r6}}", "stm r0!, {{r1, r3}}; ldr {a}, [r0], #-8"),
    *(
        "vmov s0, {a}",
        "vadd.f32 s1, s0, s1",
        "vmov {a}, s1",
        "msr primask, {a}",
        "mrs {a}, primask",
    ),
)
DRAW = "eor r8, r8, r8, lsl #13; eor r8, r8, r8, lsr #17; eors r8, r8, r8, lsl #5"


def program(rng, inlined):
    """A loop around three pieces, each of which repeats while a coin says so."""

    def piece():
        names = (dict(zip("abc", rng.sample(range(1, 7), 3), strict=True)) for _ in range(30))
        return "\n".join(
            rng.choice(STEPS).format(**{key: f"r{n}" for key, n in it.items()}) for it in names
        )

    pieces = [piece() for _ in range(3)]
    bodies = pieces if inlined else [f"bl piece{n}" for n in range(3)]
    loops = "\n".join(f"1: {DRAW}; bmi 2f\n{body}\nb 1b\n2:" for body in bodies)
    functions = "\n".join(f"piece{n}: {text}\nbx lr" for n, text in enumerate(pieces))
    return f"push {{lr}}\nagain: {loops}\nsubs r7, #1; bne again; pop {{pc}}\n{functions}"


def outcomes(machine, registers, numbers, window):
    machine.start(CODE, RAM + RAM_SIZE, lanes=len(numbers))
    machine.registers[:9] = registers[:, numbers]
    machine.registers[13] -= 8 * (registers[8, numbers] % 3 == 0).astype("u4")
    traces = [b""] * len(numbers)
    while not machine.finished.all():
        machine.run(window)
        ends = machine.window_cycles * machine.samples_per_cycle
        rows = zip(traces, machine.samples(1, numbers), ends, strict=True)
        traces = [trace + row[:end].tobytes() for trace, row, end in rows]
    state = np.delete(machine.registers, 15, 0).T, machine.read(RAM, 128), machine.hashes
    return [*zip(traces, *(it.tolist() for it in state), strict=True)]


@pytest.mark.parametrize("inlined", [False, True])
@pytest.mark.parametrize(
    ("seed", "core", "model", "traces", "window"),
    [
        (0, "cortex-m4", "default", 256, 16384),
        (1, "cortex-m4", "stm32f3-lite", 200, 1001),
        (2, "cortex-m33", "generic", 65, 4096),
    ],
)
def test_each_trace_gets_what_it_would_alone(
    tmp_path, monkeypatch, inlined, seed, core, model, traces, window
):
    code, model = assemble(tmp_path, program(Random(seed), inlined)), load_model(model)
    rng = np.random.default_rng(seed)
    registers = rng.integers(1, 1 << 32, size=(9, traces))
    registers[0], registers[7] = RAM + 4 * rng.integers(seed * 2 + 1, size=traces), 30
    options = {"model": model, "samples_per_cycle": model.samples_per_cycle}
    one = machine_for(code, core, single=True, **options)
    alone = [outcomes(one, registers, [n], 16384)[0] for n in range(traces)]
    assert len({len(trace) for trace, *_ in alone}) > traces / 2
    for vectors in supported_vectors():
        monkeypatch.setenv("LEAKLAB_VECTORS", vectors)
        many = machine_for(code, core, **options)
        together = outcomes(many, registers, range(traces), window)
        assert [n for n in range(traces) if together[n] != alone[n]] == []


def test_memory_is_reset_for_every_trace(tmp_path):
    machine = machine_for(assemble(tmp_path, "ldr r1, [r0]; adds r1, #1; str r1, [r0]; bx lr"))
    for traces in (256, 3, 130, 256):
        machine.start(CODE, RAM + RAM_SIZE, lanes=traces)
        machine.registers[0] = RAM + 64 * (np.arange(traces) % 5)
        machine.run()
        assert machine.registers[1].tolist() == [1] * traces


def test_a_fault_names_its_trace(tmp_path):
    machine = machine_for(assemble(tmp_path, "ldr r1, [r0]; bx lr"))
    machine.start(CODE, RAM + RAM_SIZE, lanes=machine.pool)
    machine.registers[0] = RAM
    machine.registers[0, 200] = RAM + RAM_SIZE
    with pytest.raises(MachineFault) as raised:
        machine.run()
    assert raised.value.lane == 200


@pytest.mark.parametrize(("name", "size"), [("hdby", 64), ("beea", 256)])
def test_only_code_that_parts_ways_gets_the_whole_pool(name, size):
    device = device_for(name, modulus="1fffffffffffffff")
    runs = device.run([device.operation.inputs(3**n, Random(0)) for n in (20, 21)])
    assert simulator.batch_size(runs) == size
