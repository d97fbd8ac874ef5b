import json
import weakref
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import opwright as ow
from opwright import Keys, collections

STANDARD = {
    "Variable": "GLOBAL_VARIABLES LOCAL_VARIABLES TRAINABLE_VARIABLES MODEL_VARIABLES"
    " MOVING_AVERAGE_VARIABLES WEIGHTS BIASES GLOBAL_STEP GLOBAL_EPOCH EVAL_STEP"
    " STREAMING_MODEL_PORTS",
    "Output": "LOSSES REGULARIZATION_LOSSES SUMMARIES ASSET_FILEPATHS READY_OP"
    " READY_FOR_LOCAL_INIT_OP SUMMARY_OP",
    "Op": "INIT_OP LOCAL_INIT_OP TABLE_INITIALIZERS TRAIN_OP UPDATE_OPS ACTIVATIONS",
    "Resource": "SHARED_RESOURCES LOCAL_RESOURCES",
    "Saver": "SAVERS",
    "Int": "RANDOM_SEEDS",
    "String": "UNBOUND_INPUTS",
}
IRREGULAR = {
    "GLOBAL_VARIABLES": "variables",
    "TABLE_INITIALIZERS": "table_initializer",
    "SHARED_RESOURCES": "resources",
}
ONE_OF_EACH = [getattr(Keys, names.split()[0]) for names in STANDARD.values()]


def test_the_29_keys_have_their_kinds_and_names():
    expected = {name: kind for kind, names in STANDARD.items() for name in names.split()}
    assert {name for name in dir(Keys) if name.isupper()} == set(expected)
    assert len(expected) == 29
    for name, kind in expected.items():
        key = getattr(Keys, name)
        assert type(key) is getattr(Keys, f"{kind}CollectionKey")
        assert Keys.from_name(IRREGULAR.get(name, name.lower())) is key


def test_a_name_belongs_to_one_kind():
    with pytest.raises(ow.NotFoundError, match="my_labels"):
        Keys.from_name("my_labels")
    key = Keys.StringCollectionKey("my_labels")
    Keys.register(Keys.StringCollectionKey("my_labels"))
    assert Keys.from_name("my_labels") is key
    with pytest.raises(ow.InvalidArgumentError, match=r"IntCollectionKey.*StringCollectionKey"):
        Keys.IntCollectionKey("my_labels")
    with pytest.raises(FrozenInstanceError):
        key.name = "other"
    with pytest.raises(TypeError):
        Keys.register("my_labels")


def test_a_collection_is_ordered_distinct_and_copied(env):
    assert env.get_collection(Keys.UNBOUND_INPUTS) == []
    for name in "cabac":
        env.add_to_collection(Keys.UNBOUND_INPUTS, name)
    env.get_collection(Keys.UNBOUND_INPUTS).clear()
    assert env.get_collection(Keys.UNBOUND_INPUTS) == ["c", "a", "b"]
    assert env.collection_names == ["unbound_inputs"]
    env.clear_collection(Keys.UNBOUND_INPUTS)
    assert env.get_collection(Keys.UNBOUND_INPUTS) == env.collection_names == []


def test_wrappers_are_unwrapped(env, tf):
    one = tf.constant(1.0)
    for given in (one, one.as_output()):
        env.add_to_collection(Keys.LOSSES, given)
        env.add_to_collection(Keys.ACTIVATIONS, given)
    assert env.get_collection(Keys.LOSSES) == [one.as_output()]
    assert env.get_collection(Keys.ACTIVATIONS) == [one.op]


@pytest.mark.parametrize("key", ONE_OF_EACH, ids=STANDARD)
def test_a_value_of_another_kind_is_refused(env, key):
    with pytest.raises(TypeError, match=key.name):
        env.add_to_collection(key, 1.5)
    with pytest.raises(TypeError, match="collection key"):
        env.get_collection(key.name)


