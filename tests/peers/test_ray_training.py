"""Training on real Ray processes, some of which are killed."""

import os
import re
import signal
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from cluster_models import Recommender, Tally, assert_same_state, trained

import opwright as ow
from opwright.ray import Cluster, ProcessDiedError

SIZES = [5, 9, 2, 7, 1, 4, 6]


@pytest.fixture(scope="module", autouse=True)
def _one_ray_for_all():
    with Cluster(2, 2):
        yield


def pid_of(trainer, victim):
    fleet = trainer.session._fleet
    names = (process.name for process in (*fleet.shards, *fleet.workers))
    return next(int(found[1]) for n in names if (found := re.match(rf"{victim} \(pid (\d+)", n)))


def signalling(trainer, batches, victim, position, number=signal.SIGKILL):
    """The batches of any epoch. The victim gets the signal as one is taken for the first time."""
    sent = []

    def of_epoch(epoch):
        for at, batch in enumerate(batches):
            if at == position and not sent:
                sent.append(pid_of(trainer, victim))
                os.kill(sent[0], number)
            yield batch

    return of_epoch, sent


def is_alive(pid, patience=10):
    """Whether it is still there after a while."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return False
        time.sleep(0.05)
    return True


def test_synchronous_workers_match_one_process():
    one, many = (Recommender(ow.optimizers.Adam(0.01), clip=0.5) for _ in range(2))
    _, expected = trained(one, one.batches(SIZES, joined=2), epochs=2)
    with Cluster(3, 2) as cluster:
        _, state = trained(many, many.batches(SIZES), epochs=2, cluster=cluster)
    assert_same_state(state, expected, 1e-11)


def test_batches_too_large_to_travel_inside_a_call():
    one, many = Recommender(), Recommender()
    _, expected = trained(one, one.batches([20_000] * 4, joined=2))
    with Cluster(1, 2) as cluster:
        _, state = trained(many, many.batches([20_000] * 4), cluster=cluster)
    assert_same_state(state, expected, 1e-11)


def test_a_checkpoint_of_three_shards_loads_on_two_and_in_one_process(tmp_path):
    for epochs, shards in enumerate((3, 2, None), 1):
        model = Recommender(ow.optimizers.Ftrl(), parts=shards or 1)
        with Cluster(shards or 1) as cluster:
            settings = {"cluster": shards and cluster, "checkpoint_dir": tmp_path, "epochs": epochs}
            result, state = trained(model, model.batches(SIZES), **settings)
        assert len(list(tmp_path.glob(f"model-{result.step}.*.safetensors"))) == (shards or 1)
    model = Recommender(ow.optimizers.Ftrl())
    assert_same_state(state, trained(model, model.batches(SIZES), epochs=3)[1])


RULES = """
- op: ApplySign
  summary: Step by the sign of a running sum.
  attrs: {T: float}
  inputs: {var: ref T, total: ref T, lr: "T[]", grad: T}
  kernel: |
    total += grad
    var -= lr * sign(total)
  variants: [sparse]
- op: Rendezvous
  summary: Return once two processes are here.
  attrs: {T: float}
  inputs: {var: ref T}
  options: {folder: {type: string, default: ""}}
  python: meeting:meet
"""
MEETING = """
import os, pathlib, time

def meet(var, folder, use_locking):
    pathlib.Path(folder, f"{os.getpid()}.here").touch()
    while len(list(pathlib.Path(folder).glob("*.here"))) < 2:
        time.sleep(0.01)
    var[...] = os.getpid()
