"""Files of format 1, which every release must open. Never write them again: add a new folder."""

import ml_dtypes
import numpy as np
from saving_helpers import HERE, restored

import opwright as ow

FOLDER = HERE / "format_1"
VALUES = {"w": [0.5, 1], "half": [1.5, -2], "table": [[0, 1], [2, 3], [4, 5]], "global_step": 1}
DTYPES = {"w": "float32", "half": ml_dtypes.bfloat16, "table": "int32", "global_step": "int64"}


def test_the_checkpoint():
    prefix = ow.latest_checkpoint(FOLDER)
    assert prefix == str(FOLDER / "model-1")
    likes = {name: np.array(VALUES[name], dtype) for name, dtype in DTYPES.items()}
    assert restored(prefix, **likes) == VALUES


def test_the_graph_restores_and_trains():
    graph = ow.import_graph(FOLDER / "model-1")
    (saver,), (loss,), (train,), (step,), (resource,) = (
        graph.get_collection(ow.Keys.from_name(name))
        for name in ("savers", "losses", "train_op", "global_step", "resources")
    )
    (w,) = graph.get_collection(ow.Keys.TRAINABLE_VARIABLES)
    part = graph.get_collection(ow.Keys.GLOBAL_VARIABLES)[3]
    assert (part.op.device, str(part.partition_info)) == ("/cpu:1", "3 2 2,1:0,2")
    assert graph.get_collection(ow.Keys.RANDOM_SEEDS) == [2**40]

    session = ow.Session(graph)
    assert session.run(w).tolist() == [1, 2]
    assert session.run("labels").tolist() == ["a", "é"]
    assert session.run(resource.is_initialized)
    saver.restore(session, FOLDER / "model-1")
    assert session.run(loss, {"x": [1, 3]}, train) == 9.25
    assert session.run(w).tolist() == [0.25, -3.5]
    assert session.run(step) == 2
