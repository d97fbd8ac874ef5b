"""The vector math keeps its stated error bounds and C99's special cases, and vectorises."""

import re
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
from math_harness import (
    FUNCTIONS,
    ROOT,
    TRIG_LIMIT,
    WIDER,
    Loops,
    arguments,
    least_unit,
    neighbours,
    right_angles,
    ulp_errors,
)

from opwright.runtime.core.calls import available_isas

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF, NAN = np.inf, np.nan
COMPOSITIONS = [
    "mish",
    "mish_slope",
    "gelu",
    "gelu_slope",
    "elu",
    "ftrl",
    "chosen",
    "pow_slopes",
    "constant_pow",
    "angles",
    "gammas",
]


@pytest.fixture(scope="module", params=WIDER, ids=lambda dtype: dtype.__name__)
def dtype(request):
    return request.param


@pytest.fixture(scope="module")
def libm(dtype, tmp_path_factory):
    return Loops(tmp_path_factory.mktemp("libm"), WIDER[dtype])


@pytest.fixture(scope="module")
def built(dtype, tmp_path_factory):
    return cache(partial(Loops, tmp_path_factory.mktemp("loops"), dtype))


@pytest.fixture(scope="module", params=available_isas())
def loops(request, built):
    return built(request.param)


def stated_bound(name):
    row = re.search(rf"^\| `{name}` \| ([\d.]+) \|", (ROOT / "docs/accuracy.md").read_text(), re.M)
    return float(row[1])


def assert_within_bound(loops, libm, name, x, y=0):
    if np.finfo(libm.dtype).nmant < np.finfo(loops.dtype).nmant + 10:
        pytest.skip("long double is no wider than double here")
    x, y = np.broadcast_arrays(x, y)
    errors = ulp_errors(loops(name, x, y), libm(name, x, y), least_unit(name, libm, x))
    worst = errors.argmax()
    assert errors[worst] <= stated_bound(name) <= 8, f"{name} at {x[worst]!r}, {y[worst]!r}"


def assert_identical(got, expected):
    expected = np.broadcast_to(np.asarray(expected, got.dtype), got.shape)
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def test_every_loop_without_a_libm_call_vectorises(loops):
    assert loops.scalar_loops() <= {"sin", "cos", "tan"}


def test_errors_are_measured_in_last_places():
    got = np.array([1 + 2**-22, 2**-149, INF, -0.0, NAN, 1, NAN], np.float32)
    exact = np.array([1, 2**-150, 1e300, 0, 1, NAN, NAN])
    assert ulp_errors(got, exact).tolist() == [2, 0.5, 0, INF, INF, INF, 0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_stated_bound(loops, libm, dtype, name):
    assert_within_bound(loops, libm, name, *arguments(name, dtype, 8_000))


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_trig_is_accurate_at_multiples_of_a_right_angle(loops, libm, dtype, name):
    assert_within_bound(loops, libm, name, right_angles(dtype))


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_trig_equals_its_near_form_up_to_the_limit(loops, dtype, name):
    x = np.concatenate(
        [arguments(name, dtype, 2_000)[0], neighbours([TRIG_LIMIT[dtype]], dtype, 9)]
    )
    x = x[~(np.abs(x) > TRIG_LIMIT[dtype])]
    assert_identical(loops(f"{name}_near", x), loops(name, x))


@pytest.mark.parametrize("name", [*FUNCTIONS, "sin_near", "cos_near", "tan_near", *COMPOSITIONS])
def test_scalar_tail_equals_vector_body(loops, dtype, name):
    x, y = arguments("pow" if name in COMPOSITIONS else name, dtype, 1_000)
    assert_identical(loops(name, x, y, through="one_at_a_time"), loops(name, x, y))


@pytest.mark.skipif("avx512" not in available_isas(), reason="needs AVX-512")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_avx512_gives_the_bits_of_avx2(built, dtype, name):
    x, y = arguments(name, dtype, 20_000)
    assert_identical(built("avx512")(name, x, y), built("avx2")(name, x, y))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_flushing_subnormals_changes_only_subnormals(loops, dtype, name):
    tiny = np.finfo(dtype).smallest_normal
    x, y = arguments(name, dtype, 2_000)
    as_read = (np.where(np.abs(a) < tiny, a * 0, a) for a in (x, y))
    got, expected = loops(name, x, y, through="flushed"), loops(name, *as_read)
    np.testing.assert_allclose(got, expected, rtol=4 * np.finfo(dtype).eps, atol=tiny)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("exp", [(0, 1), (-0.0, 1), (INF, INF), (-INF, 0), (1e3, INF), (-1e3, 0), (-1e30, 0)]),
        ("expm1", [(0, 0), (-0.0, -0.0), (INF, INF), (-INF, -1), (1e3, INF), (-50, -1)]),
        ("log", [(1, 0), (0, -INF), (-0.0, -INF), (INF, INF), (-INF, NAN), (-1e-40, NAN)]),
        ("log1p", [(0, 0), (-0.0, -0.0), (-1, -INF), (INF, INF), (-INF, NAN), (-1.5, NAN)]),
        ("tanh", [(0, 0), (-0.0, -0.0), (INF, 1), (-INF, -1), (20, 1), (-1e30, -1)]),
        ("sigmoid", [(0, 0.5), (-0.0, 0.5), (INF, 1), (-INF, 0), (40, 1), (-1e3, 0)]),
        ("softplus", [(100, 100), (1e30, 1e30), (INF, INF), (-INF, 0), (-1e3, 0)]),
        ("erf", [(0, 0), (-0.0, -0.0), (INF, 1), (-INF, -1), (6, 1), (-1e30, -1)]),
        ("sin", [(0, 0), (-0.0, -0.0), (np.pi / 2, 1), (INF, NAN), (-INF, NAN)]),
        ("cos", [(0, 1), (-0.0, 1), (np.pi, -1), (INF, NAN), (-INF, NAN)]),
        ("exp2", [(0, 1), (-0.0, 1), (INF, INF), (-INF, 0), (1024, INF), (-2e3, 0), (-1e30, 0)]),
        ("log2", [(1, 0), (0, -INF), (-0.0, -INF), (INF, INF), (-INF, NAN), (-1e-40, NAN)]),
        ("tan", [(0, 0), (-0.0, -0.0), (INF, NAN), (-INF, NAN)]),
        ("asin", [(0, 0), (-0.0, -0.0), (1, np.pi / 2), (-1, -np.pi / 2), (1.5, NAN), (-INF, NAN)]),
        ("acos", [(1, 0), (0, np.pi / 2), (-1, np.pi), (-1.5, NAN), (INF, NAN)]),
        ("atan", [(0, 0), (-0.0, -0.0), (INF, np.pi / 2), (-INF, -np.pi / 2)]),
        ("sinh", [(0, 0), (-0.0, -0.0), (INF, INF), (-INF, -INF), (711, INF), (-1e30, -INF)]),
        ("cosh", [(0, 1), (-0.0, 1), (INF, INF), (-INF, INF), (-711, INF)]),
        ("erfc", [(0, 1), (-0.0, 1), (INF, 0), (-INF, 2), (30, 0), (-6, 2)]),
        ("lgamma", [(1, 0), (2, 0), (0, INF), (-0.0, INF), (-3, INF), (INF, INF), (-INF, INF)]),
        ("digamma", [(0, -INF), (-0.0, INF), (-3, NAN), (-1e30, NAN), (INF, INF), (-INF, NAN)]),
    ],
)
def test_special_values_are_exact(loops, name, cases):
    x, expected = np.tile([*cases, (NAN, NAN), (-NAN, NAN)], (16, 1)).T
    assert_identical(loops(name, x), expected)


