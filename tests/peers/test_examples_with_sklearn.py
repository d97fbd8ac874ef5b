"""examples/digits.py, and the AUC of examples/clicks.py against scikit-learn's."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.metrics import roc_auc_score

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_digits_reaches_95_percent_and_plots(tmp_path):
    command = [sys.executable, EXAMPLES / "digits.py", "--plot", tmp_path / "digits.png"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"test accuracy ([\d.]+)% on 450 images", result.stdout)[1]) >= 95
    assert imread(tmp_path / "digits.png").std() > 0.05


@pytest.mark.parametrize("decimals", [0, 6], ids=["ties", "distinct"])
def test_the_histogram_auc(monkeypatch, decimals):
    monkeypatch.syspath_prepend(EXAMPLES)
    from clicks import Model, report

    random = np.random.default_rng(0)
    labels = random.random(20_000) < 0.02
    logits = (random.normal(-8, 1, len(labels)) + labels).round(decimals)
    session = SimpleNamespace(run=lambda _, feeds: (feeds["logits"], 0.0))
    batches = ({"labels": labels[i::4], "logits": logits[i::4]} for i in range(4))
    auc = float(re.search(r"AUC ([\d.]+)", report(session, Model(*Model._fields), batches))[1])
    assert auc == pytest.approx(roc_auc_score(labels, logits), abs=1e-4)
