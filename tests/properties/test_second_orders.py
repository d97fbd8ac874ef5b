"""The second gradient of each built-in kernel, and of random ones, against finite differences."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from orders import dense
from properties.nest_trials import write_nests

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.core import class_in
from opwright.runtime.spec_tests.calls import Accessor, Subject, float_outputs, is_float
from opwright.runtime.spec_tests.inputs import Inputs, Scenario, generator_for

SCENARIOS = [Scenario((2, 3), "fractions"), Scenario((3, 2, 4), "fractions", broadcasts=True)]


def differentiable(path):
    families = analyse(read_specs(path))
    return [each for each in families if each.backward and not each.rule.surrogates]


def slopes(call, ways, step, *, twice):
    """The first derivative of a function of all the outputs, `step` along `ways`, or the second."""
    with ow.EagerSession() as env, env.record():
        ops, tf = Accessor.create(env), ow.Ops.create(env)
        moved = call.mapped(lambda k, x: tf.constant(x + step * ways[k] if k in ways else x))
        xs = [moved.tensors[label] for label in ways]
        found = [tf.math.sin(y) for y in moved.build(ops)[1].values() if y.dtype == np.float64]
        for _ in range(1 + twice):
            pairs = zip(ow.gradients(found, xs), ways.values(), strict=True) if found else ()
            found = [tf.math.mul(dense(g), way) for g, way in pairs if g is not None]
        return sum(each.numpy().sum() for each in found)


def count_compared(family, package):
    op = family.ops[0]
    cls = class_in(import_module(f"{package.__name__}._pack").PACK, op.name)
    inputs = Inputs(Subject(family, op, cls, ()), random := generator_for(op.name, "second"))
    choices, compared = op.signature.type_choices, 0
    types = {name: "float64" if "float64" in each else each[0] for name, each in choices.items()}
    for call in (inputs.draw(types, scenario) for scenario in SCENARIOS):
        floats = {k: x for k, x in call.tensors.items() if is_float(x) and family.gradients[k]}
        ways = {label: random.uniform(-1, 1, x.shape) for label, x in floats.items()}
        if not float_outputs(call):
            continue
        behind, here, ahead = (slopes(call, ways, h, twice=False) for h in (-1e-6, 0, 1e-6))
        # Where its two halves differ, there is a kink.
        if np.isclose((ahead - here) / 1e-6, (here - behind) / 1e-6, 1e-3, 1e-4):
            expected = pytest.approx((ahead - behind) / 2e-6, 1e-4, 1e-5)
            assert slopes(call, ways, 0, twice=True) == expected, str(call.failure("differs"))
            compared += 1
    return compared


@pytest.mark.parametrize(
    "family",
    differentiable(Path(ow.__file__).with_name("opdefs")),
    ids=lambda family: family.rule.name,
)
def test_a_built_in_kernel(family):
    # Drawn values may not meet an op's conditions.
    assert count_compared(family, ow.ops) or family.ops[0].requires


def test_random_nests(tmp_path, seed, examples):
    write_nests(tmp_path, f"{seed} second", max(4, examples // 10))
    pack = ow.load(tmp_path)
    assert sum(count_compared(family, pack) for family in differentiable(tmp_path))
