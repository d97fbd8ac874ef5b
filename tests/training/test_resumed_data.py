"""Which batches a resumed Trainer takes, what its steps run, and what its means are."""

import threading
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import opwright as ow


@pytest.fixture(params=["a new Trainer each time", "one Trainer"])
def train(request, tmp_path):
    """Trains on batches, and gives those that it took."""
    taken, trainers = [], []

    def call(batches, **rules):
        if not trainers or request.param != "one Trainer":
            with ow.Ops.create(ow.EagerSession()):
                counter = ow.training.global_step()

                def step(batch):
                    if isinstance(batch, str) and batch == "!":
                        raise ValueError(batch)
                    taken.append(batch)
                    return counter.assign_add(1)

                trainers.append(ow.training.Trainer(step, checkpoint_dir=tmp_path))
        taken.clear()
        trainers[-1].train(batches, **rules)
        return "".join(taken) if all(isinstance(each, str) for each in taken) else len(taken)

    return call


FORMS = {"list": list, "function": lambda text: lambda epoch: iter(text), "iterator": iter}
any_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@any_form
@pytest.mark.parametrize(
    ("data", "expected"), [("abcde", "de"), ("abcxyz", "xyz"), ("vwxyz", "vwxyz"), ("z", "z")]
)
def test_only_the_batches_that_are_done_are_skipped(train, form, data, expected):
    assert train(form("abcde"), max_steps=3) == "abc"
    assert train(form(data)) == expected


@pytest.mark.parametrize("data", ["axcde", "ab"])
def test_data_that_changed_further_in_starts_over_or_is_refused(train, data):
    train(list("abcde"), max_steps=3)
    with pytest.raises(ow.InvalidArgumentError, match="iterator cannot be read again"):
        train(iter(data))
    assert train(list(data)) == data


def test_a_stream_goes_on_where_it_was_left(train):
    stream = iter("abcdefg")
    assert [train(stream, max_steps=total) for total in (2, 4, 7)] == ["ab", "cd", "efg"]


@any_form
def test_one_epoch_is_one_pass_over_what_is_new(train, form):
    days = ["abc", "abc", "xyz", "xyz", "xyzw", "xyzw", "q"]
    assert [train(form(day), epochs=1) for day in days] == ["abc", "", "xyz", "", "w", "", "q"]
    assert train(form("rst"), epochs=1, max_steps=9) == "r"
    assert train(form("rst"), epochs=1) == "st"


@any_form
@pytest.mark.parametrize("rule", [{"epochs": 2}, {"max_steps": 4}, {"max_steps": 5}], ids=str)
def test_new_data_with_a_total_that_is_reached_is_not_silent(train, form, rule):
    train(list("ab"), **rule)
    assert train(form("ab"), **rule) == ""
    with pytest.warns(UserWarning, match="is a total over all runs") as warned:
        assert train(form("xy"), **rule) == ""
    assert warned[0].filename == __file__
    assert train(form("xy")) == "xy"


def test_nor_is_data_that_has_grown(train):
    train(list("ab"), epochs=2)
    with pytest.warns(UserWarning, match="is a total over all runs"):
        train(list("abc"), epochs=2)


def test_values_that_change_places_make_a_batch_new(train):
    one, two = np.int64([1]), np.int64([2])
    for batch in (
        {"a": one, "b": two},
        {"a": two, "b": one},
        {"a": np.int64([2, 1]), "b": one[:0]},
    ):
        assert train([batch], epochs=1) == 1


@pytest.mark.parametrize("position", [0, 5000, -1])
def test_one_element_makes_a_large_batch_new(train, position):
    batch = np.ones(20_001, "float32")
    train([batch], epochs=1)
    assert not train([np.ones(40_002, "float32")[::2]], epochs=1)
    batch[position] = 2
    assert train([batch], epochs=1) == 1


def test_that_warning_costs_an_iterator_no_batch():
    with ow.Ops.create(ow.EagerSession()):
        counter = ow.training.global_step()
        trainer = ow.training.Trainer(counter.assign_add)
    trainer.train([1], max_steps=1)
    stream = iter([10, 100])
    with pytest.warns(UserWarning, match="nothing was trained"):
        trainer.train(stream, max_steps=1)
    assert trainer.train(stream).step == 111


def test_a_batch_that_failed_is_not_done(train):
    train(iter("ab!d"), max_steps=2)
    with pytest.raises(ValueError, match="!"):
        train(iter("ab!d"))
    assert train(iter("abcd")) == "cd"


@dataclass
class Example:
    features: object


