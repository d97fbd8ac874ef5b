"""What the loop writes, as TensorBoard's own reader sees it."""

import math

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from training_helpers import MODES, Regression

import opwright as ow


def read(folder):
    reader = EventAccumulator(str(folder)).Reload()
    tags = reader.PluginTagToContent("scalars")
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(tag)]
        for tag in tags
    }


def test_the_writer(tmp_path):
    with ow.training.SummaryWriter(tmp_path / "new" / "run") as writer:
        writer.add_scalars({"a": 1, "größe": math.inf}, 2**40)
        writer.add_summary(ow.training.scalar_summary("b", 0.25), 7)
        expected = {"a": [(2**40, 1)], "größe": [(2**40, math.inf)], "b": [(7, 0.25)]}
        assert read(tmp_path / "new" / "run") == expected
        with pytest.raises(ow.InvalidArgumentError, match="expected a summary"):
            writer.add_summary(0.25, 8)
    with pytest.raises(ow.FailedPreconditionError, match="closed"):
        writer.add_scalars({"a": 1}, 0)


@pytest.mark.parametrize("mode", MODES)
def test_training_and_evaluation(mode, tmp_path):
    model = Regression(mode)
    if mode == "graph":
        ow.training.scalar_summary("scale", model.scale)
        metrics = {"loss": model.loss}
    else:
        step = model.step
        model.step = lambda batch: {"loss": step(batch), "scale": batch[1]}
        metrics = lambda batch: {"loss": model.loss_of(batch[0])}  # noqa: E731
    with model.trainer(summary_dir=tmp_path, summary_steps=4) as trainer:
        losses = [trainer.train(model.shuffled, max_steps=n).loss for n in range(1, 10)]
        mean = trainer.evaluate(metrics, model.shuffled(0))["loss"]
    written = read(tmp_path / "train")
    assert written["loss"] == [(4, losses[3]), (8, losses[7])]
    assert written["scale"] == [(4, 1), (8, 1)]
    assert [step for step, rate in written["steps_per_second"] if rate > 0] == [4, 8]
    assert read(tmp_path / "eval") == {"loss": [(9, pytest.approx(mean))]}


def test_steps_that_a_crash_lost_are_dropped(tmp_path):
    def crashing(epoch):
        yield from model.shuffled(epoch)
        raise OSError

    settings = {"checkpoint_dir": tmp_path, "checkpoint_steps": 3, "summary_dir": tmp_path}
    model = Regression("graph")
    with model.trainer(**settings, summary_steps=1) as trainer, pytest.raises(OSError):
        trainer.train(crashing)
    with model.trainer(**settings, summary_steps=1) as trainer:
        trainer.train(model.shuffled, max_steps=6)
    assert [step for step, _ in read(tmp_path / "train")["loss"]] == [1, 2, 3, 4, 5, 6]


def test_a_trainer_that_only_evaluates_leaves_the_live_ones_runs_alone(tmp_path):
    def evaluate(trainer, model):
        trainer.evaluate({"loss": model.loss}, model.shuffled(0))
        return [event.step for event in board.Reload().Tensors("loss")]

    settings = {"checkpoint_dir": tmp_path, "summary_dir": tmp_path, "summary_steps": 1}
    live, other = Regression("graph"), Regression("graph")
    board = EventAccumulator(str(tmp_path / "eval"))
    with live.trainer(**settings) as trainer:
        trainer.train(live.shuffled, max_steps=2)
        with other.trainer(**settings) as evaluator:
            trainer.train(live.shuffled, max_steps=4)
            assert evaluate(trainer, live) == [4]
            assert evaluate(evaluator, other) == [4, 2]
        trainer.train(live.shuffled, max_steps=5)
        assert evaluate(trainer, live) == [4, 2, 5]
    assert [step for step, _ in read(tmp_path / "train")["loss"]] == [1, 2, 3, 4, 5]
    assert len(list((tmp_path / "train").iterdir())) == 1
