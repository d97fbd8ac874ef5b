"""Backward kernels: outputs that are summed as they are made, and outputs that nobody wants."""

import numpy as np
import pytest
from native_helpers import HALVES, LAYOUTS, assert_same, small_integers, summed_to
from piece_ops import apply, dot_grad, product_grad, row_grad

import opwright as ow

DTYPES = [np.float32, *HALVES]
SHAPES = [
    ((3, 5), (3, 5)),
    ((3, 5), (5,)),
    ((3, 5), (3, 1)),
    ((7,), ()),
    ((), ()),
    ((4, 1, 3), (1, 5, 3)),
    ((2, 3, 4, 5), (3, 1, 5)),
    ((0, 5), (5,)),
    ((3, 0), (3, 1)),
    ((1, 4), (0, 1)),
    # Each of these takes several pieces.
    ((700_001,), ()),
    ((9001, 67), (67,)),
    ((9001, 67), (9001, 1)),
    ((90, 1, 67), (1, 101, 67)),
    ((37, 1, 3), (1, 9001, 3)),
    ((2, 300_001), (300_001,)),
    ((19, 3, 20_011), (3, 20_011)),
]


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def drawn(dtype, *shapes):
    return [small_integers(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_a_map_sums_what_was_broadcast(by_hand, shapes, dtype):
    a, b, g = drawn(dtype, *shapes, np.broadcast_shapes(*shapes))
    da, db = apply(product_grad(by_hand), a, b, g)
    wide_a, wide_b, wide_g = wide(a, b, g)
    assert_same(da, summed_to(wide_g * wide_b, a))
    assert_same(db, summed_to(wide_g * wide_a, b))


@pytest.mark.parametrize("dtype", DTYPES[::2])
@pytest.mark.parametrize("shift_is_scalar", [False, True])
@pytest.mark.parametrize("shapes", [s for s in SHAPES if s[0] and s != ((1, 4), (0, 1))], ids=str)
def test_rows_sum_what_was_broadcast(by_hand, shapes, shift_is_scalar, dtype):
    full = np.broadcast_shapes(*shapes)
    a, b, shift, g = drawn(dtype, *shapes, () if shift_is_scalar else full[-2:-1], full[:-1])
    da, db, dshift = apply(row_grad(by_hand), a, b, shift, g)
    wide_a, wide_b, wide_g = wide(a, b, g)
    spread = np.broadcast_to(wide_g[..., None], full)
    assert_same(da, summed_to(spread * wide_b, a))
    assert_same(db, summed_to(spread * wide_a, b))
    assert_same(dshift, summed_to(wide_g, shift))


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("w_is_scalar", [False, True])
@pytest.mark.parametrize("shapes", [s for s in SHAPES if s[1] and s[0][-1:] == s[1][-1:]], ids=str)
def test_a_nest_sums_what_was_broadcast(by_hand, shapes, w_is_scalar, dtype):
    full = np.broadcast_shapes(*shapes)
    a, b, w, g = drawn(dtype, *shapes, () if w_is_scalar else full[-1:], full[:-1])
    da, db, dw = apply(dot_grad(by_hand), a, b, w, g)
    wide_a, wide_b, wide_w, wide_g = wide(a, b, w, g[..., None])
    assert_same(da, summed_to(wide_g * wide_b * wide_w, a))
    assert_same(db, summed_to(wide_g * wide_a * wide_w, b))
    assert_same(dw, summed_to(wide_g * wide_a * wide_b, w))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_terms_of_a_sum_may_have_any_layout(by_hand, layout):
    a, b, g = map(LAYOUTS[layout], drawn(np.float32, (70, 1, 67), (101, 67), (70, 101, 67)))
    da, db = apply(product_grad(by_hand), a, b, g)
    assert_same(da, summed_to(g * b, a))
    assert_same(db, summed_to(g * a, b))


@pytest.mark.parametrize("op", [row_grad, dot_grad])
@pytest.mark.parametrize("shapes", [((6, 3), (6, 3)), ((60, 1, 67), (1, 101, 67)), ((6, 0), (0,))])
@pytest.mark.parametrize("unwanted", [{0}, {1}, {0, 2}, {0, 1}, {0, 1, 2}], ids=str)
def test_an_unwanted_output_is_empty_and_changes_no_other(by_hand, op, shapes, unwanted):
    full = np.broadcast_shapes(*shapes)
    inputs = drawn(np.float32, *shapes, (), full[:-1])
    flags = {op(by_hand).outputs[k].wanted_by: False for k in unwanted}
    pairs = zip(apply(op(by_hand), *inputs, **flags), apply(op(by_hand), *inputs), strict=True)
    for k, (result, whole) in enumerate(pairs):
        assert_same(result, np.float32([]) if k in unwanted else whole)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_long_sum_is_accurate(by_hand, shape):
    """A running float32 sum of these is out by more than a percent."""
    g = np.broadcast_to(np.float32(0.1), (4_000_000, *shape))
    one = np.ones(shape, np.float32)
    _, db = apply(product_grad(by_hand), np.broadcast_to(one, g.shape), one, g, wants_a=False)
    np.testing.assert_allclose(db, 400_000, rtol=3e-7)


@pytest.mark.parametrize("shapes", SHAPES[-7:-2], ids=str)
def test_thread_count_changes_no_bit_of_a_sum(by_hand, set_num_threads, shapes):
    random = np.random.default_rng(0)
    inputs = [random.random(s, np.float32) for s in (*shapes, np.broadcast_shapes(*shapes))]
    results = set()
    for threads in (1, 2, 8):
        set_num_threads(threads)
        results.add(tuple(each.tobytes() for each in apply(product_grad(by_hand), *inputs)))
    assert len(results) == 1


@pytest.mark.parametrize("rows", [5, None])
@pytest.mark.parametrize("wants_a", [False, True])
@pytest.mark.parametrize("b_is_row", [False, True])
def test_plans_drop_and_sum_outputs(by_hand, rows, wants_a, b_is_row):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    a = tf.placeholder(dtype=np.float32, shape=(rows, 3))
    b = tf.placeholder(dtype=np.float32, shape=(3,) if b_is_row else (rows, 3))
    da, db = apply(product_grad(by_hand), a, b, a + 1.0, wants_a=wants_a)
    x, y = drawn(np.float32, (5, 3), (3,) if b_is_row else (5, 3))
    results = ow.Session(graph).run([da, db * 2.0], {a: x, b: y})
    assert_same(results[0], (x + 1) * y if wants_a else np.float32([]))
    assert_same(results[1], 2 * summed_to((x + 1) * x, y))


@pytest.mark.parametrize("seed", range(12))
def test_large_tensors_may_repeat_along_any_axes(by_hand, seed):
    random = np.random.default_rng(seed)
    full = tuple(random.permutation([2, 5, 19, 7, 701]))
    repeats = random.integers(0, 3, len(full))
    a, b, g = drawn(np.float32, *(np.where(repeats == k, 1, full) for k in (0, 1, 3)))
    da, db = apply(product_grad(by_hand), a, b, g)
    assert_same(da, summed_to(g * b, a))
    assert_same(db, summed_to(g * a, b))
