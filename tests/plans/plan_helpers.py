"""What the tests of plans share, and the host body of plan_ops.yaml."""

import io

import numpy as np

import opwright as ow

noted = []
noted_shapes = []


def note(x):
    noted.append(x)
    return x.copy()


def note_shape(x):
    noted_shapes.append(x.shape)
    return x.shape


COUNTS = [
    lambda n: -(-n // 2),
    lambda n: min(n, 5),
    lambda n: n - 1 if n % 3 == 1 else n,
    lambda n: {7: 1}.get(n, n),  # which only an int can do
]


def head_shape(x, rule):
    (n,) = x.shape
    return (None if n is None else COUNTS[rule](n),)


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def explained(session, *arguments, **keywords):
    session.explain(*arguments, **keywords, file=(text := io.StringIO()))
    return text.getvalue()


def steps(session, *arguments, **keywords):
    """The op types of each step of a real run."""
    return [timing.type for timing in session.profile(*arguments, **keywords).timings]


def assert_same_bits(actual, expected):
    for ours, theirs in zip(actual, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tobytes() == theirs.tobytes()


def planned_as_eager(build, *arrays):
    """Check that `build(tf, *inputs)` gives eager's bits, fused or not. Returns the fused steps."""
    eager, lazy = ow.Ops.create(ow.EagerSession()), ow.Ops.create(graph := ow.Graph())
    expected = build(eager, *map(eager.constant, arrays))
    feeds = {lazy.placeholder(array.dtype): array for array in arrays}
    fetches = build(lazy, *feeds)
    for fuse in (False, True):
        session = ow.Session(graph, fuse=fuse)
        assert_same_bits(session.run(fetches, feeds), expected)
    return steps(session, fetches, feeds)
