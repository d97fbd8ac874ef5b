"""The training and evaluation loops, on a graph and on an eager function."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from training_helpers import MODES, PER_EPOCH, Regression, state_after

import opwright as ow

both_modes = pytest.mark.parametrize("mode", MODES)


def saved_steps(folder):
    return sorted(int(path.name.split(".")[0].split("-")[1]) for path in folder.glob("*.index"))


@both_modes
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ("epochs", 5, 1)),
        ({"epochs": 3}, ("epochs", 15, 3)),
        ({"max_steps": 12}, ("max_steps", 12, 2)),
        ({"max_steps": 12, "epochs": 1}, ("epochs", 5, 1)),
        ({"max_steps": 0}, ("max_steps", 0, 0)),
    ],
)
def test_stop_rules(mode, rules, expected):
    model = Regression(mode)
    with model.trainer() as trainer:
        assert trainer.train(model.shuffled, **rules)[:3] == expected
        (epoch,) = model.env.get_collection(ow.Keys.GLOBAL_EPOCH)
        assert (model.read(model.counter), model.read(epoch)) == expected[1:]


@both_modes
def test_it_stops_at_a_target_loss(mode):
    model = Regression(mode)
    with model.trainer() as trainer:
        result = trainer.train(model.shuffled, target_loss=0.01, max_steps=500)
        assert result.reason == "target_loss" and result.loss <= 0.01
        np.testing.assert_allclose(model.read(model.w), [[1], [-2]], atol=0.2)


def test_a_graphs_loss_is_the_sum_of_its_losses():
    model = Regression("graph")
    model.env.add_to_collection(ow.Keys.LOSSES, model.tf.constant([10.0, 20.0]))
    with model.trainer() as trainer:
        assert trainer.train([model.batch(np.eye(2, dtype="float32"))]).loss == 32.5


@both_modes
@pytest.mark.parametrize("first", [{"max_steps": 3}, {"max_steps": PER_EPOCH}, {"epochs": 2}])
def test_resuming_gives_the_same_bits(mode, first, tmp_path):
    for rules in (first, {"epochs": 2}, {"epochs": 2}, {"max_steps": 13}):
        model = Regression(mode)
        with model.trainer(checkpoint_dir=tmp_path) as trainer:
            trainer.train(model.shuffled, **rules)
            state = model.state()
    assert state == state_after(mode, max_steps=13)


@both_modes
def test_an_iterator_continues_from_call_to_call(mode):
    model = Regression(mode)
    stream = iter(model.shuffled(0))
    with model.trainer() as trainer:
        trainer.train(stream, max_steps=2)
        trainer.train(stream)
        assert model.state() == state_after(mode, epochs=1)
        with pytest.raises(ow.InvalidArgumentError, match="epoch 1 has no batches"):
            trainer.train(stream)


def test_eager_variables_that_are_made_on_first_use_are_restored(tmp_path):
    def weight():
        with ow.variable_scope("layer", reuse=ow.Reuse.REUSE_OR_CREATE_NEW):
            return ow.get_variable("w", shape=[], initializer=ow.initializers.Zeros())

    def step(batch):
        ow.training.global_step().assign_add(1)
        return weight().assign_add(batch)

    for restored in (0, 7):
        with ow.Ops.create(ow.EagerSession()):
            trainer = ow.training.Trainer(step, checkpoint_dir=tmp_path)
            assert trainer.evaluate(lambda _: {"w": weight()}, [None]) == {"w": restored}
            assert trainer.train([3.0, 4.0]).loss == restored + 7


@both_modes
def test_periodic_checkpoints_are_pruned_across_runs(mode, tmp_path):
    for max_steps, kept in ((7, [3, 6, 7]), (16, [7, 9, 12, 15, 16])):
        model = Regression(mode)
        with model.trainer(checkpoint_dir=tmp_path, checkpoint_steps=3) as trainer:
            result = trainer.train(model.shuffled, max_steps=max_steps)
        assert saved_steps(tmp_path) == kept
        assert result.checkpoint == ow.latest_checkpoint(tmp_path)


def test_checkpoints_by_time(tmp_path):
    model = Regression("graph")
    with model.trainer(checkpoint_dir=tmp_path, checkpoint_seconds=0) as trainer:
        trainer.train(model.shuffled, max_steps=3)
    assert saved_steps(tmp_path) == [1, 2, 3]


@both_modes
@pytest.mark.parametrize(
    ("poison", "message"),
    [
        ({"x": np.full((1, 2), np.nan, "float32")}, "the loss is nan at step 3"),
        ({"scale": np.nan}, "the variable 'w' holds nan at step 3"),  # with a finite loss
    ],
)
def test_a_nan_never_reaches_a_checkpoint(mode, poison, message, tmp_path):
    model = Regression(mode)
    batches = [*model.shuffled(0)[:2], model.batch(**poison), model.batch()]
    with model.trainer(checkpoint_dir=tmp_path, checkpoint_steps=1) as trainer:
        with pytest.raises(ow.training.DivergedError, match=f"{message}.*model-2"):
            trainer.train(batches)
        with pytest.raises(ow.training.DivergedError):
            trainer.train(batches)
    assert saved_steps(tmp_path) == [1, 2]
    model = Regression(mode)
    with model.trainer(checkpoint_dir=tmp_path) as trainer:
        trainer.train(model.shuffled)
        assert model.state() == state_after(mode, epochs=1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("trainable", [False, True])
def test_only_a_trainable_variable_may_not_be_infinite(dtype, trainable, tmp_path):
    with ow.Ops.create(ow.EagerSession()) as tf:
        mask = tf.variable([0.0, -np.inf], dtype, name="mask", trainable=trainable)
        counter = ow.training.global_step()
        trainer = ow.training.Trainer(lambda _: counter.assign_add(1), checkpoint_dir=tmp_path)
    if trainable:
        with pytest.raises(ow.training.DivergedError, match=f"'{mask.name}' holds -inf"):
            trainer.train([None])
    else:
        assert trainer.train([None]).checkpoint


INTERRUPTED = """
import sys
from training_helpers import Regression