"""


def test_a_users_rules_run_on_the_shards_and_on_both_at_once(tmp_path):
    files = {tmp_path / "rules.yaml": RULES, tmp_path / "meeting.py": MEETING}
    for path, text in files.items():
        path.write_text(text)
    mine = ow.load(tmp_path / "rules.yaml")
    for path in files:  # as on a machine that never had them
        path.unlink()
    one, many = (Recommender(ow.optimizers.from_op(mine.ApplySign)(0.01), parts=2) for _ in "12")
    _, expected = trained(one, one.batches(SIZES))
    with Cluster(2, 1, timeout=60) as cluster, many.trainer(cluster=cluster) as trainer:
        trainer.train(many.batches(SIZES))
        session = trainer.session
        assert np.array_equal(session.run(many.table), expected["model/table"])
        meetings = [mine.rendezvous(part, folder=str(tmp_path)) for part in many.table]
        writers = session.run(many.table, targets=meetings)[[0, -1], 0]
        assert writers.tolist() == [shard.pid for shard in session.usage()]


@pytest.mark.parametrize("synchronous", [True, False])
@pytest.mark.parametrize("victim", ["shard 1", "worker 0"])
def test_training_resumes_after_a_kill_and_applies_each_batch_once(
    victim, synchronous, tmp_path, caplog
):
    model, settings = Tally(), {"checkpoint_dir": tmp_path, "checkpoint_steps": 4}
    with (
        Cluster(2, 2, synchronous=synchronous, timeout=60) as cluster,
        model.trainer(cluster, **settings) as trainer,
    ):
        bystander = pid_of(trainer, "shard 0")
        batches, killed = signalling(trainer, model.batches, victim, 11)
        assert trainer.train(batches, epochs=2).step == (20 if synchronous else 40)
        assert model.uses(trainer.session) == [2] * 20
        assert re.search(rf"{victim} \(pid {killed[0]} on .+\) died; resuming from", caplog.text)
        assert not is_alive(bystander)


@pytest.mark.parametrize(
    ("victim", "workers", "number", "fate"),
    [
        ("shard 0", 0, signal.SIGKILL, "died"),
        ("worker 1", 2, signal.SIGKILL, "died"),
        ("shard 1", 2, signal.SIGSTOP, "did not answer within 8 seconds"),
    ],
)
def test_without_a_checkpoint_it_stops_and_names_the_process(victim, workers, number, fate):
    model = Tally()
    with Cluster(2, workers, timeout=60) as cluster, model.trainer(cluster) as trainer:
        cluster._ray._timeout = 8  # only now, since starting may take longer on a busy machine
        batches, hit = signalling(trainer, model.batches, victim, 5, number)
        with pytest.raises(ProcessDiedError) as raised:
            trainer.train(batches)
    assert re.match(rf"{victim} \(pid {hit[0]} on .+\) {fate}, and there is no", str(raised.value))
    assert not is_alive(hit[0])


def test_errors_keep_their_type_and_leave_the_cluster_usable(capfd):
    model = Tally()
    ids, scale = model.batches[0]
    with Cluster(2, 2) as cluster, model.trainer(cluster) as trainer:
        with pytest.raises(ow.InvalidArgumentError, match="is 40") as raised:
            trainer.train([{ids: [40], scale: 1}, model.batches[1]])
        assert type(raised.value) is ow.InvalidArgumentError
        assert raised.value.__notes__[0].startswith("in worker 0")
        assert model.uses(trainer.session) == [0] * 20
    assert "Traceback" not in capfd.readouterr().err


def test_a_frozen_worker_is_noticed_while_the_others_go_on():
    model = Tally()
    with Cluster(2, 2, synchronous=False, timeout=60) as cluster, model.trainer(cluster) as trainer:
        trainer.train(model.batches)
        cluster._ray._timeout = 1
        batches, _ = signalling(trainer, cycle(model.batches), "worker 1", 5, signal.SIGSTOP)
        with pytest.raises(ProcessDiedError, match=r"worker 1 .* did not answer within 2 seconds"):
            trainer.train(batches)


def test_shards_end_when_their_session_is_dropped():
    with Cluster(1) as cluster:
        (shard,) = cluster.session(Tally().graph).usage()
        assert not is_alive(shard.pid)


def test_actors_that_cannot_be_placed_are_not_waited_for_without_end():
    with (
        Cluster(1, timeout=1, shard_options={"resources": {"absent": 1}}) as cluster,
        pytest.raises(ProcessDiedError, match=r"shard 0 did not answer .* start-up.*absent"),
    ):
        cluster.session(Tally().graph)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"timeout": 0}, "timeout must be a positive number"),
        ({"address": ""}, "address must be"),
        ({"address": "127.0.0.1:1"}, "connected to Ray already"),
        ({"shard_options": {"max_task_retries": 1}}, "cannot set 'max_task_retries'"),
        ({"worker_options": {"cpus": 1}}, "worker_options: .*cpus"),
        ({"worker_options": {"num_cpus": "1"}}, "worker_options: .*num_cpus"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ow.OpwrightError, match=message):
        Cluster(1, **settings)


def test_a_packs_lookup_trains_on_shards():
    pack = ow.load(Path(__file__).parents[1] / "specs/lookups.yaml")
    one, many = (Recommender(bags=pack.weighted) for _ in range(2))
    _, expected = trained(one, one.batches(SIZES, joined=2))
    with Cluster(2, 2) as cluster:
        _, state = trained(many, many.batches(SIZES), cluster=cluster)
    assert_same_state(state, expected, 1e-11)
