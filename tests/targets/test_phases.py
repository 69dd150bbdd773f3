"""Samples inside a cycle, and terms that act early, against convolutions worked out here."""

from random import Random

import numpy as np
import pytest
from pydantic import ValidationError

import leaklab
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.models import LeakageModel, save_model
from support.programs import device_for

BLANK = LeakageModel(overwrite=1, adc_bits=15).model_copy(update={"overwrite": 0})
CAUSES = {
    "distance.read": {"distance": {"read": 1}},
    "weight.a": {"weight": {"a": 1}},
    "overwrite": {"overwrite": 1},
    "loading": {"echo": {"loading": (1,)}},
    "wide": {"echo": {"wide": (1,)}},
}
GATED = """
#include <leaklab.h>
#include <stdint.h>
void twice(volatile uint32_t *x) {
    for (int round = 0; round < 2; round++) {
        LEAKLAB_TRIGGER_HIGH();
        for (uint32_t i = x[0] & 3; i; i--) x[1] += x[0] * i;
        x[0] = x[1] * 77;
        LEAKLAB_TRIGGER_LOW();
        for (uint32_t i = x[1] & 7; i; i--) x[0] ^= x[1] >> i;
    }
}
uint32_t leaks(const uint32_t *x) {
    __asm__ volatile(".rept 9; nop; .endr");
    uint32_t loaded = *(volatile const uint32_t *)x;
    __asm__ volatile(".rept 9; nop; .endr");
    return loaded;
}
"""


def manifest(folder, function):
    (folder / "code.c").write_text(GATED)
    (folder / "code.toml").write_text(
        f'sources = ["code.c"]\nfunction = "{function}"\n'
        'arguments = [{ name = "x", role = "secret", bytes = 8 }]\n'
    )
    return folder / "code.toml"


def traces(device, inputs, model, window, rate=None):
    rate = rate or model.samples_per_cycle
    call = Call(device, single=len(inputs) == 1, model=model, samples_per_cycle=rate, gated=True)
    call.start(inputs)
    parts = []
    while call.advance(window):
        parts.append(call.machine.samples(0, range(len(inputs))).astype(int))
    rows = zip(np.hstack(parts), call.finish(), strict=True)
    return [row[: run.traced * rate] for row, run in rows]


def spread(phases, lead):
    taps = np.random.default_rng(0).integers(0, 3, (4, 16 * phases)).tolist()
    return LeakageModel(
        samples_per_cycle=phases, lead=lead, adc_bits=15, filter=(1, 0, 1),
        distance={"read": 1}, weight={"a": 1}, overwrite=1,
        lags={"distance.read": taps[0], "weight.a": taps[1][:5]},
        echo={"loading": taps[2], "wide": taps[3]},
    )  # fmt: skip


@pytest.mark.parametrize(("phases", "lead", "window"), [(4, 3, 700), (3, 1, 5), (1, 8, 64)])
@pytest.mark.parametrize("gated", [False, True])
def test_each_term_has_its_own_response_in_every_lane(tmp_path, phases, lead, window, gated):
    if gated:
        device = Device(build(Target.load(manifest(tmp_path, "twice"))))
    else:
        device = device_for("beea", modulus="fff1")
    inputs = [{"x": 1 + Random(lane).getrandbits(64 if gated else 15)} for lane in range(20)]
    model = spread(phases, lead)
    together = traces(device, inputs, model, window)
    for lane in (0, 7, 19):
        total = 0
        for name, term in CAUSES.items():
            (counts,) = traces(device, [inputs[lane]], BLANK.model_copy(update=term), 4096)
            pulses = np.kron(counts, np.eye(phases, dtype=int)[0])
            response = np.convolve((model.terms | model.echo)[name], model.filter)
            total += np.convolve(np.pad(pulses, (0, 64)), response)[model.own :][: len(pulses)]
        assert together[lane].tolist() == total.tolist()
        assert traces(device, [inputs[lane]], model, window)[0].tolist() == total.tolist()


def test_another_rate_shows_the_strongest_phases():
    device, inputs = device_for("beea", modulus="fff1"), [{"x": 0x1234}]
    model = LeakageModel(samples_per_cycle=4, overwrite=1, lags={"overwrite": (2, 1, 3, 4)})
    one, two, four, eight = (traces(device, inputs, model, 4096, rate)[0] for rate in (1, 2, 4, 8))
    assert one.tolist() == four[3::4].tolist()
    assert two.tolist() == four.reshape(-1, 4)[:, [0, 3]].ravel().tolist()
    assert eight.tolist() == four.repeat(2).tolist()


def test_audits_and_stores_put_a_peak_on_its_line(tmp_path):
    lags = {"distance.read": (0, 0, 0, 0, 1, 2, 4, 2)}
    model = LeakageModel(
        samples_per_cycle=4, lead=1, distance={"read": 1}, lags=lags, noise=2, offset=99
    )
    save_model(model, tmp_path / "four.toml")
    options = {"model": tmp_path / "four.toml", "traces": 2000}
    (audited,) = leaklab.audit(manifest(tmp_path, "leaks"), require="pairs", **options).results
    store = leaklab.record(tmp_path / "code.toml", out=tmp_path / "store", **options)
    assert len(audited.t(order=1)) == store.samples[:1].shape[1] == 4 * audited.cycles.max
    for result in (audited, leaklab.tvla(store).results[0]):
        assert "uint32_t loaded" in result.checks["power"].findings[0].source


def test_a_response_has_a_limit_and_old_models_keep_their_keys():
    with pytest.raises(ValidationError, match="more than 16 cycles"):
        LeakageModel(samples_per_cycle=2, overwrite=1, lags={"overwrite": (1,) * 33})
    with pytest.raises(ValidationError, match=r"measured names 'weight\.a'"):
        LeakageModel(overwrite=1, measured=("weight.a",))
    assert not {"lead", "measured", "samples_per_cycle"} & BLANK.model_dump().keys()
