"""The graph of `release_0_1_gradients/`. Run by that release, this writes the files there."""

from pathlib import Path

import numpy as np

import opwright as ow

FOLDER = Path(__file__).with_name("release_0_1_gradients")
SHAPES = {"x": (2, 3), "column": (2, 1), "gain": (3,), "weight": (2,), "rate": ()}
FEEDS = {
    name: np.random.default_rng(seed).uniform(0.5, 2, shape).astype("float32")
    for seed, (name, shape) in enumerate(SHAPES.items())
}


def build(pack):
    """Each result is named `slope/...`. `column` is of unknown rank, and `x` has any rows."""
    tf = ow.Ops.create(graph := ow.Graph())
    known = {**SHAPES, "x": (None, 3), "column": None}
    inputs = [tf.with_name(name).placeholder("float32", known[name]) for name in SHAPES]
    x, column, gain, weight, rate = inputs
    is_kept = tf.math.greater(x, 0.7)
    scaled = pack.scaled(x, gain, weight, rate, is_kept)
    halves = [tf.dtypes.cast(each, "bfloat16") for each in (x, gain, weight)]
    ys = [
        tf.math.tanh(x * gain) / column - rate,
        tf.nn.layer_norm(x, gain, gain * 2) * x,
        tf.math.pow(weight, rate),
        scaled.y * tf.expand_dims(scaled.total, 1),
        pack.scaled(column * gain, gain, rate, rate, is_kept).total,
        tf.dtypes.cast(pack.scaled(*halves, 0.1, is_kept).y, "float32"),
        pack.written(x, gain, column),
    ]
    for y in ys:
        for slope in ow.gradients(y, inputs):
            if slope is not None:
                tf.with_sub_scope("slope").identity(slope)
    return graph


def results(graph, names):
    return [np.float32(each) for each in ow.Session(graph).run(list(names), FEEDS)]


if __name__ == "__main__":
    graph = build(ow.load(FOLDER / "ops.yaml"))
    ow.export_graph(graph, FOLDER / "graph.json")
    ow.export_graph(graph, FOLDER / "scope.json", export_scope="gradients")
    names = [x.name for x in graph.operations if "Grad" in x.type or x.name.startswith("slope")]
    np.savez_compressed(
        FOLDER / "results.npz", **dict(zip(names, results(graph, names), strict=True))
    )
