"""What a Cluster asks of Ray, and what it leaves of the program."""

import subprocess
import sys
from unittest.mock import Mock

import pytest
import ray
from ray._common.utils import resources_from_ray_options

import opwright as ow
from opwright.ray import Cluster, actors

PROGRAM = """
import faulthandler, logging, os, signal, sys, threading
import numpy as np, opwright as ow

seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
sys.excepthook = hook = lambda *error: sys.__excepthook__(*error)
from opwright.ray import Cluster
from opwright.runtime.core.calls.cpus import usable_cpus
from threadpoolctl import threadpool_info

def state():
    signal.raise_signal(signal.SIGTERM)
    return {*os.environ.items(), sys.excepthook, logging.getLogger("ray").level, faulthandler.is_enabled()}

class Threads:
    def count(self):
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

with ow.Ops.create(graph := ow.Graph()) as tf:
    variable = tf.variable(np.ones(3))
before, made = state(), []
starter = threading.Thread(target=lambda: made.append(Cluster(1, shard_options={"num_cpus": 3})))
if sys.argv[1] == "main":
    starter.run()
else:
    starter.start()
    starter.join()
with made[0] as cluster:
    assert (now := state()) == before and hook in now, now ^ before
    (probe,) = cluster._ray.start("shard", 1, Threads)
    assert set(*cluster._ray.results([cluster._ray.submit(probe, "count")])) == {min(3, usable_cpus())}
    if sys.argv[1] == "main":
        with cluster.session(graph) as second:
            assert second.run(variable).tolist() == [1, 1, 1]
assert state() == before and len(seen) == 3
"""


@pytest.mark.parametrize("thread", ["main", "thread"])
def test_a_local_ray_leaves_the_program_alone_and_has_room(thread, tmp_path):
    command = [sys.executable, "-c", PROGRAM, thread]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "SIGTERM received" not in result.stderr


@pytest.fixture
def init(monkeypatch):
    """Ray is never reached."""
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", Mock())
    monkeypatch.setattr(ray, "init", Mock())
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return ray.init


@pytest.mark.parametrize(
    ("variable", "given", "used"),
    [
        ("head.invalid:1", None, "head.invalid:1"),
        ("head.invalid:1", "other.invalid:2", "other.invalid:2"),
        ("local", None, "local"),
        ("", None, "local"),
    ],
)
def test_the_address(init, monkeypatch, variable, given, used):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with Cluster(1, address=given):
        assert init.call_args.kwargs["address"] == used


def test_actors_ask_for_something_so_that_ray_spreads_them(init, monkeypatch):
    with Cluster(4, 4, address="head.invalid:1") as cluster:
        monkeypatch.setattr(actors, "_Actor", actor := Mock())
        monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": n < 4} for n in range(5)])
        monkeypatch.setattr(ray, "get", lambda tokens, timeout: ["there"] * len(tokens))
        cluster._ray.start("shard", 4, object)
    options = actor.options.call_args.kwargs
    assert options["scheduling_strategy"] == "SPREAD" and options["num_cpus"] == 0
    assert any(resources_from_ray_options(options).values())
    actor.options().remote().start.remote.assert_called_with(object, 0, 2)


@pytest.mark.parametrize(("reserved", "cpus", "threads"), [(0, 600, 256), (300, 8, 256), (0, 8, 4)])
def test_threads_of_an_actor(monkeypatch, reserved, cpus, threads):
    monkeypatch.delenv("OPWRIGHT_NUM_THREADS", raising=False)
    monkeypatch.setattr(actors, "usable_cpus", lambda: cpus)
    monkeypatch.setattr(actors, "set_num_threads", setter := Mock())
    actors._Host().start(ow.Graph, reserved, 2)
    setter.assert_called_once_with(threads)
