"""Kernels of kinds that once went wrong, compiled with warnings as errors."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.ir.evaluate import numpy_dtype
from opwright.generator.lower.evaluate import evaluate
from opwright.generator.names import c_name
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests import spec_cases

SPEC = Path(__file__).with_name("awkward_kernels.yaml")
HEADERS = Path(__file__).parents[2] / "runtime" / "native" / "include"


@pytest.fixture(scope="module")
def pack():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", f"-Wall -Wextra -Werror {os.environ.get('CFLAGS', '')}")
        return ow.load(SPEC)


def test_a_type_variable_named_after_a_macro_leaves_the_macro_alone(pack):
    assert float(pack.macro_types(1.0, 2, 4.0)) == 7
    assert np.isnan(float(pack.macro_types(1.0, -2, 4.0)))
    with pytest.raises(ow.InvalidArgumentError, match="too large"):
        pack.macro_types(1.0, 128, 4.0)


def test_every_macro_of_ours_is_a_taken_name():
    text = "".join(path.read_text() for path in HEADERS.glob("*.h"))
    macros = re.findall(r"^#define (\w+)", text, re.MULTILINE)
    assert "FAIL" in macros
    assert [name for name in macros if c_name(name) == name] == []
    assert all(c_name(name) == name for name in ("T", "T_IN", "Tidx", "x_max"))


def test_a_sparse_rule_may_leave_its_state_alone(pack):
    state = np.ones(3, "float32")
    pack.sparse_idle(state, [5.0], [2])
    assert state.tolist() == [1, 1, 1]


def test_comparisons_that_types_decide(pack):
    bits = pack.decided([127, -128, 5], [255, 0, 5], [True, False, True]).numpy()
    assert (bits % 256).tolist() == [0b01011101] * 3
    assert (bits // 256).tolist() == [0b100, 0b111, 0b001]


def test_finite_differences_are_not_misled_by_a_sawtooth(pack):
    """At the example's 0.1372 the slope is -7, yet five evenly spaced samples suggest 1.78."""
    cases = {case.name: case for case in spec_cases(analyse(read_specs(SPEC)), pack)}
    assert cases["Sawtooth: gradient of x"].run() > 0


def test_a_float32_scalar_does_not_widen_the_evaluator(pack):
    (family,) = (each for each in analyse(read_specs(SPEC)) if each.ops[0].name == "Scale")
    inputs = {"x": np.array([3], numpy_dtype("bfloat16")), "by": np.array(1.1, "float32")}
    for y in (evaluate(family, family.ops[0], inputs, {})["y"], pack.scale(**inputs).numpy()):
        assert (y.dtype.name, float(y[0])) == ("bfloat16", 3.296875)
