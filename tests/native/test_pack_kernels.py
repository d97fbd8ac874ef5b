"""Maps, rows and bodies, in a pack of their own."""

import numpy as np
import pytest
from native_helpers import HALVES, LAYOUTS, host_behaviours, small_integers

import opwright as ow
from opwright.generator.build.targets import build_pack
from opwright.runtime import core
from opwright.runtime.core import calls

BROADCASTS = [
    ((), ()),
    ((0, 3), (3,)),
    ((5000, 3), (3,)),
    ((5000, 3), (5000, 1)),
    ((7, 9001), ()),
    ((7, 9001), (9001,)),
    ((300, 1), (1, 500)),
    ((500, 2, 3), (500, 1, 3)),
    ((6, 1, 40, 70), (5, 1, 70)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.int8, *HALVES])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_broadcasting(pack, threads, layout, dtype):
    for first, second in BROADCASTS:
        x = LAYOUTS[layout](small_integers(first, dtype, 1))
        y = LAYOUTS[layout](small_integers(second, dtype, 2))
        np.testing.assert_array_equal(pack.plus(x, y).numpy(), x + y, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5,), (4, 0), (0, 4), (9000, 1), (40, 50, 7), (3, 100_003)])
def test_whole_rows(pack, threads, shape, layout, dtype):
    parts = [shape, shape[-1:], shape[:-1]]
    x, gain, shift = (small_integers(part, np.float32, i) for i, part in enumerate(parts))
    result = pack.weigh(*(LAYOUTS[layout](array.astype(dtype)) for array in (x, gain, shift)))
    total = (x * gain).sum(-1) + shift
    np.testing.assert_array_equal(result.total.numpy(), total.astype(dtype))
    np.testing.assert_array_equal(result.y.numpy(), (x - total[..., None]).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("row_shape", [(1,), (6,), (3, 6)])
def test_sparse_updates_of_state_per_row(pack, threads, row_shape, dtype):
    ids = np.random.default_rng(0).integers(0, 40, 4000)
    step = small_integers((len(ids), *row_shape), dtype)
    var = np.zeros((40, *row_shape), dtype)
    tally, expected = np.zeros(var.shape[:-1], dtype), np.zeros_like(var)
    pack.sparse_apply_tally(var, tally, step, ids)
    np.add.at(expected, ids, step)
    np.testing.assert_array_equal(var, expected)
    np.testing.assert_array_equal(tally, expected.sum(-1))


def test_a_row_or_an_output_too_large_is_a_memory_error(pack):
    huge = np.broadcast_to(np.float32(1), (2**50,))
    with pytest.raises(MemoryError, match="Total"):
        pack.total(huge)
    with pytest.raises(MemoryError):
        pack.scale(huge)


def test_the_precheck_sees_every_block(pack, threads):
    x, y = np.full(400_000, 7, np.int32), np.full(800_000, 2, np.int32)[::2]
    assert (pack.quotient(x, y).numpy() == 3).all()
    y[-1] = 0
    with pytest.raises(ow.OpwrightError, match=r"Quotient: .*zero"):
        pack.quotient(x, y)


def test_maps_keep_denormals_after_an_update_has_flushed_them(pack, threads):
    x = np.full(1 << 20, np.finfo(np.float32).tiny, np.float32)
    ow.ops.assign_add(np.zeros_like(x), x)
    assert pack.scale(x, by=0.5).numpy().tobytes() == (x / 2).tobytes()


def test_a_parallel_body_gets_contiguous_inputs(pack, threads):
    table = np.arange(200, dtype=np.float32)[::-2]
    ids = np.random.default_rng(0).integers(0, 100, (500, 700)).T
    for _ in range(2):
        np.testing.assert_array_equal(pack.pick(table, ids).numpy(), table[ids])
    ids[3, 4] = 100
    with pytest.raises(ow.OpwrightError, match=r"Pick: .*ids\[3, 4\] is 100 and n is 100"):
        pack.pick(table, ids)


def test_a_body_sizes_its_output_or_fails(pack):
    assert pack.positives(np.float32([1, -2, 3])).numpy().tolist() == [1, 3]
    assert pack.positives(np.float32([0, 5, 0])).numpy().tolist() == [5]
    with pytest.raises(core.InvalidArgumentError, match=r"^Positives: none of 3 is positive$"):
        pack.positives(np.float32([0, 0, 0]))
    with pytest.raises(MemoryError, match="Positives"):
        pack.positives(np.float32([1]), spare=2**60)


def test_a_sized_output_must_have_the_shape_that_the_spec_gives(pack):
    assert pack.misshapen(np.int64([3, 2])).shape == (3, 2)
    with pytest.raises(core.InvalidArgumentError, match="output y rank 1, but the spec says 2"):
        pack.misshapen(np.int64([3]))
    with pytest.raises(core.InvalidArgumentError, match="size 5 on axis 1, but the spec says 2"):
        pack.misshapen(np.int64([3, 5]))


def test_large_sized_outputs_own_their_memory(pack):
    inputs = [np.full(50_000, value, np.float32) for value in (1, 2, 3)]
    results = [pack.positives(x).numpy() for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert result.base.flags.owndata  # `numpy()` is a view, which cannot be made writable
        np.testing.assert_array_equal(result, x)


def test_a_body_refuses_strided_state(pack):
    state = np.ones(6, np.float32)
    with pytest.raises(ow.OpwrightError, match=r"Clear: state .* not contiguous"):
        pack.clear(state[::2])
    pack.clear(state[:3])
    assert state.tolist() == [0, 0, 0, 1, 1, 1]


def test_python_results_never_share_memory_with_an_input(pack):
    x = np.float32([1, 2])
    for _ in range(2):
        host_behaviours.append(lambda x: (x, x[::-1]))
        result = pack.host_(x)
        expected = x.tolist()
        x += 1
        assert result.a.numpy().tolist() == result.b.numpy().tolist()[::-1] == expected


@pytest.mark.parametrize(
    ("behaviour", "error", "message"),
    [
        (lambda x: x, ow.OpwrightError, "Host: .*2 outputs, but gave one ndarray"),
        (lambda x: (x, x, x), ow.OpwrightError, "2 outputs, but gave 3"),
        (lambda x: (x, None), ow.OpwrightError, "an array for b, but gave NoneType"),
        (lambda x: (x, x.astype(float)), ow.OpwrightError, "float32 for b, but gave float64"),
        (lambda x: (x[1:], x), ow.OpwrightError, r"shape \(2,\) for a, but gave \(1,\)"),
        (lambda x: x.fill(0), ValueError, "read-only"),
    ],
)
def test_a_python_body_is_held_to_its_spec_and_runs_once(pack, behaviour, error, message):
    x = np.float32([1, 2])
    host_behaviours[:] = [behaviour, lambda x: (x, x)]
    pack.host_(x)
    with pytest.raises(error, match=message):
        pack.host_(x)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("OW_ABI_VERSION + 1", "built for ABI version"),
        ("OW_ABI_VERSION", "lack missing"),
        (None, "cannot be opened"),
    ],
)
def test_an_unusable_library_is_refused(tmp_path, monkeypatch, version, message):
    folder = tmp_path / tmp_path.name
    (folder / "kernels").mkdir(parents=True)
    if version:
        (folder / "kernels/table.c").write_text(
            '#include "ow_abi.h"\n'
            "static const ow_entry *const units[] = {NULL};\n"
            '__attribute__((visibility("default")))\n'
            f"const ow_table ow_table_baseline = {{{version}, units}};\n"
        )
        build_pack(folder, ["baseline"])
    monkeypatch.syspath_prepend(tmp_path)
    body = core.CBody("missing", (), ())
    op_def = core.OpDef(core.Pack(folder.name, {}), "Old", class_name="Old", body=body)
    with pytest.raises(ow.OpwrightError, match=f"{folder.name} .*{message}"):
        calls.run_op(op_def, (), {})


def test_the_extremes_of_bools_are_any_and_all(pack):
    x = np.float32([[0, 0], [0, 1], [1, 1]])
    assert pack.survey(x).numpy().tolist() == [False, True, True]
    assert pack.survey(x, rows="all").numpy().tolist() == [False, False, True]


def test_a_string_option_is_never_cut_short(pack):
    with pytest.raises(ow.InvalidArgumentError, match=r"Survey: rows is .* null character"):
        pack.survey([[1.0]], rows="any\0more")
