"""What a Saver covers, what it writes and what it restores."""

import itertools
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from saving_helpers import Model, restored, rewrite, saved

import opwright as ow
from opwright.runtime.state.saving import reader, shards
from opwright.runtime.state.saving.blocks import Part
from opwright.runtime.state.saving.files import Draft
from opwright.runtime.state.saving.index import Index, index_path

both_modes = pytest.mark.parametrize("mode", ["eager", "graph"])
TABLE = np.arange(120, dtype="float32").reshape(5, 4, 6)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", ml_dtypes.bfloat16, "float32", "float64"]


@both_modes
def test_every_dtype_and_shape_keeps_its_bits_and_opens_in_safetensors(mode, tmp_path):
    random, values = np.random.default_rng(0), {}
    for dtype, shape in itertools.product(map(np.dtype, DTYPES), [(), (0, 3), (3, 5)]):
        data = random.integers(0, 2 if dtype.kind == "b" else 256, 15 * dtype.itemsize, np.uint8)
        value = data.view(dtype)[: int(np.prod(shape))].reshape(shape)
        values[f"{dtype.name}/size{value.size}"] = value
    old, new = Model(mode), Model(mode)
    sources = [old.variable(value, name) for name, value in values.items()]
    targets = [new.variable(np.zeros_like(value), name) for name, value in values.items()]
    ow.Saver(targets).restore(new.session, ow.Saver(sources).save(old.session, tmp_path / "m"))
    (data_file,) = tmp_path.glob("*.safetensors")
    loaded = safetensors.numpy.load_file(data_file)
    for target, (name, value) in zip(targets, values.items(), strict=True):
        for found in (new.value(target), loaded[name]):
            assert (found.dtype, found.shape) == (value.dtype, value.shape)
            assert found.tobytes() == value.tobytes()
    assert data_file.stat().st_mode == (tmp_path / "m.index").stat().st_mode


@pytest.mark.parametrize("chunk", [8, 100, 1 << 20])
@pytest.mark.parametrize("shape", [(5, 4, 6), (10, 3, 4)])
def test_any_partitioning_loads_into_any_other(shape, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk)
    layouts = [(None, 0), (1, 0), (3, 0), (5, 0), (3, 1), (2, 2), (4, 2)]
    for layout in layouts:
        prefix = ow.Saver([Model().variable(TABLE, "w", *layout)]).save(None, tmp_path / "m")
        for other in layouts:
            model = Model()
            target = model.variable(np.zeros(shape, "float32"), "w", *other)
            ow.Saver([target], reshape=shape != TABLE.shape).restore(None, prefix)
            assert np.array_equal(model.value(target), TABLE.reshape(shape)), (layout, other)


def test_a_scalar_reshapes_both_ways(tmp_path):
    for old, new in [((), (1, 1)), ((1, 1), ())]:
        target = Model().variable(np.zeros(new))
        ow.Saver([target], reshape=True).restore(None, saved(tmp_path / "m", w=np.full(old, 7.0)))
        assert target.numpy().item() == 7


@pytest.mark.parametrize("view", [np.s_[::2], np.s_[..., ::-2], np.s_[:, 1:3]])
def test_strided_memory_is_saved_and_restored_in_place(view, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "CHUNK_BYTES", 28)
    source = Model().tf.variable(TABLE.copy()[view], name="w", copy=False)
    prefix = ow.Saver([source]).save(None, tmp_path / "m")
    memory, expected = np.zeros_like(TABLE), np.zeros_like(TABLE)
    expected[view] = TABLE[view]
    ow.Saver([Model().tf.variable(memory[view], name="w", copy=False)]).restore(None, prefix)
    assert np.array_equal(memory, expected)


def test_sharded_writes_a_file_for_each_device(tmp_path):
    model = Model("graph")
    devices = ["/cpu:0", "/cpu:1", "/cpu:0"]
    variables = [
        model.tf.with_device(device).variable(np.float32(k), name=f"v{k}")
        for k, device in enumerate(devices)
    ]
    prefix = ow.Saver(variables, sharded=True).save(model.session, tmp_path / "m")
    files = sorted(tmp_path.glob("*.safetensors"))
    assert [sorted(safetensors.numpy.load_file(file)) for file in files] == [["v0", "v2"], ["v1"]]
    assert restored(prefix, v1=np.float32(0), v2=np.float32(0)) == {"v1": 1, "v2": 2}


