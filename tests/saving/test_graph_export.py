"""Round trips of graphs, scopes and input maps, and files that must be refused."""

import json
import math

import ml_dtypes
import numpy as np
import pytest
from saving_helpers import Model, mutants, rewrite, sign

import opwright as ow

Keys = ow.Keys
FEEDS = {"x": [1, 2]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.json"


def trainer():
    """Fits w to tanh(w * x) = 0.5. All is under `net` but the placeholder."""
    model = Model("graph")
    x = model.tf.with_name("x").placeholder("float32", [None])
    with model.tf.with_sub_scope("net").with_device("/cpu:1") as tf:
        w = tf.variable(np.float32([0.1, 0.2]), name="w")
        loss = tf.with_name("loss").sum(tf.math.square(tf.math.tanh(w * x) - 0.5), 0)
        (gradient,) = ow.gradients(loss, [w])
        near = tf.colocate_with([w]).with_control_dependencies([loss])
        step = near.with_name("step").train.apply_gradient_descent(w, 0.5, gradient)
    model.env.add_to_collection(Keys.LOSSES, loss)
    model.env.add_to_collection(Keys.TRAIN_OP, step)
    model.env.add_to_collection(Keys.SAVERS, ow.Saver([w], max_to_keep=2))
    return model


def train(graph, feeds, steps=3):
    with ow.Session(graph) as session:
        (loss,), targets = graph.get_collection(Keys.LOSSES), graph.get_collection(Keys.TRAIN_OP)
        return [session.run(loss, feeds, targets).item() for _ in range(steps)]


def contents(graph):
    names = graph.collection_names
    collections = {name: graph.get_collection(Keys.from_name(name)) for name in names}
    return graph.operations, graph.initializers, collections


def outline(graph):
    return [
        (
            (node.name, node.op_def, node.device, graph.is_initializer(node), repr(node.attrs)),
            [[each.name for each in ops] for ops in (node.inputs, node.control_inputs)],
            [each.name for each in node.colocation],
            [output.shape for output in node.outputs],
        )
        for node in graph.operations
    ]


def test_a_training_graph_comes_back_the_same_and_trains(path):
    graph = trainer().env
    ow.export_graph(graph, path)
    imported, data = ow.import_graph(path), path.read_bytes()
    assert outline(imported) == outline(graph)
    assert "MulGrad" in {node.type for node in imported.operations}
    losses = train(imported, FEEDS)
    assert losses == train(graph, FEEDS)
    assert losses[2] < losses[0] / 10
    (w,) = imported.get_collection(Keys.GLOBAL_VARIABLES)
    assert w is imported.get_collection(Keys.TRAINABLE_VARIABLES)[0]
    assert w is imported.get_collection(Keys.SAVERS)[0].variables[0]
    ow.export_graph(imported, path)
    assert path.read_bytes() == data


def test_named_sizes_come_back_and_still_have_to_agree(path):
    tf = Model("graph").tf
    for name in "xy":
        tf.with_name(name).placeholder("float32", ["batch", None, 3])
    ow.export_graph(tf.scope.env, path)
    assert json.loads(path.read_text())["nodes"][0]["attrs"]["shape"] == ["batch", None, 3]
    feeds = {"x": np.ones((1, 1, 3), "float32"), "y": np.ones((2, 1, 3), "float32")}
    with pytest.raises(ow.ShapeMismatchError, match="batch"):
        ow.Session(ow.import_graph(path)).run(["x", "y"], feeds)


def test_a_formula_of_sizes_comes_back_and_other_text_is_refused(path):
    tf, n = Model("graph").tf, ow.Dim("n")
    x = tf.placeholder("float32", [n, 2 * n + 1, n // 2])
    ow.export_graph(x.env, path)
    assert ow.import_graph(path).operations[0].attrs["shape"] == (n, 2 * n + 1, n // 2)
    for text in ("", "n / 2", "f(n)", "n\0", "\ud800", "(" * 5000, "-" * 100_000 + "n"):
        rewrite(path, lambda file, text=text: file["nodes"][0]["attrs"].update(shape=[text]))
        with pytest.raises(ow.InvalidArgumentError, match="has the size"):
            ow.import_graph(path)


def test_constants_keep_their_bits(path):
    values = [
        np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-45]),
        np.uint64(2**64 - 1),
        np.array([[1.5], [-2]], ml_dtypes.bfloat16),
        np.zeros((0, 2), "int8"),
        np.array([True, False]),
        np.array([["", 'é"\n\0\ud800']], object),
        np.array("one", object),
    ]
    model = Model("graph")
    names = [model.tf.constant(value).op.name for value in values]
    ow.export_graph(model.env, path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    for found, value in zip(ow.Session(ow.import_graph(path)).run(names), values, strict=True):
        assert (found.dtype, found.shape) == (value.dtype, value.shape)
        assert (
            (found == value).all() if value.dtype == object else found.tobytes() == value.tobytes()
        )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_number_for_a_16_bit_kernel_stays_float32(dtype, path):
    model = Model("graph")
    w = model.tf.variable([1, 2], dtype=dtype)
    step = model.tf.train.apply_gradient_descent(w, 0.3, [1, 1])
    ow.export_graph(model.env, path)
    imported = ow.import_graph(path)
    assert outline(imported) == outline(model.env)
    assert ow.Session(imported).run(step.op.name).tolist() == model.session.run(step).tolist()


def test_export_scope_matches_segments_marks_outside_inputs_and_changes_nothing(path):
    model = trainer()
    model.tf.with_sub_scope("network").variable(1.0)
    before = contents(model.env)
    ow.export_graph(model.env, path, export_scope="net")
    assert contents(model.env) == before
    stored = {each["name"]: each["values"] for each in json.loads(path.read_text())["collections"]}
    assert stored["unbound_inputs"] == ["x:0"]
    assert [each["handle"] for each in stored["variables"]] == ["w"]
    with pytest.raises(ow.InvalidArgumentError, match=r"must cover the unbound inputs \['x:0'\]"):
        ow.import_graph(path)
    with pytest.raises(ow.NotFoundError, match="'ne'"):
        ow.export_graph(model.env, path, export_scope="ne")

    new = Model("graph")
    x = new.variable(np.float32([1, 2]), "x")
    ow.import_graph(path, new.env, import_scope="a/b", input_map={"x:0": x})
    assert new.env.operation("a/b/step").colocation == (new.env.operation("a/b/w"),)
    assert new.env.get_collection(Keys.UNBOUND_INPUTS) == []
    assert train(new.env, {}) == train(model.env, FEEDS)
    assert new.tf.with_sub_scope("a").scope.prefix == "a_1/"


def test_outside_variables_control_inputs_and_colocation(path):
    old, new = Model("graph"), Model("graph")
    total = old.tf.with_device("/cpu:7").variable(0.0, name="total")
    first = old.tf.with_name("first").no_op()
    inner = old.tf.with_sub_scope("in").with_control_dependencies([first]).colocate_with([total])
    inner.with_name("add").assign_add(total, 2.0)
    ow.export_graph(old.env, path, export_scope="in/")
    other = new.variable(1.0, "other")
    with pytest.raises(ow.InvalidArgumentError, match=r"\['first'\]"):
        ow.import_graph(path, new.env, input_map={"total": other})
    ow.import_graph(path, new.env, input_map={"total": other, "first": other.assign(10.0)})
    assert new.session.run("add") == 12
    assert new.env.operation("add").device == "/cpu:7"


def test_input_map_replaces_an_inside_output_and_is_checked(path):
    model, new = trainer(), Model("graph")
    ow.export_graph(model.env, path)
    x, w = new.tf.constant([1.0, 2.0]), new.tf.variable([0.0, 0.0])
    before = contents(new.env)
    for input_map, error, message in [
        ({"y": x}, ow.InvalidArgumentError, "names no output"),
        ({"x": x, "x:0": x}, ow.InvalidArgumentError, "twice"),
        ({"x": np.ones(2)}, ow.InvalidArgumentError, "expected an op"),
        ({"x": Model().tf.constant(1.0)}, ow.InvalidArgumentError, "not of <Graph"),
        ({"net/w": w}, ow.InvalidArgumentError, "is a variable"),
    ]:
        with pytest.raises(error, match=message):
            ow.import_graph(path, new.env, input_map=input_map)
        assert contents(new.env) == before
    for value, error in [([1, 2], ow.InvalidDataTypeError), ([[1.0]], ow.ShapeMismatchError)]:
        with pytest.raises(error, match="input_map"):
            ow.import_graph(path, new.env, input_map={"x": new.tf.constant(value)})
    ow.import_graph(path, new.env, input_map={"x": x})
    assert train(new.env, {}) == train(model.env, FEEDS)


def test_a_predicate_skips_collections_either_way(path):
    ow.export_graph(trainer().env, path, keys=lambda key: key != Keys.SAVERS)
    imported = ow.import_graph(path, keys=lambda key: key != Keys.LOSSES)
    assert sorted(imported.collection_names) == ["train_op", "trainable_variables", "variables"]


def test_a_graph_keeps_its_own_seed(path):
    old, new = ow.Graph(), ow.Graph()
    old.add_to_collection(Keys.RANDOM_SEEDS, 2**62)
    new.add_to_collection(Keys.RANDOM_SEEDS, 1)
    ow.export_graph(old, path)
    assert ow.import_graph(path).get_collection(Keys.RANDOM_SEEDS) == [2**62]
    assert ow.import_graph(path, new).get_collection(Keys.RANDOM_SEEDS) == [1]


def test_a_checkpoint_holds_its_graph_and_an_imported_saver_reads_it_under_any_scope(tmp_path):
    model = Model("graph")
    table = model.variable(np.zeros((3, 2)), "table", parts=2)
    saver = ow.Saver([table], keep_checkpoint_every_n_hours=math.inf, pad_global_step=True)
    model.env.add_to_collection(Keys.SAVERS, saver)
    model.session.run(saver.variables[1].assign([[4, 5]]))
    with pytest.raises(ow.NotFoundError, match="write_graph"):
        ow.import_graph(saver.save(model.session, tmp_path / "m"))
    prefix = saver.save(model.session, tmp_path / "m", write_graph=True)
    graph = ow.import_graph(prefix, import_scope="copy")
    (imported,), session = graph.get_collection(Keys.SAVERS), ow.Session(graph)
    imported.restore(session, prefix)
    assert session.run("copy/table/part_1").tolist() == [[4, 5]]
    assert imported.to_record("copy") == saver.to_record()
    assert imported.to_record("other") is None


def test_a_failed_import_adds_nothing_not_even_a_name(path):
    ow.export_graph(trainer().env, path)
    graph = ow.import_graph(path)
    before = contents(graph)
    with pytest.raises(ow.InvalidArgumentError, match="'x' already"):
        ow.import_graph(path, graph)
    unknown = {"name": "no such key", "kind": "node_list", "values": []}
    rewrite(path, lambda file: file["collections"].append(unknown))
    with pytest.raises(ow.NotFoundError, match="no such key"):
        ow.import_graph(path, graph, import_scope="again")
    assert contents(graph) == before
    assert graph.base_scope.with_sub_scope("again").prefix == "again/"
    rewrite(path, lambda file: file["collections"].pop())
    ow.import_graph(path, graph, import_scope="again")
    assert graph.get_collection(Keys.GLOBAL_VARIABLES)[1].op is graph.operation("again/net/w")
    graph.freeze()
    with pytest.raises(ow.FailedPreconditionError, match="frozen"):
        ow.import_graph(path, graph, import_scope="third")


def backward_node(file):
    return next(n for n in file["nodes"] if file["ops"][n["op"]]["type"] == "MulGrad")


def test_a_backward_kernel_that_once_read_other_tensors_still_imports(path):
    graph = trainer().env
    ow.export_graph(graph, path)

    def as_if_derived_otherwise(file):
        node = backward_node(file)
        node["inputs"]["z"] = f"{node['forward']}:0"
        del node["inputs"]["y"]

    rewrite(path, as_if_derived_otherwise)
    assert outline(ow.import_graph(path)) == outline(graph)
    rewrite(path, lambda file: backward_node(file).update(forward=None))
    with pytest.raises(ow.InvalidArgumentError, match=r"MulGrad takes \['x', 'y', 'grad_z'\]"):
        ow.import_graph(path)


def test_an_option_that_the_file_predates_takes_its_default(path):
    graph = trainer().env
    ow.export_graph(graph, path)
    rewrite(path, lambda f: [e["attrs"].pop("keep_dims", 0) for e in (*f["ops"], *f["nodes"])])
    assert outline(ow.import_graph(path)) == outline(graph)


def test_damaged_and_newer_files_are_refused(path):
    ow.export_graph(trainer().env, path)
    data = path.read_bytes()
    for k in range(0, len(data), 37):
        for damaged in (data[:k], data[:k] + bytes([data[k] ^ 1]) + data[k + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ow.OpwrightError):
                ow.import_graph(path)
    path.write_bytes(b"[" * 100_000)
    with pytest.raises(ow.InvalidArgumentError):
        ow.import_graph(path)
    path.write_bytes(data)
    rewrite(path, lambda file: file.update(version=2))
    with pytest.raises(ow.FailedPreconditionError, match="version 2"):
        ow.import_graph(path)


def test_a_mutant_with_a_right_checksum_imports_whole_or_not_at_all(path):
    model = Model("graph")
    w = model.variable(np.ones(2, "float32"))
    ow.gradients(model.tf.math.tanh(model.tf.math.add_n([w])), [w])
    model.env.add_to_collection(Keys.SAVERS, ow.Saver([w]))
    ow.export_graph(model.env, path)
    document, refusals = json.loads(path.read_text()), 0
    for _ in mutants(document, [None, -1, "w:0", ["w:0"]]):
        sign(path, document)
        graph = ow.Graph()
        try:
            ow.import_graph(path, graph)
        except ow.OpwrightError:
            refusals += 1
            assert contents(graph) == ((), (), {})
    assert refusals > 600


def test_a_count_of_outputs_that_the_node_lacks_is_refused_before_it_is_built(path):
    model = Model("graph")
    model.tf.split(0, model.tf.placeholder("float32", [None]), 2)
    ow.export_graph(model.env, path)
    rewrite(path, lambda file: file["nodes"][-1]["attrs"].update(num_split=2**40))
    with pytest.raises(ow.InvalidArgumentError, match="Split does not give"):
        ow.import_graph(path)
