"""The nest driver: staging, pieces, updates and their sparse forms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native_helpers import HALVES, LAYOUTS, assert_same, small_integers, unaligned
from piece_ops import apply, dot, step

import opwright as ow
from opwright.runtime.execution.run import Run

DTYPES = [np.float32, *HALVES]


def run_dot(op_def, a, b, w=None):
    """Checks the result. Returns how many positions each piece had, and where it found `b`."""
    y, seen = apply(op_def, a, b, w)
    terms = a.astype(np.float64) * b.astype(np.float64) * (1 if w is None else w.astype(np.float64))
    assert_same(y, terms.sum(-1).astype(a.dtype))
    return set(seen[..., 0].flat), set(seen[..., 1].flat)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), unaligned])
def test_a_nest_takes_any_layout(by_hand, layout, dtype):
    for shapes in [(5,), (5,)], [(2, 3, 70), (3, 70)], [(0, 4), (4,)], [(3, 0), (2, 1, 0)]:
        a, b, w = (layout(small_integers(s, dtype, len(s))) for s in (*shapes, shapes[0][-1:]))
        run_dot(dot(by_hand), a, b, w)
        run_dot(dot(by_hand), a, b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [128, 131])  # strides whose tiles are gathered first, and not
def test_a_nest_takes_a_transposed_tensor_of_several_tiles(by_hand, dtype, rows):
    a, b = (small_integers((70, rows), dtype, seed).T for seed in range(2))
    run_dot(dot(by_hand), a, b)


def test_contiguous_tensors_are_neither_copied_nor_cut(by_hand):
    a, b = small_integers((2, 30, 100, 300), np.float32)
    assert run_dot(dot(by_hand), a, b) == ({3000}, {b.ctypes.data})


def test_broadcast_tensors_are_staged_in_bounded_pieces(by_hand):
    a, b = small_integers((70, 1, 64), np.float32), small_integers((301, 64), np.float32)
    counts, _ = run_dot(dot(by_hand), a, b)
    assert 1000 < max(counts) <= 4096


def test_a_large_broadcast_tensor_is_read_where_it_lies(by_hand):
    a, b = small_integers((3, 600_000), np.float32), small_integers((600_000,), np.float32, 1)
    assert run_dot(dot(by_hand), a, b) == ({1}, {b.ctypes.data})


def test_a_buffer_is_filled_again_for_a_larger_piece_at_the_same_address(by_hand):
    """The short last piece of one window starts where the first piece of the next does."""
    rows, b = small_integers((9000, 64), np.float16), np.ones(64, np.float16)
    piece = max(run_dot(dot(by_hand), rows, b)[0])
    windows = np.lib.stride_tricks.sliding_window_view(rows, piece + 5, axis=0)[::piece]
    assert run_dot(dot(by_hand), windows.transpose(0, 2, 1), b)[0] == {piece, 5}


def test_a_nest_that_mixes_the_leading_axes_sees_them_whole(by_hand):
    a, b = small_integers((70, 1, 64), np.float32), small_integers((301, 64), np.float32)
    assert run_dot(dot(by_hand, ("...", "n")), a, b)[0] == {70 * 301}


@pytest.mark.parametrize("n", [2**45, 2**48])
def test_staging_that_cannot_be_allocated_is_refused(by_hand, n):
    a = np.broadcast_to(np.float16(1), (3, n))
    with pytest.raises(MemoryError, match="Dot: not enough memory"):
        apply(dot(by_hand), a, a, None)


@pytest.mark.parametrize("b_shape", [(None, 4), (4,)])
def test_a_plan_runs_a_nest_of_any_length_without_python(by_hand, monkeypatch, b_shape):
    graph = ow.Graph()
    tf, session = ow.Ops.create(graph), ow.Session(graph)
    a, b = (tf.placeholder(dtype=np.float16, shape=shape) for shape in [(None, 4), b_shape])
    y, _ = apply(dot(by_hand), a, b, None)
    monkeypatch.setattr(Run, "_run_task", None)
    for rows in (3, 9, 2):
        x, z = small_integers((rows, 4), np.float16), small_integers((rows, 4), np.float16, 1)
        z = z if len(b_shape) == 2 else z[0]
        assert_same(session.run(y, {a: x, b: z}), (x * z).sum(-1))


def stepped(var, tally, steps, rows):
    """The state after `step` at the rate 0.5, applied to one row at a time."""
    var, tally = var.copy(), tally.copy()
    for row, each in zip(rows, steps, strict=True):
        var[row] = var[row].astype(np.float32) / 2 + each[..., ::-1].astype(np.float32)
        tally[row] += 1
    return var, tally


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS.values())
def test_an_update_stages_each_tensor_by_its_own_dtype(by_hand, layout, dtype):
    var, steps = map(layout, small_integers((2, 6, 3, 5), dtype))
    tally = layout(small_integers((6, 3), np.float32))
    expected = stepped(var, tally, steps, range(6))
    apply(step(by_hand), var, 0.5, steps, tally)
    assert_same(var, expected[0])
    assert_same(tally, expected[1])


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_an_update_that_fails_on_its_last_row_changes_nothing(by_hand, dtype):
    var, tally = np.ones((9000, 64), dtype), np.zeros(9000, dtype)
    tally[-1] = 100
    with pytest.raises(ow.OpwrightError, match="Step: the tally is full"):
        apply(step(by_hand), var, 0.5, var.copy(), tally)
    assert (var == 1).all() and not tally[:-1].any()


def test_an_update_reads_an_overlapping_input_as_it_was(by_hand):
    var, tally = np.float32([[2, 4, 8]]), np.float32([0])
    apply(step(by_hand), var, 0.5, var, tally)
    assert var.tolist() == [[9, 6, 6]]
    with pytest.raises(ow.OpwrightError, match="overlap in memory"):
        apply(step(by_hand), var, 0.5, var.copy(), var[:, 0])


def test_an_update_flushes_denormals(by_hand):
    var = np.float32([np.finfo(np.float32).tiny])
    apply(step(by_hand), var, 0.5, np.float32([0]), np.zeros((), np.float32))
    assert var[0] == 0


@pytest.mark.parametrize("ids", [(), (np.arange(200),)], ids=["dense", "sparse"])
def test_locked_updates_of_staged_state_lose_nothing(by_hand, ids):
    var, tally = np.zeros((200, 100), np.float16), np.zeros(200, np.float16)
    op_def, ones = step(by_hand, is_sparse=bool(ids)), np.ones_like(var)

    def update(_):
        apply(op_def, var, 1.0, ones, tally, *ids, use_locking=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(100)))
    assert (var == 100).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS.values())
@pytest.mark.parametrize(("rows", "shape"), [("...", (5,)), ("...", (2, 3)), ("r", (5,))])
def test_a_sparse_update_applies_repeated_ids_in_turn(by_hand, rows, shape, layout, dtype):
    random = np.random.default_rng(0)
    for ids in np.int32([]), np.int32([4]), np.int64([3] * 9), random.zipf(1.5, 90) % 20:
        var = layout(random.normal(size=(20, *shape)).astype(dtype))
        steps = layout(random.normal(size=(len(ids), *shape)).astype(dtype))
        tally = layout(np.zeros(var.shape[:-1], dtype))
        expected = stepped(var, tally, steps, ids)
        apply(step(by_hand, is_sparse=True, rows=rows), var, 0.5, steps, tally, layout(ids))
        assert_same(var, expected[0])
        assert_same(tally, expected[1])


def test_a_large_sparse_update_is_the_same_on_any_threads(by_hand, threads):
    ids = np.random.default_rng(0).integers(0, 2000, 4000)
    var, steps = small_integers((2000, 64), np.float32), small_integers((4000, 64), np.float32)
    tally = np.zeros(2000, np.float32)
    expected, _ = stepped(var, tally, steps, ids)
    apply(step(by_hand, is_sparse=True), var, 0.5, steps, tally, ids)
    assert_same(var, expected)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([0, 1, 2, 1], "the tally is full"),
        ([0, 1, 3, -1], r"indices\[2\] is 3, which is not in \[0, 3\)"),
        ([0, -1, 0, 0], r"indices\[1\] is -1"),
    ],
)
def test_a_sparse_update_that_fails_changes_nothing(by_hand, ids, message):
    var, tally = np.ones((3, 2), np.float32), np.float32([0, 99, 0])
    with pytest.raises(ow.OpwrightError, match=message):
        apply(step(by_hand, is_sparse=True), var, 0.5, np.ones((4, 2), np.float32), tally, ids)
    assert (var == 1).all() and tally.tolist() == [0, 99, 0]
