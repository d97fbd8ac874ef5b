"""The sort that kernels call, against NumPy's stable one."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from opwright.generator.build.compiler import Compiler

HERE = Path(__file__).parent
INCLUDE = HERE.parents[1] / "runtime" / "native" / "include"
SUFFIXES = {"bool": "bool", "float32": "f32", "float64": "f64"} | {
    f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
POINTER, COUNT = ctypes.c_void_p, ctypes.c_int64
ARGSORT = ctypes.CFUNCTYPE(None, POINTER, COUNT, COUNT, POINTER, COUNT, COUNT, POINTER)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, compiler = tmp_path_factory.mktemp("sorts"), Compiler.find()
    flags = [f"-I{INCLUDE}", "-Wall", "-Wextra", "-Werror"]
    compiler.compile(HERE / "sorts.c", folder / "sorts.o", flags)
    compiler.link([folder / "sorts.o"], folder / "sorts.so", is_extension=False)
    return ctypes.CDLL(str(folder / "sorts.so"))


def argsort(library, keys, k):
    function = ARGSORT(POINTER.in_dll(library, f"argsort_{SUFFIXES[keys.dtype.name]}").value)
    order, scratch = np.full((k, 2), -1), np.empty(4 * keys.size, np.int64)
    stride = keys.strides[0] // keys.itemsize
    function(keys.ctypes.data, stride, keys.size, order.ctypes.data, 2, k, scratch.ctypes.data)
    assert (order[:, 1] == -1).all()
    return order[:, 0]


def rows(dtype, n):
    """Any bits; many ties among the extremes; and both of them in order, and in reverse."""
    rng = np.random.default_rng(n)
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1]
    elif dtype.kind == "b":
        special = [False, True]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    ties = rng.choice(np.array(special, dtype), n)
    bits = rng.integers(2 if dtype.kind == "b" else 256, size=n * dtype.itemsize, dtype=np.uint8)
    for row in (bits.view(dtype), ties):
        rising = np.sort(row)
        yield from (row, rising, rising[::-1], rising[::-1].copy(), np.repeat(row, 3)[::3])


@pytest.mark.parametrize("dtype", SUFFIXES)
def test_argsort_is_stable_with_nan_last_and_pads_with_zeros(library, dtype):
    for n in (0, 1, 2, 7, 8, 9, 25, 33, 130, 600, 2100):
        for keys in rows(np.dtype(dtype), n):
            expected = np.concatenate([np.argsort(keys, kind="stable"), [0] * 9])
            for k in {0, 1, 3, 9, n // 5, n // 2, n, n + 2}:
                assert np.array_equal(argsort(library, keys, k), expected[:k]), (n, k)
