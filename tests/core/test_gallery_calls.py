"""Each op of the gallery gives the same bits, however it is called."""

import io
import pickle

import numpy as np
import pytest
from gallery_calls import GALLERY, UPDATES, calls

import opwright as ow

PURE = [name for name in calls(1) if name not in UPDATES]


@pytest.fixture(scope="module")
def gallery():
    return ow.load(GALLERY)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def eager(gallery, name, n):
    inputs, attrs = calls(n)[name]
    return inputs, getattr(gallery, name)(*inputs, **attrs).op.outputs


def in_graph(gallery, name, shape_of):
    tf = ow.Ops.create(graph := ow.Graph())
    inputs, attrs = calls(3)[name]
    feeds = [tf.placeholder(x.dtype, shape_of(x)) for x in inputs]
    return graph, feeds, list(getattr(gallery, name)(*feeds, **attrs).op.outputs)


@pytest.mark.parametrize("name", PURE)
def test_a_graph_knows_the_shapes_that_follow_from_its_inputs(gallery, name):
    _, expected = eager(gallery, name, 3)
    *_, known = in_graph(gallery, name, lambda x: x.shape)
    *_, unknown = in_graph(gallery, name, lambda x: [None] * x.ndim)
    assert [(y.dtype, y.shape) for y in known] == [(y.dtype, y.shape) for y in expected]
    assert [len(y.shape) for y in unknown] == [len(y.shape) for y in expected]


@pytest.mark.parametrize("name", PURE)
def test_one_plan_takes_changing_sizes_without_python(gallery, name):
    graph, feeds, outputs = in_graph(gallery, name, lambda x: None)
    session = ow.Session(graph)
    for n in (2, 3, 4, 5, 6, 7, 1, 9):
        inputs, expected = eager(gallery, name, n)
        given = dict(zip(feeds, inputs, strict=True))
        assert_same(session.run(outputs, given), expected)
    session.explain(outputs, given, file=(text := io.StringIO()))
    assert "steps: 1 (0 fused, 0 in Python)" in text.getvalue()


@pytest.mark.parametrize("name", PURE)
def test_traced_exported_and_pickled(gallery, name, tmp_path):
    function, (_, attrs) = getattr(gallery, name), calls(1)[name]
    traced = ow.function(lambda *inputs: function(*inputs, **attrs).op.outputs)
    for n in (2, 3, 4, 5, 6, 2):
        inputs, expected = eager(gallery, name, n)
        assert_same(traced(*inputs), expected)

    graph, feeds, outputs = in_graph(gallery, name, lambda x: None)
    ow.export_graph(graph, tmp_path / "graph.json")
    session = ow.Session(ow.import_graph(tmp_path / "graph.json", packs=[gallery]))
    given = {feed.op.name: x for feed, x in zip(feeds, inputs, strict=True)}
    assert_same(session.run([y.name for y in outputs], given), expected)

    copy, result = pickle.loads(pickle.dumps((function, function(*inputs, **attrs))))
    assert_same(copy(*inputs, **attrs).op.outputs, expected)
    assert_same(result.op.outputs, expected)


@pytest.mark.parametrize(("name", "count"), UPDATES.items())
def test_updates_in_a_graph_and_a_trace(gallery, name, count):
    update, (inputs, _) = getattr(gallery, name), calls(4)[name]
    first, rest = inputs[:count], inputs[count:]
    expected = [x.copy() for x in first]
    for _ in range(2):
        update(*expected, *rest)
    assert not any(map(np.array_equal, first, expected))

    tf = ow.Ops.create(graph := ow.Graph())
    state, feeds = list(map(tf.variable, first)), [tf.placeholder("float32") for _ in rest]
    step = ow.Session(graph).make_callable(state, feeds, [update(*state, *feeds)])
    step(*rest)
    assert_same(step(*rest), expected)

    state = list(map(ow.Ops.create(ow.EagerSession()).variable, first))
    step = ow.function(lambda *given: update(*state, *given))
    for _ in range(2):
        step(*rest)
    assert_same(state, expected)


def test_hyper_parameters_keep_float32_beside_16_bit_state(gallery):
    var, m = np.ones(4, "float16"), np.zeros(4, "float32")
    gallery.apply_trust_ratio(var, m, np.full(4, 3, "float16"), 0.25, np.float32(0.9))
    gallery.apply_trust_ratio(var, m, np.zeros(4, "float16"), 0.0, 0.9999)
    assert var.tolist() == [0.75] * 4
    np.testing.assert_allclose(m, 0.9999, rtol=1e-6)


def test_a_position_out_of_range_names_the_node_of_a_plan(gallery):
    tf = ow.Ops.create(graph := ow.Graph())
    labels = tf.placeholder("int64", [None])
    loss = gallery.cross_entropy(np.zeros((2, 4), "float32"), labels)
    session = ow.Session(graph)
    with pytest.raises(ow.InvalidArgumentError, match=r"\b7\b.*at node 'CrossEntropy'"):
        session.run(loss, {labels: [0, 7]})
    np.testing.assert_allclose(session.run(loss, {labels: [0, 3]}), np.log(4), rtol=1e-6)
