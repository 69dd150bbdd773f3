"""The echo of activity and fetches, and the calibrated model's file."""

from random import Random
from typing import get_args

import numpy as np
import pytest

from leaklab.targets.emulator.device import Call
from leaklab.targets.models import Cause, LeakageModel, Work, load_model, save_model
from support.programs import device_for

BLANK = LeakageModel(overwrite=1, adc_bits=15).model_copy(update={"overwrite": 0})
RESPONSES = np.random.default_rng(0).integers(1, 30, (len(get_args(Cause)), 16)).tolist()
ECHO = dict(zip(get_args(Cause), map(tuple, RESPONSES), strict=True))


def samples(device, inputs, echo):
    call = Call(device, single=len(inputs) == 1, model=BLANK.model_copy(update={"echo": echo}))
    call.start(inputs)
    parts = []
    while call.advance():
        parts.append(call.machine.samples(0, range(len(inputs))).astype(int))
    return [row[: run.cycles] for row, run in zip(np.hstack(parts), call.finish(), strict=True)]


def test_an_echo_is_a_convolution_in_every_lane_of_diverging_code():
    device = device_for("beea", modulus="2^127-1")
    inputs = [{"x": Random(lane).getrandbits(126)} for lane in range(20)]
    together = samples(device, inputs, ECHO)
    for lane in (0, 19):
        causes = {cause: samples(device, [inputs[lane]], {cause: (1,)})[0] for cause in ECHO}
        expected = sum(np.convolve(causes[cause], ECHO[cause]) for cause in ECHO)
        assert together[lane].tolist() == expected[:-15].tolist()
        assert set(sum(causes[cause] for cause in get_args(Work))) == {1}


def test_the_causes_of_a_fetch_follow_its_address():
    device, inputs = device_for("beea", modulus="fff1"), {"x": 0x1234}
    (events,) = device.events(inputs)
    first = np.cumsum(events["cycles"], dtype=int) - events["cycles"]
    wide = np.array([device.firmware.program.read(pc, 2)[1] >= 0xE8 for pc in events["pc"]])
    expected = {
        "wide": wide,
        "word2": (events["pc"] % 16 // 4 == 2) & (wide | (events["pc"] % 4 > 0)),
    }
    for cause, chosen in expected.items():
        found = samples(device, [inputs], {cause: (1,)})[0]
        assert np.flatnonzero(found).tolist() == first[chosen].tolist() != []


@pytest.mark.parametrize("name", ["stm32f3", "stm32f3-lite", "default", "weight"])
def test_a_saved_model_loads_unchanged(tmp_path, name):
    model = load_model(name).model_copy(update={"summary": 'a "quoted"\\ line\n, é'})
    save_model(model, tmp_path / f"{name}.toml", "a comment\nof two lines")
    assert load_model(str(tmp_path / f"{name}.toml")) == model