def test_shards_write_and_read_their_own_parts_with_no_saver(tmp_path):
    draft = Draft(tmp_path / "m")
    blocks = {k: TABLE[k : k + 2] for k in (0, 2, 4)}
    parts = [{Part("w", TABLE.shape, (k, 0, 0), rows.shape): rows} for k, rows in blocks.items()]
    written = [shards.write_shard(draft, k, part) for k, part in enumerate(parts)]
    index = Index(0.0, None, [s.file for s in written], [s.slices[0] for s in written])
    draft.write(index_path(draft.prefix), index.encode())
    assert restored(draft.prefix, w=TABLE) == {"w": TABLE.tolist()}

    draft.shard_path(2).unlink()
    mine = np.zeros_like(TABLE[:3])
    with reader.Reader(draft.prefix) as opened:
        opened.copy(opened.plan({Part("w", TABLE.shape, (0, 0, 0), mine.shape): mine}))
    assert np.array_equal(mine, TABLE[:3])


@both_modes
def test_the_default_is_the_global_variables(mode, tmp_path):
    model = Model(mode)
    with model.tf:
        with pytest.raises(ow.InvalidArgumentError, match="allow_empty"):
            ow.Saver()
        empty = ow.Saver(allow_empty=True)
        early, _local = model.variable(1.0, "early"), ow.local_variable("local", shape=[])
        saver = ow.Saver()
        late = model.variable(2.0, "late")
    assert saver.variables == (early, late)
    assert model.env.get_collection(ow.Keys.SAVERS) == []
    empty.restore(model.session, empty.save(model.session, tmp_path / "m"))


def test_a_mapping_renames_whole_and_partitioned_variables(tmp_path):
    model = Model()
    table, bias = model.variable(TABLE, "table", 2), model.variable(np.ones(2), "bias")
    for parts in (table, list(table)):
        prefix = ow.Saver({"t": parts, "b": bias}).save(None, tmp_path / "m")
        assert restored(prefix, t=TABLE, b=np.ones(2)) == {"t": TABLE.tolist(), "b": [1, 1]}
    prefix = ow.Saver({part.name: part for part in table}).save(None, tmp_path / "m")
    assert restored(prefix, table=TABLE) == {"table": TABLE.tolist()}


def test_bad_arguments_are_refused_and_write_nothing(tmp_path):
    model, graph = Model(), Model("graph")
    w, v, node = model.variable(1.0), model.variable(2.0, "v"), graph.variable(1.0)
    saver, path = ow.Saver([w]), tmp_path / "m"
    for message, call in {
        "listed twice": lambda: ow.Saver({"a": w, "b": w}),
        "not distinct parts": lambda: ow.Saver({"a": [w, v]}),
        "expected a Variable": lambda: ow.Saver([w + 1.0]),
        "not of <EagerSession": lambda: ow.Saver([w, node]),
        "must match": lambda: ow.Saver({"__metadata__": w}),
        "max_to_keep": lambda: ow.Saver([w], max_to_keep=-1),
        "n_hours": lambda: ow.Saver([w], keep_checkpoint_every_n_hours=float("nan")),
        "does not exist": lambda: saver.save(None, tmp_path / "no" / "m"),
        "end in a file name": lambda: saver.save(None, f"{tmp_path}/"),
        "state file": lambda: saver.save(None, tmp_path / "checkpoint"),
        "global_step.*1.5": lambda: saver.save(None, path, 1.5),
        "global_step.*-1": lambda: saver.save(None, path, -1),
        "no graph": lambda: saver.save(None, path, write_graph=True),
        "must be None or": lambda: saver.save(graph.session, path),
        "must be a Session": lambda: ow.Saver([node]).save(None, path),
        "must be a path, but is None": lambda: saver.restore(None, None),
    }.items():
        with pytest.raises(ow.InvalidArgumentError, match=message):
            call()
    assert not os.listdir(tmp_path)


@both_modes
def test_the_step_may_be_a_variable_and_may_be_padded(mode, tmp_path):
    model = Model(mode)
    step = model.variable(np.int64(42))
    assert ow.Saver([step]).save(model.session, tmp_path / "m", step) == f"{tmp_path}/m-42"
    padded = ow.Saver([step], pad_global_step=True)
    assert padded.save(model.session, tmp_path / "m", 0) == f"{tmp_path}/m-00000000"


@both_modes
@pytest.mark.parametrize(
    ("name", "value", "reshape", "error"),
    [
        ("other", np.zeros(6), False, ow.NotFoundError),
        ("b", np.zeros(6, "float32"), False, ow.InvalidDataTypeError),
        ("b", np.zeros((2, 3)), False, ow.ShapeMismatchError),
        ("b", np.zeros(5), True, ow.ShapeMismatchError),
    ],
)
def test_a_mismatch_assigns_nothing(mode, name, value, reshape, error, tmp_path):
    prefix = saved(tmp_path / "m", a=np.ones(2), b=np.ones(6))
    model = Model(mode)
    first, second = model.variable(np.zeros(2), "a"), model.variable(value, name)
    assert not model.value(first).any()
    with pytest.raises(error, match=f"'{name}'"):
        ow.Saver([first, second], reshape=reshape).restore(model.session, prefix)
    assert not model.value(first).any()


