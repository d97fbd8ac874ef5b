"""Kernels that go through their largest values in bands, at sizes that cross the bands."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from properties.nest_trials import check_call

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.core import calls, class_in
from opwright.runtime.spec_tests.calls import Call, Subject

SPEC = Path(__file__).parents[1] / "specs" / "large_values.yaml"
FAMILIES = {family.ops[0].name: family for family in analyse(read_specs(SPEC))}


@pytest.fixture(scope="module")
def pack():
    return import_module(f"{ow.load(SPEC).__name__}._pack").PACK


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("m", "n"), [(3, 3), (50, 300), (290, 97)])
def test_values_and_gradients_meet_the_evaluator(pack, name, m, n):
    family, random = FAMILIES[name], np.random.default_rng(0)
    (op,), sizes = family.ops, {"m": m, "n": n, "d": 3, "h": 50, "e": 2}
    inputs = {}
    for arg in op.signature.inputs:
        shape = [sizes[axis] for axis in arg.shape]
        is_position = arg.type == "int64"
        inputs[arg.name] = random.integers(n, size=shape) if is_position else random.random(shape)
    attrs = {"steps": 18} if "steps" in family.program.scalars else {}
    subject = Subject(family, op, class_in(pack, name), (calls.get_isa(),))
    assert check_call(Call(subject, inputs, attrs), random) > 0
