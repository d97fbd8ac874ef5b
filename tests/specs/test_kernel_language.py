"""The parts of the kernel language that no built-in op uses, in C and in the evaluator."""

import importlib
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from spec_packs import LANGUAGE, families_of, find

import opwright as ow
from opwright.generator.build.targets import build_pack
from opwright.generator.lower.evaluate import RefusedError, evaluate
from opwright.generator.pipeline import Settings, generate
from opwright.generator.spec.files import read_specs
from opwright.runtime.core import calls
from opwright.runtime.spec_tests import spec_cases
from opwright.runtime.spec_tests.calls import Call, Subject

FAMILIES = families_of(LANGUAGE)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs") / "language_ops"
    generate(read_specs(LANGUAGE), folder, Settings())
    build_pack(folder, calls.available_isas())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        yield importlib.import_module(folder.name)


@pytest.fixture(params=["evaluator", *calls.available_isas()])
def run(request, pack, set_isa):
    """Calls an op by type, and gives its outputs or its state by name."""

    def run(op_type, attrs=None, **inputs):
        family, op = find(FAMILIES, op_type)
        if request.param == "evaluator":
            return evaluate(family, op, inputs, attrs)
        set_isa(request.param)
        return Call(Subject(family, op, getattr(pack, op_type), ()), inputs, attrs or {}).run()

    return run


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.rule.name)
def test_cases(pack, family):
    cases = list(spec_cases([family], pack, calls.available_isas()))
    assert len(cases) >= 2
    for case in cases:
        case.run()


@pytest.mark.parametrize(
    ("op_type", "b", "message"),
    [("DivMod", 0, "integer division by zero"), ("Power", -1, "negative integer power")],
)
def test_a_fault_in_the_last_element_is_an_error(run, op_type, b, message):
    a = np.ones(70_001, np.int32)
    with pytest.raises((ow.InvalidArgumentError, RefusedError), match=f"{op_type}.*{message}"):
        run(op_type, a=a, b=np.append(a[1:], ints(b)))


def test_nothing_is_divided_by_a_zero_that_meets_no_element(run):
    assert run("DivMod", a=ints(), b=ints(0))["quotient"].shape == (0,)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_an_update_that_faults_changes_nothing(pack, isa, is_sparse):
    ops = pack.Ops.create()
    value, steps = ops.variable(ints(8, 9, 10)), ops.variable(ints(0, 0, 0))
    update, ids = (ops.sparse_shrink, [ints(0, 1, 2)]) if is_sparse else (ops.shrink, [])
    with pytest.raises(ow.InvalidArgumentError, match="division by zero"):
        update(value, steps, ints(2, 2, 0), *ids)
    assert (value.numpy().tolist(), steps.numpy().tolist()) == ([8, 9, 10], [0, 0, 0])


def test_repeated_ids_apply_in_order(run):
    state = {"value": ints(100, 7), "steps": ints(0, 0)}
    after = run("SparseShrink", **state, divisor=ints(-3, 2, -3), indices=ints(0, 0, 0))
    assert (after["value"].tolist(), after["steps"].tolist()) == ([5, 7], [3, 0])


def test_a_guard_holds_for_state_that_a_repeated_id_has_changed(run):
    state = {"left": ints(1, 3), "share": ints(9, 9)}
    after = run("SparseCountDown", **state, total=ints(6, 6, 6), indices=ints(0, 1, 0))
    assert (after["left"].tolist(), after["share"].tolist()) == ([-1, 2], [0, 2])


def test_without_the_guard_the_sparse_form_is_refused(tmp_path):
    """The check before the first write would miss a zero that only a repeated id reaches."""
    path = tmp_path / "ops.yaml"
    path.write_text(LANGUAGE.read_text().replace(" if left != 0 else 0", ""))
    with pytest.raises(ow.SpecError, match=r"cannot foresee integer division by zero.*'left'"):
        families_of(path)


def test_a_sparse_update_of_state_per_row(run):
    after = run(
        "SparseRowStep",
        weights=np.ones((3, 2), np.float32),
        seen=np.float32([7, 7, 11]),
        grad=np.float32([[1, 3], [3, 3], [3, 3]]),
        indices=ints(2, 0, 2),
        lr=np.array(2, np.float32),
    )
    assert after["seen"].tolist() == [16, 7, 25]
    np.testing.assert_allclose(after["weights"], [[-0.5, -0.5], [1, 1], [-0.7, -1.7]], rtol=2e-7)


def test_requires_names_its_condition(run):
    with pytest.raises((ow.InvalidArgumentError, RefusedError), match="0 <= level <= depth"):
        run("Thermometer", {"depth": 2}, level=ints(0, 3))