def test_a_value_of_another_environment_is_refused(env):
    w = ow.Ops.create(ow.Graph()).variable(1.0)
    resource = collections.Resource(w, w.initializer, w.is_initialized)
    pairs = [
        (Keys.WEIGHTS, w),
        (Keys.LOSSES, w),
        (Keys.UPDATE_OPS, w),
        (Keys.SAVERS, ow.Saver([w])),
    ]
    for key, item in [*pairs, (Keys.LOCAL_RESOURCES, resource)]:
        with pytest.raises(ow.InvalidArgumentError, match="not of"):
            env.add_to_collection(key, item)
    assert env.collection_names == []


def test_a_frozen_graph_refuses_writes(graph):
    graph.freeze()
    with pytest.raises(ow.FailedPreconditionError, match="frozen"):
        graph.add_to_collection(Keys.RANDOM_SEEDS, 1)
    with pytest.raises(ow.FailedPreconditionError, match="frozen"):
        graph.clear_collection(Keys.RANDOM_SEEDS)


def test_plain_variables_join_the_collections(tf):
    w, fixed = tf.variable(1.0), tf.variable(1.0, trainable=False)
    assert collections.global_variables() == [w, fixed]
    assert collections.trainable_variables() == [w]
    assert (w.trainable, fixed.trainable, w.partition_info) == (True, False, None)


def test_an_eager_variable_goes_when_dropped_unless_it_was_added(eager):
    tf = ow.Ops.create(eager)
    dropped = weakref.ref(tf.variable(1.0))
    eager.add_to_collection(Keys.GLOBAL_VARIABLES, tf.variable(2.0, name="kept"))
    assert dropped() is None
    assert [each.name for each in collections.global_variables()] == ["kept"]


def test_a_counter_is_made_once_and_outside_any_scope(env, value):
    with ow.variable_scope("model", reuse=ow.Reuse.REUSE_EXISTING_ONLY):
        step = ow.get_or_create_counter(Keys.GLOBAL_STEP)
        batches = ow.get_or_create_counter(Keys.EVAL_STEP, local=True)
    assert ow.get_or_create_counter(Keys.GLOBAL_STEP) is step
    assert (step.name, step.dtype, value(step).tolist()) == ("global_step", np.int64, 0)
    assert collections.global_variables() == env.get_collection(Keys.GLOBAL_STEP) == [step]
    assert collections.local_variables() == [batches]
    assert collections.trainable_variables() == []


@pytest.mark.parametrize("values", [[0, 0], [0.0], [[0]]], ids=["several", "float", "vector"])
def test_a_bad_counter_is_refused(env, tf, values):
    for each in values:
        env.add_to_collection(Keys.GLOBAL_EPOCH, tf.variable(each))
    with pytest.raises(ow.FailedPreconditionError, match="global_epoch"):
        ow.get_or_create_counter(Keys.GLOBAL_EPOCH)


def test_each_initializer_covers_its_collection(graph):
    model = ow.get_variable("model", shape=[1], collections=[Keys.MODEL_VARIABLES])
    others = [ow.get_variable("other", shape=[1]), ow.local_variable("local", shape=[1])]
    checks = [each.is_initialized for each in (model, *others)]
    assert collections.model_variables() == [model]
    for initializer, expected in [
        (collections.model_variables_initializer(), [True, False, False]),
        (collections.global_variables_initializer(), [True, True, False]),
        (collections.local_variables_initializer(), [False, False, True]),
    ]:
        session = ow.Session(graph, auto_init=False)
        session.run(initializer)
        assert session.run(checks) == expected


def test_a_new_initializer_resets_nothing_until_it_is_run(graph):
    w, session = ow.Ops.create(graph).variable(1.0), ow.Session(graph)
    session.run(w.assign(5.0))
    reset = collections.global_variables_initializer()
    assert session.run(w) == 5
    assert session.run(w, targets=reset) == 1


def test_resources_are_shared_or_local(env, tf):
    w = tf.variable(1.0)
    ops = (w, w.initializer, w.is_initialized)
    shared = collections.register_resource(*ops)
    collections.register_resource(*ops)
    assert env.get_collection(Keys.SHARED_RESOURCES) == [shared]
    assert env.get_collection(Keys.LOCAL_RESOURCES) == []
    collections.register_resource(*ops, shared=False)
    assert env.get_collection(Keys.LOCAL_RESOURCES) == [shared]


