"""The cases find wrong kernels, examples, gradients and shapes, and say what is wrong."""

import re

import pytest
from spec_packs import HERE, WRONG, families_of

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.diagnostics import Source
from opwright.generator.spec.files import Specs
from opwright.packs.builtin import builtin_ops
from opwright.runtime.spec_tests import CaseFailedError, NothingComparedError, spec_cases
from opwright.runtime.spec_tests.bounds import ULP_BOUNDS


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield ow.load(WRONG)


@pytest.fixture(scope="module")
def cases(pack):
    return {case.name: case for case in spec_cases(families_of(WRONG), pack)}


FAILURES = {
    "WrongExample: example 2": r"got y\[1\] = 0.73105.*expected 0.7312(.|\n)*x = \[0., 1.\] \(float64",
    "WrongExample: example 3": r"y is float64 of shape \(2,\), not float64 of shape \(1, 2\)",
    "WrongExample: example 4": r"got y\[0\] = 3.97\d*e-31, expected 0.0001",
    "WrongGradient: gradient of x": r"the gradient of x\[.*finite differences(.|\n)*grad_y = ",
    "WrongBodyGradient: gradient of x": r"the gradient of x\[1\]",
    "WrongSurrogate: gradient of x": r"shape \(\)",
    "WrongStaticShape: graph": r"unknown first size, y is said to be float32 of shape \(1,\)",
}
EMPTY = {
    "NeverAccepted: kernel",
    "NeverAccepted: graph",
    "NeverAccepted: gradient of x",
    "NeverAccepted: gradient of rate",
    "NeverSmooth: kernel",
    "NeverSmooth: gradient of x",
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_mistake_is_found(cases, name):
    with pytest.raises(CaseFailedError, match=FAILURES[name]) as caught:
        cases[name].run()
    assert str(caught.value).startswith(f"{cases[name].op_type} (wrong_ops.yaml)")


@pytest.mark.parametrize("name", sorted(EMPTY))
def test_comparing_nothing_is_not_passing(cases, name):
    with pytest.raises(NothingComparedError, match=f"{name} compared nothing"):
        cases[name].run()


def test_what_is_right_passes(cases):
    for name in sorted(cases.keys() - FAILURES.keys() - EMPTY):
        assert cases[name].run() > 0


def test_bindings_have_no_cases(cases):
    assert not [name for name in cases if name.startswith("Unbuilt")]


@pytest.mark.parametrize(
    ("op_type", "compiled", "meant"),
    [
        ("Exact", "(a + b) / 3", "(a + b) * (1 / 3)"),  # one unit in the last place
        ("Exact", "(a + b) / 3", "(a + b) / 3 + 0"),  # the sign of a zero
        ("Exact", "(a + b) / 3", "0 if isnan(a) else (a + b) / 3"),
        ("Inexact", "/ sum(exp(x))", "/ sum(exp(x)) * (1 + 1e-13)"),
        ("Inexact", "sum(exp(x))", "sum(exp(x) if arange(n) < 1024 else 0)"),  # a lost tail
        ("Halve", "value // 2", "cast(value / 2, int32)"),
        ("SparseHalve", "value // 2 + by", "(value + 2 * by) // 2"),  # only if it wraps
        ("Halve", "// 2 + by", "// 2 + by + 0 * (1 // by)"),  # a missing fault
    ],
)
def test_a_kernel_that_differs_from_its_formula_is_found(pack, op_type, compiled, meant):
    text = WRONG.read_text()
    assert text.count(compiled) == 1
    source = Source(str(WRONG), WRONG.name, text.replace(compiled, meant))
    cases = spec_cases(analyse(Specs((source,)), builtin_ops), pack)
    with pytest.raises(CaseFailedError, match=r"from the formula|should be an error"):
        next(case for case in cases if case.name == f"{op_type}: kernel").run()


def test_the_tolerances_are_the_stated_bounds():
    text = (HERE.parents[1] / "docs/accuracy.md").read_text(encoding="utf-8")
    stated = re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", text, re.M)
    assert {name: float(bound) for name, bound in stated} == ULP_BOUNDS
