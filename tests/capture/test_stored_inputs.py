"""A store gives back the very inputs that its calls took."""

from pathlib import Path

from leaklab.capture.plan import Plan
from leaklab.capture.record import record
from leaklab.capture.store.firmware import stored_inputs
from leaklab.targets.build.firmware import Target

EXAMPLES = Path(__file__).parents[2] / "examples" / "functions"


def test_big_endian_arguments_come_back_as_they_were_passed(tmp_path):
    target = Target.load(EXAMPLES / "tag.toml")
    assert {each.byteorder for each in target.operation.arguments} >= {"big"}
    plan = Plan(target.operation, kind="random")
    store = record(target, tmp_path / "store.zarr", 2, plan=plan)
    for trial in plan.trials(0, 2):
        assert stored_inputs(store, trial.index, target.operation) == trial.inputs
