"""What release 0.1 stored in another way: 16-bit slots, slots part by part, no record of data."""

import numpy as np
import pytest
from released_model import BATCHES, build
from saving_helpers import HERE, Model, restored, saved

import opwright as ow

PREFIX = HERE / "release_0_1" / "model-3"


@pytest.mark.parametrize("parts", [1, 2, 3])
@pytest.mark.parametrize("is_late", [False, True])
def test_its_slots_load_into_any_partitioning(parts, is_late, tmp_path):
    model = Model("graph")
    with model.tf as tf:
        loss_of, update = build(tf, parts)
        if is_late:
            ow.Saver().restore(model.session, PREFIX)
        update(loss_of(BATCHES[0]))
        if not is_late:
            ow.Saver().restore(model.session, PREFIX)
        prefix = ow.Saver().save(model.session, tmp_path / "m")
    expected = {
        "table/RowwiseAdaGrad/accumulator": [1, 0.5625, 0.140625, 0.140625, 0.5625, 1],
        "half/GradientDescent/momentum": [3.5, 3.5],
    }
    assert restored(prefix, **{name: np.float32(x) for name, x in expected.items()}) == expected
    index = (tmp_path / "m.index").read_text()
    assert "part_" not in index and index.count("float16") == 1


def test_pieces_that_each_have_the_whole_shape_are_averaged(tmp_path):
    pieces = {f"t/part_{k}/columns": np.float32([x, 2 * x]) for k, x in enumerate([1, 3, 8])}
    prefix = saved(tmp_path / "m", **pieces)
    assert restored(prefix, **{"t/columns": np.zeros(2, "float32")}) == {"t/columns": [4, 8]}
    with pytest.raises(ow.NotFoundError):
        restored(prefix, **{"t/columns": np.zeros(5, "float32")})


def test_its_graph_resumes_as_that_release_did(tmp_path, caplog):
    for path in PREFIX.parent.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    graph, batches = ow.import_graph(PREFIX), [{"ids": ids} for ids in BATCHES]
    with ow.training.Trainer(graph, checkpoint_dir=tmp_path) as trainer:
        assert trainer.train(batches).step == 5 and "skipping the first 3" in caplog.text
        assert trainer.session.run("half").tolist() == [-0.703125] * 2
    assert "global_epoch/data" in (tmp_path / "model-5.index").read_text()
    with ow.training.Trainer(graph) as trainer:
        assert trainer.train(batches).step == 5


def test_a_16_bit_variable_loads_its_float32_average(tmp_path):
    model, average = Model(), ow.optimizers.ExponentialMovingAverage(0.5)
    with model.tf:
        w = model.variable(np.float16([1, 3]))
        for _ in range(2):
            average.compute_for_variables()
            w.assign_add(np.float16([2, 2]))
        prefix = ow.Saver().save(None, tmp_path / "m")
        ow.Saver(average.variables_to_restore()).restore(None, prefix)
    assert w.numpy().tolist() == [2, 4]
    with pytest.raises(ow.InvalidDataTypeError):
        ow.Saver([w]).restore(None, saved(tmp_path / "m", w=np.float32([1, 3])))