def test_dimensions_are_checked(pack):
    with pytest.raises(ow.ShapeMismatchError, match=r"Grey: pixels has shape \(4,\)"):
        pack.grey(np.ones(4), np.ones(3))


def test_16_bit_floats_round_once(run):
    """In float16 arithmetic, the sum of this row would be infinite."""
    after = run("Describe", x=np.float16([60000, 60000, 30000, 10000]))
    assert after["centred"].dtype == np.float16
    assert after["centred"].tolist() == [20000, 20000, -10000, -30000]


def test_huge_float32_angles(run):
    found = run("Turn", x=np.float32([0.5, 1e10, 2.0**100] * 11))
    np.testing.assert_allclose(found["sine"], [0.47942554, -0.48750603, -0.87218361] * 11, 3e-7)


def test_a_long_sum_stays_accurate(run):
    """Added one by one in float32, these give 1,935,089."""
    total = run("Pool", x=np.full(2**24, 0.1, np.float32))["y"]
    assert total == pytest.approx(1_677_721.625, rel=3e-7)


def nearest(value, dtype):
    """The float of `dtype` that is nearest to `value`, by exact arithmetic."""
    if value == 0 or not np.isfinite(float(value)):
        return float(value)
    info, exact = ml_dtypes.finfo(dtype), Fraction(value)
    power = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    unit = Fraction(2) ** (max(power, info.minexp) - info.nmant)
    size = round(abs(exact) / unit) * unit
    return np.copysign(np.inf if size > float(info.max) else float(size), float(value))


def around_ties(dtype):
    """Numbers at, and just beside, the middle between two floats of 8, 11 and 24 bits."""
    ties = [2**bits + odd for bits in (8, 11, 24) for odd in (1, 3, 2**bits - 1)]
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        near = [(tie << k) + step for tie in ties for k in (0, 4, 20, 52) for step in (-1, 0, 1)]
        found = (*near, *(-x for x in near), info.min, info.max)
        return np.array([x for x in found if info.min <= x <= info.max], dtype)
    powers = (-160, -136, -134, -35, -26, -25, -10, 0, 4, 5, 100, 119)
    with np.errstate(over="ignore"):
        at = np.array([tie * 2.0**k for tie in ties for k in powers] + [2.0**-25, 1e300], dtype)
    found = np.concatenate([at, np.nextafter(at, np.inf), np.nextafter(at, 0)])
    return np.concatenate([found, -found, np.array([0, np.inf, np.nan], dtype)])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint64"])
def test_a_cast_to_a_narrower_float_rounds_once(run, dtype):
    x = around_ties(dtype)
    for part in (x, *(x[k : k + size] for k in (0, 9, 50) for size in (2, 3, 7))):  # loop tails
        got = run("Narrowed", x=part)
        for name, narrow in (("half", "float16"), ("brain", "bfloat16"), ("single", "float32")):
            expected = np.array([nearest(value, narrow) for value in part.tolist()])
            np.testing.assert_array_equal(got[name], expected, err_msg=name)
            assert (np.signbit(got[name]) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("narrow", ["float16", "bfloat16"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_the_cast_op_rounds_once_alone_and_fused(dtype, narrow):
    x = around_ties(dtype)
    cast = ow.ops.dtypes.cast
    expected = [nearest(value, narrow) for value in x.tolist()]
    np.testing.assert_array_equal(cast(x, narrow).numpy().astype(float), expected)
    fused = ow.function(lambda x: cast(cast(x, narrow), "float64") * 1.0)
    np.testing.assert_array_equal(fused(x).numpy(), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_cast_to_a_type_variable_rounds_to_its_storage(run, dtype):
    got = run("RoundedSteps", x=np.array([4096], dtype))
    assert (got["lost"], got["kept"]) == (dtype == "float32", 1)
    assert got["of_option"] == got["of_constant"] == nearest(0.1, dtype)


def test_a_pair_of_casts_to_float32_and_back_is_not_optimised_away(run):
    got = run("RoundedPair", x=np.ones(1), a=np.float64(0.1), b=np.float64(0.3))
    assert got["y"] == nearest(0.1, "float32") + nearest(0.3, "float32")


def test_a_cast_in_requires_rounds(run):
    assert run("RoundedSteps", {"rate": 1e-9}, x=np.ones(1, "bfloat16"))["of_option"] > 0
    with pytest.raises((RefusedError, ow.InvalidArgumentError)):
        run("RoundedSteps", {"rate": 1e-9}, x=np.ones(1, "float16"))


def test_a_gradient_passes_through_a_cast(pack):
    tf = ow.Ops.create()
    x = tf.constant(np.float16([4096]))
    with tf.scope.env.record():
        lost = pack.rounded_steps(x).lost
    assert ow.gradients(lost, [x])[0].numpy() == 0  # 1 through the cast, and -1 beside it