@pytest.mark.parametrize("name", ["expm1", "log1p", "tanh", "sin", "tan", "asin", "atan", "sinh"])
def test_tiny_arguments_come_back_unchanged(loops, dtype, name):
    x = neighbours([0, np.finfo(dtype).smallest_normal, 1e-30], dtype, 20)
    assert_identical(loops(name, x), x)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "erf", "sin", "cos"])
def test_bounded_functions_never_exceed_one(loops, name):
    assert np.abs(loops(name, np.linspace(-45, 45, 200_001))).max() <= 1


def test_cosh_is_never_below_one(loops):
    assert loops("cosh", np.geomspace(1e-20, 1, 200_001)).min() == 1


def test_exp2_and_log2_are_exact_at_powers_of_two(loops, dtype):
    k = np.arange(np.finfo(dtype).minexp - np.finfo(dtype).nmant, np.finfo(dtype).maxexp)
    assert_identical(loops("exp2", k), np.ldexp(1.0, k))
    assert_identical(loops("log2", np.ldexp(1.0, k)), k)


def test_atan2_follows_c99_on_every_pair_of_special_values(loops, libm):
    values = [0, -0.0, 3, -3, INF, -INF, NAN]
    y, x = (grid.ravel() for grid in np.meshgrid(values, values))
    assert_identical(loops("atan2", y, x), libm("atan2", y, x))


def test_pow_follows_c99_on_every_pair_of_special_values(loops, libm, dtype):
    info = np.finfo(dtype)
    parity_ends = [1 / info.eps / 2, 1 / info.eps, 2 / info.eps, 4 / info.eps]
    finite = [0, 0.5, 1, 1.5, 2, 3, info.smallest_normal, *parity_ends]
    others = np.array([info.max, -info.max, INF, -INF, NAN, -NAN], dtype)
    values = np.concatenate([neighbours(finite, dtype, 2), others])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    fixed = np.isin(np.abs(x), [0, 1, INF]) | np.isin(np.abs(y), [0, INF])
    assert_identical(loops("pow", x, y)[fixed], libm("pow", x, y)[fixed])
    assert_within_bound(loops, libm, "pow", x, y)


def test_pow_is_exact_when_the_result_is_representable(loops, dtype):
    info = np.finfo(dtype)
    x = arguments("log", dtype, 4_000)[0]
    assert_identical(loops("pow", x, 1), x)

    k = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_identical(loops("pow", 2, k), np.ldexp(1.0, k))

    roots = np.arange(4096.0)
    assert_identical(loops("pow", roots**2, 0.5), roots)
    assert_identical(loops("pow", -roots, 2), roots**2)

    bases = [Fraction(n, 4) for n in range(-400, 401)]
    powers = [
        (b, n, b**n) for b in bases for n in range(34) if abs(b.numerator) ** n * info.eps < 2
    ]
    x, y, expected = np.array(powers, np.float64).T
    assert_identical(loops("pow", x, y), expected)