def test_total_loss_sums_both_keys_and_its_arguments(env, tf, value):
    with pytest.raises(ow.InvalidArgumentError, match="no losses"):
        ow.total_loss()
    loss = tf.constant([1.0, 2.0])
    env.add_to_collection(Keys.LOSSES, loss)
    ow.get_variable("w", initializer=ow.initializers.Constant(4), regularizer=ow.regularizers.L2(1))
    assert value(ow.total_loss()) == 19
    total = value(ow.total_loss(loss, tf.constant(100.0, "float64")))
    assert (total, total.dtype) == (119, np.float64)


def _model(name):
    """The same nodes, under any scope."""
    with ow.variable_scope(name, caching_device="/cpu:1"):
        split = ow.partitioners.fixed_size_partitioner(2)
        _, part = ow.get_partitioned_variable("t", shape=[5, 2], partitioner=split, trainable=False)
        return part, part.is_initialized


def _through_json(key, values, graph):
    data = json.loads(json.dumps(key.create_collection_def(values, "a")))
    return key.parse_collection_def(data, graph, "b")


def test_names_move_from_the_export_scope_to_the_import_scope(graph):
    (inside, check), (outside, other), (copy, copied) = map(_model, ("a", "ab", "b"))
    resources = [
        collections.Resource(w, w.initializer, is_set)
        for w, is_set in [(inside, check), (outside, other), (copy, copied)]
    ]
    for key, values, expected in [
        (Keys.UPDATE_OPS, [check.op, other.op], [copied.op]),
        (Keys.LOSSES, [check.as_output(), other.as_output()], [copied.as_output()]),
        (Keys.WEIGHTS, [inside, outside], [copy]),
        (Keys.SHARED_RESOURCES, resources[:2], resources[2:]),
        (Keys.UNBOUND_INPUTS, ["a/x", "é"], ["a/x", "é"]),
        (Keys.RANDOM_SEEDS, [-(2**63)], [-(2**63)]),
    ]:
        assert _through_json(key, values, graph) == graph.get_collection(key) == expected


def test_a_variable_under_several_keys_is_imported_as_one_object(graph, tmp_path):
    part, _ = _model("a")
    graph.add_to_collection(Keys.WEIGHTS, part)
    graph.add_to_collection(Keys.SAVERS, ow.Saver())
    ow.export_graph(graph, tmp_path / "graph.json", export_scope="a")
    target = ow.Graph()
    ow.import_graph(tmp_path / "graph.json", target, import_scope="b")
    (copy,) = target.get_collection(Keys.WEIGHTS)
    assert copy is collections.global_variables(target)[1]
    assert (copy.name, copy.trainable, copy.value.op.device) == ("b/t/part_1", False, "/cpu:1")
    assert (copy.partition_info.full_name, str(copy.partition_info)) == ("b/t", "5 2 3,2:0,2")
    assert copy.initializer.op.name == "b/t/part_1/Assign"
    assert target.get_collection(Keys.SAVERS)[0].env is target


@pytest.mark.parametrize("key", ONE_OF_EACH, ids=STANDARD)
def test_data_of_another_form_is_refused(graph, key):
    kind = key.create_collection_def([])["kind"]
    for data in ({"kind": "float_list", "values": []}, {"kind": kind, "values": [1.5]}, {}, []):
        with pytest.raises(ow.InvalidArgumentError, match=kind):
            key.parse_collection_def(data, graph)


def test_a_damaged_record_is_refused(graph):
    part, check = _model("a")
    (record,) = Keys.WEIGHTS.create_collection_def([part])["values"]
    for change in ({"handle": None}, {"handle": check.op.name}):
        data = {"kind": "bytes_list", "values": [record, record | change]}
        with pytest.raises(ow.InvalidArgumentError):
            Keys.WEIGHTS.parse_collection_def(data, graph)
    assert graph.get_collection(Keys.WEIGHTS) == []
    with pytest.raises(ow.InvalidArgumentError, match="three"):
        Keys.LOCAL_RESOURCES.parse_collection_def({"kind": "node_list", "values": ["x"]}, graph)
