"""Whole programs that start their own Ray."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import psutil
from doc_blocks import run_blocks

ROOT = Path(__file__).parents[2]

LARGE_TABLE = """
import resource, sys, time
import opwright as ow
from opwright.ray import Cluster

with ow.Ops.create(graph := ow.Graph()) as tf:
    thirds = ow.partitioners.fixed_size_partitioner(3)
    table = ow.get_partitioned_variable("table", shape=[12_000_000, 16], partitioner=thirds)
    ids = tf.placeholder("int64", [None])
    loss = tf.math.mean(tf.math.square(table.gather(ids)), [0, 1])
    ow.optimizers.AdaGrad().minimize(loss, iteration=ow.training.global_step())

def batches():
    for step in range(10**6):
        if step == 4:
            print("training", flush=True)
        yield {ids: [step, 11_999_999 - step]}

with Cluster(3, 2) as cluster:
    with ow.training.Trainer(graph, loss=loss, cluster=cluster, checkpoint_dir=".") as trainer:
        result = trainer.train(batches())
        print(result.reason, flush=True)
        sys.stdin.read()
"""
PART_AND_SLOT = 2 * 4_000_000 * 16 * 4
RUNTIME = 200e6  # Python, NumPy, Ray and opwright

HEAD = """
import sys, ray
from opwright.ray import Cluster

with Cluster(1):
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@contextmanager
def running(code, folder):
    """The program, in a process group of its own as under a shell."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, env = [sys.executable, "-c", code], os.environ | {"RAY_USAGE_STATS_ENABLED": "1"}
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def is_loopback(address):
    parsed = ip_address(address.ip)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def test_a_local_ray_is_private_holds_no_whole_table_and_dies_with_its_program(tmp_path):
    with running(LARGE_TABLE, tmp_path) as program:
        assert program.stdout.readline() == "training\n"
        os.killpg(program.pid, signal.SIGINT)
        assert program.stdout.readline() == "interrupted\n"
        assert len(list(tmp_path.glob("*.safetensors"))) == 3

        driver = psutil.Process(program.pid)
        processes = [driver, *driver.children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert len(sockets) > 10
        assert all(is_loopback(end) for each in sockets for end in (each.laddr, each.raddr) if end)
        commands = [" ".join(process.cmdline()) for process in processes]
        assert not any("dashboard/dashboard.py" in each for each in commands)
        raylet = next(process for process in processes if process.name() == "raylet")
        assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"

        if sys.platform == "linux":
            peaks = sorted(map(peak_memory, processes))
            assert all(PART_AND_SLOT < peak < PART_AND_SLOT + RUNTIME for peak in peaks[-3:])
            assert peaks[-4] < RUNTIME
        # These hold nothing of ours, and spend a minute trying to report Ray's end before they go.
        agents = [
            each for each in raylet.children() if "agent" in " ".join(each.cmdline()[:3]).lower()
        ]
    _, survivors = psutil.wait_procs(set(processes) - set(agents), timeout=30)
    for agent in agents:
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    assert [each for each in survivors if each.status() != psutil.STATUS_ZOMBIE] == []


def test_the_click_example_on_a_running_ray(tmp_path):
    values = np.random.default_rng(0).integers(0, [2, 2, 5], (500, 3))
    rows = [f"{a},{b},{c},{a ^ b}\n" for a, b, c in values]
    (tmp_path / "data.csv").write_text("".join(["site,ad,noise,label\n", *rows]))

    def clicks(*flags):
        command = [sys.executable, ROOT / "examples/clicks.py", "data.csv", "--bits", "12", *flags]
        # Or Ray would look for this machine's outward address, to listen on it.
        env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with running(HEAD, tmp_path) as head:
        on_ray = ["--address", head.stdout.readline().strip(), "--shards", "3", "--workers", "2"]
        ours = clicks(*on_ray, "--batch-size", "32", "--checkpoints", "saved")
        head.stdin.close()
        assert head.wait(60) == 0
    assert ours == clicks("--batch-size", "64")
    assert ours == clicks("--batch-size", "32", "--checkpoints", "saved")


def test_the_guide(tmp_path):
    text = (ROOT / "docs/ray.md").read_text()
    assert run_blocks(text, tmp_path, Path(sys.executable).parent, kinds=("python",)) == 1