@pytest.mark.parametrize(
    "make",
    [
        lambda k: {"x": np.full((2, 3), k, "float32").T, "y": [1.0]},
        lambda k: (np.array([f"word{k}", "b"], object), None),
        lambda k: [np.array(["a", str(k)]), np.bool_(True)],
        lambda k: Example(ow.ops.identity(np.float32([k]))),
        lambda k: (np.array([k], ml_dtypes.bfloat16), np.array([k], "datetime64[D]")),
        lambda k: np.array([f"a string too long to be stored inline {k}"], "T"),
        lambda k: slice(k, k + 1),
    ],
)
def test_batches_of_any_kind_are_known_by_their_contents(train, make):
    train(map(make, [0, 1, 2]), max_steps=1)
    assert train(map(make, [0, 1, 2]), max_steps=2) == 1
    assert train(map(make, [3, 1, 2])) == 3


def test_a_batch_that_cannot_be_read_is_never_skipped(train):
    batches = [Example(threading.Lock())] * 3
    train(batches, max_steps=2)
    assert train(batches) == 3


def graph_model():
    with ow.Ops.create(ow.Graph()) as tf:
        x = tf.placeholder("float32", [None])
        loss = tf.math.mean(tf.variable(np.float32(1)) * x, 0)
        ow.optimizers.GradientDescent(0.0).minimize(loss, iteration=ow.training.global_step())
    return tf, x, loss


def test_update_ops_run_at_each_step_and_not_in_evaluation():
    tf, x, loss = graph_model()
    graph, seen = loss.env, tf.variable(np.float32(0), trainable=False)
    graph.add_to_collection(ow.Keys.UPDATE_OPS, seen.assign_add(loss))
    with ow.training.Trainer(graph, loss=loss) as trainer:
        trainer.train([{x: [1.0]}, {x: [10.0]}])
        trainer.evaluate({"loss": loss}, [{x: [100.0]}])
        assert trainer.session.run(seen) == 11
        graph.add_to_collection(ow.Keys.UPDATE_OPS, seen.assign(0.0))
        with pytest.raises(ow.FailedPreconditionError, match="'update_ops' after this Trainer"):
            trainer.train([{x: [1.0]}])


@pytest.mark.parametrize("resumes", [False, True])
def test_a_graph_may_grow_between_trainers(resumes, tmp_path):
    tf, x, loss = graph_model()
    with ow.training.Trainer(loss.env, loss=loss, checkpoint_dir=tmp_path / "a") as trainer:
        trainer.train([{x: [1.0]}])
    with tf:
        count = tf.variable(np.int32(5), name="count")
        loss.env.add_to_collection(ow.Keys.UPDATE_OPS, count.assign_add(1))
        ow.local_variable("scratch", shape=[])
        ow.training.scalar_summary("count", count)
    for expected in (6, 7):
        folder = tmp_path / ("a" if resumes else "b")
        with ow.training.Trainer(loss.env, checkpoint_dir=folder) as trainer:
            trainer.train([{x: [1.0]}])
            assert trainer.session.run([count, "scratch"])[0] == expected
    assert len(loss.env.get_collection(ow.Keys.SUMMARY_OP)) == 1


def test_a_batchs_mean_weighs_as_much_as_its_examples():
    _, x, loss = graph_model()
    batches = [{x: np.float32(rows)} for rows in ([1, 1, 1], [9], [])]
    with ow.training.Trainer(loss.env, loss=loss) as trainer:
        assert trainer.evaluate({"loss": loss, "x": x}, batches) == {"loss": 3, "x": 3}


def test_ragged_ids_are_not_taken_for_examples():
    def evaluate(*batches):
        with ow.Ops.create(ow.EagerSession()):
            trainer = ow.training.Trainer(lambda _: 0.0)
        arrays = [tuple(map(np.array, batch)) for batch in batches]
        return trainer.evaluate(lambda batch: {"label": batch[-1].mean()}, arrays)["label"]

    assert evaluate(([7] * 2, [0, 1, 2], [1, 1, 1]), ([7] * 9, [0], [9])) == 3
    with pytest.warns(UserWarning, match="disagree on how many examples") as warned:
        assert evaluate(([7] * 2, [1, 1, 1]), ([7] * 9, [9])) == 3
    assert warned[0].filename == __file__


def test_a_batch_may_be_a_list_of_examples():
    with ow.Ops.create(ow.EagerSession()):
        trainer = ow.training.Trainer(lambda _: 0.0)
    batches = [[np.ones(2)] * 3, [np.full(2, 9)]]
    assert trainer.evaluate(lambda batch: {"x": np.mean(batch)}, batches) == {"x": 3}
