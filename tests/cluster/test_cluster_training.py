"""Asynchronous steps, and what the Trainer does when a process dies."""

import gc
import weakref

import numpy as np
import pytest
from cluster_models import Recommender, Tally, assert_same_state, state_of, trained
from in_process_cluster import InProcessCluster

import opwright as ow
from opwright.runtime.cluster import ProcessDiedError

SIZES = [4] * 12


def test_asynchronous_steps_apply_each_batch_once_and_stop_exactly():
    model, cluster = Tally(), InProcessCluster(2, 3, synchronous=False)
    with model.trainer(cluster) as trainer:
        assert trainer.train(model.batches, max_steps=7)[:3] == ("max_steps", 7, 0)
        assert model.uses(trainer.session) == [1] * 7 + [0] * 13
        assert trainer.train(model.batches, epochs=2)[:3] == ("epochs", 40, 2)
        assert model.uses(trainer.session) == [2] * 20
    workers = {name for name, method, _ in cluster.calls if method == "run" and "worker" in name}
    assert len(workers) == 3


def test_an_asynchronous_checkpoint_holds_exactly_the_batches_before_it(tmp_path):
    model = Tally()
    cluster = InProcessCluster(2, 3, synchronous=False)
    with model.trainer(cluster, checkpoint_dir=tmp_path, checkpoint_steps=4) as trainer:
        trainer.train(model.batches)
    prefixes = [path.with_suffix("") for path in tmp_path.glob("*.index")]
    assert len(prefixes) >= 3
    for prefix in prefixes:
        session = ow.training.Scaffold(model.graph).create_session(str(prefix))
        done = int(prefix.name.removeprefix("model-"))
        assert model.uses(session) == [1] * done + [0] * (20 - done)


def test_no_checkpoint_is_skipped_at_the_end_of_a_pass(tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 3, synchronous=False)
    with model.trainer(cluster, checkpoint_dir=tmp_path, checkpoint_steps=20) as trainer:
        trainer.train(model.batches, epochs=3)
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == [f"model-{n}0" for n in "246"]


def test_batches_that_were_read_for_a_step_outlast_an_error_in_reading():
    model = Tally()

    def read(batch):
        if batch is None:
            raise OSError
        return batch

    stream = map(read, [*model.batches[:4], None, *model.batches[4:]])
    with model.trainer(InProcessCluster(2, 3)) as trainer:
        with pytest.raises(OSError):
            trainer.train(stream)
        trainer.train(stream)
        assert model.uses(trainer.session) == [1] * 20


@pytest.mark.parametrize("make", [np.array, list])
def test_a_source_may_refill_one_batch(make):
    model = Tally()
    ids, _ = batch = {key: make(x) if np.ndim(x) else x for key, x in model.batches[0].items()}

    def refilled():
        for each in model.batches:
            batch[ids][:] = each[ids]
            yield batch

    with model.trainer(InProcessCluster(2, 3)) as trainer:
        trainer.train(refilled())
        assert model.uses(trainer.session) == [1] * 20


def test_the_progress_bar_counts_combined_steps(capsys):
    model = Tally()
    with model.trainer(InProcessCluster(1, 3), progress=True) as trainer:
        trainer.train(model.batches, epochs=2)
    assert "14/14" in capsys.readouterr().err


@pytest.mark.parametrize("source", [list, iter])
@pytest.mark.parametrize("bad", [[2], [0, 1], [3, 19]])
def test_an_asynchronous_batch_that_raises_is_tried_again_and_no_other(bad, source, tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 3, synchronous=False)
    ids, _ = model.batches[0]
    batches = [each | {ids: [99]} if n in bad else each for n, each in enumerate(model.batches)]
    with model.trainer(cluster, checkpoint_dir=tmp_path, checkpoint_steps=7) as trainer:
        for position in bad:
            for _ in range(2):
                with pytest.raises(ow.InvalidArgumentError, match="is 99"):
                    trainer.train(source(batches))
            batches[position] = model.batches[position]
        assert trainer.train(source(batches)).step == 20
        assert model.uses(trainer.session) == [1] * 20


def test_no_checkpoint_holds_a_batch_that_a_resumed_run_would_apply_again(tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 3, synchronous=False)
    ids, _ = model.batches[0]
    with model.trainer(cluster, checkpoint_dir=tmp_path) as trainer:
        with pytest.raises(ow.InvalidArgumentError, match="is 99"):
            trainer.train([model.batches[0] | {ids: [99]}, *model.batches[1:]])
        trainer.train(model.batches, max_steps=int(sum(model.uses(trainer.session))) + 1)
    with model.trainer(cluster, checkpoint_dir=tmp_path) as trainer:
        trainer.train(model.batches)
        assert model.uses(trainer.session) == [1] * 20


