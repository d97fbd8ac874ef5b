"""Backward kernels in exported graphs: today's, and those of release 0.1, which had one an input."""

import json

import numpy as np
import pytest
from released_gradients import FEEDS, FOLDER, build, results
from saving_helpers import HERE

import opwright as ow

RELEASED = dict(np.load(FOLDER / "results.npz"))
SLOPES = [name for name in RELEASED if name.startswith("slope")]


@pytest.fixture(scope="module")
def pack():
    return ow.load(FOLDER / "ops.yaml")


def assert_released(graph, names, rtol=2e-6):
    for name, found in zip(names, results(graph, names), strict=True):
        np.testing.assert_allclose(found, RELEASED[name], rtol, 1e-6, err_msg=name, strict=True)


def test_each_released_node_gives_what_it_gave_and_can_be_exported_again(pack, tmp_path):
    graph = ow.import_graph(FOLDER / "graph.json", packs=[pack])
    assert_released(graph, RELEASED)
    for node in json.loads((FOLDER / "graph.json").read_text())["nodes"]:
        given = {each.name for each in graph.operation(node["name"]).inputs}
        assert all(name in given for name in node["inputs"].values() if isinstance(name, str))
    ow.export_graph(graph, tmp_path / "graph.json")
    again = ow.import_graph(tmp_path / "graph.json", packs=[pack])
    assert [each.name for each in again.operations] == [each.name for each in graph.operations]
    assert_released(again, RELEASED)


def test_released_kernels_need_no_forward_node(pack):
    graph, path = ow.import_graph(FOLDER / "graph.json", packs=[pack]), FOLDER / "scope.json"
    (unbound,) = (c["values"] for c in json.loads(path.read_text())["collections"])
    input_map = {name: graph.output(name) for name in unbound}
    ow.import_graph(path, graph, import_scope="copy", input_map=input_map)
    names = [name for name in RELEASED if name.startswith("gradients/")]
    copies = results(graph, [name.replace("gradients/", "copy/") for name in names])
    assert names and all(map(np.array_equal, copies, results(graph, names)))


def test_a_released_kernel_is_refused_if_its_gradient_was_rewritten(tmp_path):
    text = (FOLDER / "ops.yaml").read_text().replace("a: grad_y * b", "a: grad_y * b * 2")
    (tmp_path / "ops.yaml").write_text(text)
    with pytest.raises(ow.InvalidArgumentError, match=r"gradient for 'a'.*math is different"):
        ow.import_graph(FOLDER / "graph.json", packs=[ow.load(tmp_path / "ops.yaml")])


def test_the_same_graph_built_today_comes_back_with_the_released_gradients(pack, tmp_path):
    ow.export_graph(graph := build(pack), tmp_path / "graph.json")
    again = ow.import_graph(tmp_path / "graph.json", packs=[pack])
    assert all(map(np.array_equal, results(again, SLOPES), results(graph, SLOPES)))
    assert_released(again, SLOPES, 2**-7)  # a 16-bit term is no longer rounded before its sum


def test_nests_and_optional_inputs_come_back_with_their_gradients(tmp_path):
    nests = ow.load(HERE.parent / "autodiff" / "nest_ops.yaml")
    tf = ow.Ops.create(graph := ow.Graph())
    x = tf.dtypes.cast(tf.with_name("x").placeholder("float32", [None, 3]), "float64")
    w, gain = tf.constant(np.eye(3, 2) + 1), tf.constant(np.float64([2, 3]))
    y = nests.gained(nests.delayed(nests.gained(nests.dense(x, w).y / 9)), gain)
    names = [each.as_output().name for each in (y, *ow.gradients(y, [x, w, gain]))]
    ow.export_graph(graph, tmp_path / "graph.json")
    again = ow.import_graph(tmp_path / "graph.json", packs=[nests])
    expected, found = (ow.Session(g).run(names, {"x": FEEDS["x"]}) for g in (graph, again))
    assert all(map(np.array_equal, found, expected))
    assert [each.shape for each in found] == [(2, 2), (2, 3), (3, 2), (2,)]
