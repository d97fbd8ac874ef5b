"""Training goes on from a checkpoint as if it had never stopped."""

import sys
from pathlib import Path

import numpy as np
import pytest
from doc_blocks import run_blocks
from resumed_training import Trainer
from saving_helpers import HERE, Model, run_python

import opwright as ow

RESUME = "import sys, resumed_training; resumed_training.resume(*sys.argv[1:])"


def bits(trainer):
    return {each.name: trainer.value(each).tobytes() for each in trainer.saver.variables}


@pytest.mark.parametrize("how", ["eager", "graph", "imported"])
def test_four_steps_and_three_in_a_new_process_give_the_bits_of_seven(how, tmp_path):
    trainer = Trainer("eager" if how == "eager" else "graph", parts=3, seed=1)
    trainer.train(range(4))
    prefix = trainer.saver.save(trainer.session, tmp_path / "four", write_graph=how == "imported")
    after_four = bits(trainer)
    trainer.train(range(4, 7))
    after_seven = bits(trainer)
    assert {"w/Adam/m", "Adam/beta1_power", "table/part_2/Ftrl/linear_accumulator"} < {*after_four}
    assert all(after_four[name] != after_seven[name] for name in after_four)

    run_python(RESUME, how, prefix, tmp_path / "seven")
    fresh = Trainer("eager", parts=3, seed=3)
    fresh.saver.restore(None, tmp_path / "seven")
    assert bits(fresh) == after_seven


def test_moving_averages_restore_into_another_partitioning(tmp_path):
    old, new = Model(), Model()
    values = np.arange(5.0)
    with old.tf:
        table = old.variable(values, parts=2)
        average = ow.optimizers.ExponentialMovingAverage(0.5)
        average.compute_for_variables()
        for part in table:
            part.assign_add(np.full(part.shape, 2.0))
        average.compute_for_variables()
        prefix = ow.Saver().save(None, tmp_path / "m")
    with new.tf:
        table = new.variable(np.zeros(5), parts=3)
        average = ow.optimizers.ExponentialMovingAverage(0.5)
        average.compute_for_variables()
        ow.Saver(average.variables_to_restore()).restore(None, prefix)
    assert new.value(table).tolist() == [1, 2, 3, 4, 5]


def test_the_example_in_the_docs(tmp_path):
    page = (HERE.parents[1] / "docs/checkpoints.md").read_text()
    run_blocks(page, tmp_path, Path(sys.executable).parent)
    assert (tmp_path / "model-10.index").exists()