def test_a_gap_matters_only_to_the_blocks_that_it_touches(tmp_path):
    prefix = ow.Saver([Model().variable(TABLE, "w", 3)]).save(None, tmp_path / "m")
    rewrite(f"{prefix}.index", lambda index: index["slices"].pop(1))
    with pytest.raises(ow.NotFoundError, match="gap"):
        restored(prefix, w=TABLE)
    *_, last = Model().variable(np.zeros_like(TABLE), "w", 5)
    ow.Saver([last]).restore(None, prefix)
    assert np.array_equal(last.numpy(), TABLE[4:])


def test_restore_finishes_the_initializers_of_restored_variables_alone(tmp_path):
    prefix = saved(tmp_path / "m", w=np.float32(5))
    model = Model("graph")
    init = model.tf.with_init_scope()
    w = model.variable(init.math.exp(init.placeholder("float32", [])), "w")  # never fed
    derived, other = model.variable(init.math.add(w, 1.0), "derived"), model.variable(3.0, "other")
    ow.Saver([w]).restore(model.session, Path(prefix))
    assert model.session.run([w, derived, other]) == [5, 6, 3]


def test_without_auto_init_nothing_else_is_initialised(tmp_path):
    model = Model("graph", auto_init=False)
    w, other = model.variable(1.0), model.variable(2.0, "other")
    ow.Saver([w]).restore(model.session, saved(tmp_path / "m", w=np.float32(5)))
    assert model.session.run([w, other.is_initialized]) == [5, False]
    with pytest.raises(ow.FailedPreconditionError, match="'other' is not initialised"):
        ow.Saver([w, other]).save(model.session, tmp_path / "m")
    model.session.initialize()
    assert model.session.run([w, other]) == [5, 2]


def test_a_session_that_has_run_sees_what_is_restored(tmp_path):
    model = Model("graph")
    w = model.variable(1.0)
    doubled = w * 2.0
    assert model.session.run(doubled) == 2
    ow.Saver([w]).restore(model.session, saved(tmp_path / "m", w=np.float32(5)))
    assert model.session.run(doubled) == 10


def test_a_restore_makes_recorded_reads_stale(tmp_path):
    model = Model()
    w = model.variable(1.0)
    with model.env.record():
        loss = w * w
    ow.Saver([w]).restore(None, saved(tmp_path / "m", w=np.float32(5)))
    with pytest.raises(ow.FailedPreconditionError):
        ow.gradients(loss, [w])


def test_a_traced_function_cannot_save(tmp_path):
    with ow.Ops.create(ow.EagerSession()) as tf:
        w = tf.variable(np.float32(1), name="w")
        saver = ow.Saver()

        @ow.function
        def step():
            w.assign_add(1.0)
            saver.save(None, tmp_path / "model")

        with pytest.raises(ow.FailedPreconditionError, match="cannot read the variable 'w'"):
            step()
    assert not os.listdir(tmp_path)


def test_a_traced_function_cannot_restore(tmp_path):
    with ow.Ops.create(ow.EagerSession()) as tf:
        w = tf.variable(np.float32(1), name="w")
        prefix = saved(tmp_path / "m", w=np.float32(5))
        with pytest.raises(ow.FailedPreconditionError, match="variable 'w'"):
            ow.function(lambda: ow.Saver([w]).restore(None, prefix))()
        assert float(w) == 1


@pytest.mark.parametrize("chunk", [64, 1024], ids=["longer_rows", "shorter_rows"])
def test_column_parts_share_one_read_of_their_tensor(chunk, tmp_path, monkeypatch):
    values = np.arange(11 * 3 * 8, dtype="float32").reshape(11, 3, 8)
    split = ow.partitioners.fixed_size_partitioner(4, axis=2)
    with ow.Ops.create(ow.EagerSession()) as tf:
        prefix = ow.Saver({"t": tf.variable(values)}).save(None, tmp_path / "m")
        table = ow.get_partitioned_variable("t", shape=values.shape, partitioner=split)
    sizes, read = [], reader._read_into
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk)
    monkeypatch.setattr(reader, "_read_into", lambda *a: (sizes.append(a[2].nbytes), read(*a)))
    ow.Saver([table]).restore(None, prefix)
    assert np.array_equal(np.asarray(table), values)
    assert sum(sizes) == values.nbytes
