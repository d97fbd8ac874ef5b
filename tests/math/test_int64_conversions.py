"""Conversions between floats and int64 are done in parts, and must still round only once."""

import numpy as np
import pytest

import opwright as ow

# Around every power of two, and around the ties of float32 and float64 just above it.
NEAR = [
    sign * (2**power + tie * 2**power // 2**bits + step)
    for sign in (1, -1)
    for power in range(63)
    for bits in (24, 53)
    for tie in (0, 1, 3)
    for step in (-1, 0, 1)
]
INTEGERS = np.array([*NEAR, -(2**63), 2**63 - 1], np.int64)


def nearest(integer, bits):
    """Half to even, in exact arithmetic."""
    lost = max(abs(integer).bit_length() - bits, 0)
    whole, rest = divmod(integer, 2**lost)
    return (whole + (2 * rest > 2 ** lost or (2 * rest == 2**lost and whole % 2))) * 2**lost


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 24), ("float64", 53)])
def test_an_integer_becomes_the_nearest_float(dtype, bits):
    found = ow.Ops.create().dtypes.cast(INTEGERS, dtype).numpy()
    assert list(map(int, found)) == [nearest(int(each), bits) for each in INTEGERS]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_is_truncated_and_saturated(dtype):
    floats = np.concatenate([INTEGERS * scale for scale in (0.3, 1.0, 2.5)]).astype(dtype)
    found = ow.Ops.create().dtypes.cast(floats, "int64").numpy()
    assert found.tolist() == [min(max(int(each), -(2**63)), 2**63 - 1) for each in floats]
