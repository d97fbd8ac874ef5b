"""Imports, threads and forks beside PyTorch, and the example and page that users start from."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from doc_blocks import run_blocks

import opwright as ow
from opwright.torch import op

ROOT = Path(__file__).parents[2]
OURS_FIRST = """
import numpy as np, opwright as ow
ow.set_num_threads(2)
ow.ops.math.exp(np.zeros(2**20, "float32"))
"""
WORKERS = """
import os, torch, opwright.torch
torch.set_num_threads(2)
exp, x = opwright.torch.op("Exp"), torch.zeros(2**20)
torch.exp(x)
threads = os.listdir("/proc/self/task") if os.path.isdir("/proc") else None
assert exp(x).sum() == 2**20
assert threads is None or threads == os.listdir("/proc/self/task"), "a second pool was started"

def collate(batch):
    torch.set_num_threads(2)
    return exp(x)[-1].item()

loader = torch.utils.data.DataLoader(
    range(4), num_workers=2, collate_fn=collate, multiprocessing_context="fork"
)
assert list(loader) == [1] * 4
"""


def run_python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("before", ["", OURS_FIRST], ids=["torch first", "opwright first"])
def test_forked_workers_run_threaded_ops(before):
    result = run_python(before + WORKERS)
    assert result.returncode == 0, result.stderr


def test_without_torch_there_is_one_sentence():
    result = run_python("import sys; sys.modules['torch'] = None; import opwright.torch")
    assert result.stderr.splitlines()[-1].startswith("ImportError: opwright.torch needs PyTorch")


@pytest.fixture
def set_torch_threads(set_num_threads):
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_the_thread_count_follows_torchs_and_changes_no_bit(set_torch_threads):
    x, results = torch.randn(512, 1024), []
    for count in (1, 3, 2):
        set_torch_threads(count)
        results.append(op("Softmax")(x))
        assert ow.get_num_threads() == count
    assert all(torch.equal(result, results[0]) for result in results)


def test_an_update_leaves_denormals_alive_in_torchs_threads():
    op("ApplyGradientDescent")(torch.ones(2**20), 0.5, torch.ones(2**20))
    assert (torch.full((2**20,), 1e-30) * 1e-10).all()


def test_the_example_learns_a_sparse_model(capsys, set_torch_threads):
    set_torch_threads(1)  # on a busy machine, OpenMP's barriers make small steps crawl
    runpy.run_path(str(ROOT / "examples" / "pytorch_ftrl.py"), run_name="__main__")
    printed = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < 0.8 * losses[0]
    assert 100 < int(re.search(r"(\d+) of 10000", printed)[1]) < 2000


def test_the_page_runs(tmp_path):
    page = (ROOT / "docs" / "pytorch.md").read_text("utf-8")
    assert run_blocks(page, tmp_path, Path(sys.executable).parent) == 1