def pause():
    print("busy", flush=True)
    sys.stdin.readline()

class Paused(Regression):
    def update(self, loss, scale):
        if self.env.is_eager and int(self.counter) == 6:
            pause()
        super().update(loss, scale)

    def batches(self, epoch):
        for index, batch in enumerate(self.shuffled(epoch)):
            if self.env.is_graph and (epoch, index) == (1, 1):
                pause()
            yield batch

model = Paused(sys.argv[1])
with model.trainer(checkpoint_dir=sys.argv[2]) as trainer:
    print(*trainer.train(model.batches, epochs=100)[:2])
"""


def start_and_wait_for_step_7(mode, folder):
    process = subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, mode, folder],
        cwd=Path(__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert process.stdout.readline() == "busy\n", process.stderr.read()
    return process


@both_modes
def test_ctrl_c_finishes_the_step_and_saves(mode, tmp_path):
    process = start_and_wait_for_step_7(mode, tmp_path)
    process.send_signal(signal.SIGINT)
    assert process.communicate("\n", timeout=60) == ("interrupted 7\n", "")
    assert process.returncode == 0 and saved_steps(tmp_path) == [7]
    model = Regression(mode)
    with model.trainer(checkpoint_dir=tmp_path) as trainer:
        trainer.train(model.shuffled, epochs=2)
        assert model.state() == state_after(mode, epochs=2)


@pytest.fixture
def default_sigint():
    """A shell's background jobs, and their children, start with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


pytestmark = pytest.mark.usefixtures("default_sigint")


def test_a_second_ctrl_c_stops_at_once_and_saves_nothing(tmp_path):
    def batches(epoch):
        yield model.batch()
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    model = Regression("eager")
    with model.trainer(checkpoint_dir=tmp_path) as trainer, pytest.raises(KeyboardInterrupt):
        trainer.train(batches)
    assert saved_steps(tmp_path) == []


def test_data_that_ctrl_c_cuts_short_is_not_a_whole_epoch():
    def batches(epoch):
        yield model.batch()
        signal.raise_signal(signal.SIGINT)

    model = Regression("eager")
    with model.trainer() as trainer:
        assert trainer.train(batches)[:3] == ("interrupted", 1, 0)
        trainer.train(model.shuffled)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_it_trains_outside_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(state_after, "graph").result() == state_after("graph")


@both_modes
def test_evaluation_weighs_every_example_alike(mode):
    model = Regression(mode)
    batches = [
        model.batch(np.full((rows, 2), x, "float32")) for rows, x in ((3, 1), (1, 5), (1, 0))
    ]
    with model.trainer() as trainer:
        (count,) = model.env.get_collection(ow.Keys.EVAL_STEP)
        if mode == "graph":
            metrics = {"x": model.x, "done": count}
        else:
            metrics = lambda batch: {"x": batch[0], "done": count}  # noqa: E731
        assert trainer.evaluate(metrics, batches) == {"x": 1.6, "done": 1}
        assert trainer.evaluate(metrics, batches, max_steps=2) == {"x": 2, "done": 0.5}
        assert (model.read(count), model.read(model.counter)) == (2, 0)
        with pytest.raises(ow.InvalidArgumentError, match="nothing to evaluate"):
            trainer.evaluate(metrics, [])