def test_a_dropped_trainer_ends_its_processes_at_once():
    model, cluster = Tally(), InProcessCluster(2, 2)
    gc.disable()
    try:
        trainer = model.trainer(cluster)
        trainer.train(model.batches)
        fleet = weakref.ref(trainer.session._fleet)
        del trainer
        assert fleet() is None
    finally:
        gc.enable()


def test_an_asynchronous_loss_that_diverges_saves_nothing(tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 3, synchronous=False)
    model.batches[18][model.scale] = np.nan
    with model.trainer(cluster, checkpoint_dir=tmp_path) as trainer:
        with pytest.raises(ow.training.DivergedError):
            trainer.train(model.batches)
        assert trainer.checkpoint is None


@pytest.mark.parametrize("synchronous", [True, False])
@pytest.mark.parametrize("victim", ["shard 0", "shard 1", "worker 1"])
def test_a_death_applies_no_batch_twice(synchronous, victim, tmp_path, caplog):
    for occurrence in (2, 3, 7):
        model, cluster = Tally(12), InProcessCluster(2, 2, synchronous=synchronous)
        folder = tmp_path / str(occurrence)
        with model.trainer(cluster, checkpoint_dir=folder, checkpoint_steps=3) as trainer:
            trainer.train(model.batches, max_steps=1)
            cluster.kill_at(victim, None, occurrence)
            caplog.clear()
            result = trainer.train(model.batches, epochs=3)
            assert model.uses(trainer.session) == [3] * 12
            assert result.step == (18 if synchronous else 36)
            assert f"{victim} died; resuming from" in caplog.text
            assert len(cluster.living()) == 4


def test_a_resumed_run_has_the_bits_of_one_that_never_stopped(tmp_path):
    calm, model = Recommender(ow.optimizers.Adam()), Recommender(ow.optimizers.Adam())
    _, expected = trained(calm, calm.batches(SIZES), epochs=2, cluster=InProcessCluster(2, 2))
    cluster = InProcessCluster(2, 2)
    with model.trainer(cluster=cluster, checkpoint_dir=tmp_path, checkpoint_steps=4) as trainer:
        cluster.kill_at("shard 1", "save", 2)
        trainer.train(lambda epoch: iter(model.batches(SIZES)), epochs=2)
        assert_same_state(state_of(trainer.session), expected)
    assert len(cluster.processes) == 8


def test_without_a_checkpoint_the_error_names_what_died():
    model, cluster = Tally(), InProcessCluster(2, 2)
    with model.trainer(cluster) as trainer:
        cluster.kill_at("shard 1", "run", 5)
        with pytest.raises(ProcessDiedError, match="shard 1 died, and there is no checkpoint"):
            trainer.train(model.batches)
        assert cluster.living() == []
        with pytest.raises(ProcessDiedError, match="shard 1 died"):
            trainer.session.run(model.table)


def test_an_iterator_cannot_be_resumed_but_a_later_call_can(tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 2)
    with model.trainer(cluster, checkpoint_dir=tmp_path, checkpoint_steps=2) as trainer:
        cluster.kill_at("worker 1", "contribute", 4)
        with pytest.raises(ProcessDiedError, match=r"worker 1 died.* cannot be read again"):
            trainer.train(iter(model.batches))
        trainer.train(model.batches)
        assert model.uses(trainer.session) == [1] * 20


@pytest.mark.parametrize("max_restarts", [0, 2])
def test_restarts_are_limited_only_while_they_get_nowhere(max_restarts, tmp_path):
    model, cluster = Tally(), InProcessCluster(2, 2, max_restarts=max_restarts)
    with model.trainer(cluster, checkpoint_dir=tmp_path, checkpoint_steps=1) as trainer:
        if max_restarts:
            cluster.kill_at("worker 0", "contribute", 2, 4, 6, 8)
        trainer.train(model.batches)
        started = len(cluster.processes)
        cluster.kill_at("worker 0", "contribute", *range(1, 9))
        with pytest.raises(ProcessDiedError, match=r"worker 0 died.*used up.*model-10"):
            trainer.train(model.batches)
        assert len(cluster.processes) - started == 4 * max_restarts
