"""Arrays in awkward layouts, and scripts run in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np

HALVES = [np.float16, ml_dtypes.bfloat16]
FLOATS = [np.float32, np.float64, *HALVES]


def _inside(values, grow, select):
    """`values`, copied into the part that `select` picks of a larger array of 99s."""
    view = select(np.full([grow(n) for n in values.shape], 99, values.dtype))
    view[...] = values
    return view


def _each_axis(part):
    return lambda array: array[(*[part] * array.ndim, ...)]


LAYOUTS = {
    "contiguous": lambda values: values.copy(),
    "fortran": lambda values: values.copy(order="F"),
    "reversed": lambda values: _inside(values, int, _each_axis(slice(None, None, -1))),
    "stepped": lambda values: _inside(values, lambda n: 2 * n, _each_axis(slice(None, None, 2))),
    "padded": lambda values: _inside(values, lambda n: n + 2, _each_axis(slice(1, -1))),
}


def small_integers(shape, dtype, seed=0):
    """Values whose sums are exact in every dtype."""
    return np.asarray(np.random.default_rng(seed).integers(-8, 9, shape)).astype(dtype)


def unaligned(values):
    view = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    view[...] = values
    return view


def run_script(source, **environment):
    """What `source` prints. It starts with `np`, `ow`, `ops` and `calls` imported."""
    imports = (
        "import numpy as np, opwright as ow\n"
        "from opwright import ops\n"
        "from opwright.runtime.core import calls\n"
    )
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPWRIGHT_")}
    result = subprocess.run(
        [sys.executable, "-c", imports + textwrap.dedent(source)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def shape_of_ids(table, ids):
    return ids.shape


def shape_from_sizes(xs, sizes):
    return tuple(sizes.value)


host_behaviours = []


def host(x):
    """The body of Host: whatever the running test has queued."""
    return host_behaviours.pop()(x)


def summed_to(terms, like):
    """The gradient of an array that was broadcast to the shape of `terms`, rounded once."""
    padded = (1,) * (terms.ndim - like.ndim) + like.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    with np.errstate(over="ignore"):
        return terms.sum(axes).reshape(like.shape).astype(like.dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(actual, expected)