def test_the_progress_bar(capsys):
    model = Regression("graph")
    with model.trainer() as trainer:
        trainer.train(model.shuffled(0))
    assert capsys.readouterr().err == ""  # not a terminal
    with model.trainer(progress=True) as trainer:
        result = trainer.train(model.shuffled(0), epochs=2)
    last = capsys.readouterr().err.rpartition("\r")[2]
    assert "10/10" in last and f"epoch=2, loss={result.loss:.4g}" in last


def test_training_adds_no_nodes(tmp_path):
    model = Regression("graph")
    with model.trainer(checkpoint_dir=tmp_path) as trainer:
        model.env.freeze()
        assert trainer.train(model.shuffled, epochs=2).step == 10
        assert trainer.evaluate({"loss": model.loss}, model.shuffled(0))["loss"] > 0


def test_an_imported_graph_resumes(tmp_path):
    model = Regression("graph")
    with model.trainer(checkpoint_dir=tmp_path) as trainer:
        trainer.train(model.shuffled, max_steps=3)
    ow.export_graph(model.env, tmp_path / "graph.json")
    graph = ow.import_graph(tmp_path / "graph.json")
    batches = [{x.op.name: value for x, value in batch.items()} for batch in model.shuffled(0)]
    with ow.training.Trainer(graph, checkpoint_dir=tmp_path) as trainer:
        assert trainer.train(batches).step == PER_EPOCH
        assert trainer.session.run("w").tobytes() == state_after("graph")["w"]


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda _: 1.0, ow.FailedPreconditionError, "iteration=ow.training.global_step"),
        (lambda _: None, ow.InvalidArgumentError, "must return its loss"),
        (lambda _: {"cost": 1.0}, ow.InvalidArgumentError, "that has 'loss'"),
    ],
)
def test_a_faulty_step_function(step, error, message):
    with ow.Ops.create(ow.EagerSession()), pytest.raises(error, match=message):
        ow.training.Trainer(step).train([None])


def test_bad_arguments():
    model = Regression("graph")
    with pytest.raises(ow.FailedPreconditionError, match="needs a TRAIN_OP"):
        ow.training.Trainer(model.env).train(model.shuffled)
    with pytest.raises(ow.InvalidArgumentError, match="checkpoint_steps needs a checkpoint_dir"):
        ow.training.Trainer(model.env, checkpoint_steps=2)
    with pytest.raises(ow.InvalidArgumentError, match="takes a Graph, or a step function"):
        ow.training.Trainer(model.loss)
    with model.trainer() as trainer:
        with pytest.raises(ow.InvalidArgumentError, match="epochs must be an integer from 0"):
            trainer.train(model.shuffled, epochs=1.5)
        with pytest.raises(ow.InvalidArgumentError, match="must map operands to their values"):
            trainer.train([(1, 2)])
    with pytest.raises(ow.FailedPreconditionError, match="closed"):
        trainer.train(model.shuffled)


def test_a_file_is_no_folder_for_checkpoints(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(ow.OpwrightError, match=r"cannot keep checkpoints in .*data': File exists"):
        ow.training.Trainer(Regression("graph").env, checkpoint_dir=tmp_path / "data")


def test_summaries_without_tensorboard(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto", None)
    with pytest.raises(ow.FailedPreconditionError, match=r"pip install 'opwright\[tensorboard\]'"):
        ow.training.Trainer(Regression("graph").env, summary_dir=tmp_path)


def train_in_turns(folder, steps):
    """Each batch trains one of two variables, so the first step makes only half of the slots."""
    env = ow.EagerSession()
    with ow.Ops.create(env) as tf:
        variables = [tf.variable(np.zeros(2, "float32"), name=name) for name in "ab"]
        optimizer, counter = ow.optimizers.Adam(0.1), ow.training.global_step()

        def step(turn):
            with env.record():
                loss = tf.math.squared_difference(variables[turn], 3.0)
            optimizer.minimize(loss, iteration=counter)
            return loss

        with ow.training.Trainer(step, checkpoint_dir=folder) as trainer:
            trainer.train([0, 1], max_steps=steps)
        return [variable.numpy().tobytes() for variable in variables]


def test_saved_slots_that_a_later_step_makes_do_not_start_afresh(tmp_path):
    for steps in (4, 5, 6):  # each of the last two saves slots that it has not made
        train_in_turns(tmp_path, steps)
    assert train_in_turns(tmp_path, 8) == train_in_turns(None, 8)
