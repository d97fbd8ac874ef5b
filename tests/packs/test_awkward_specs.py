"""Specs as people type them."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.cli import main

SPEC = Path(__file__).with_name("awkward.yml")
SUMMARY = 'Ends a comment */ and """ a string, in \\nu {{ 6*7 }} ways, 日本語 and "quotes"'
NAMES = ("lambda_", "in_", "double", "restrict", "i", "n", "scope_", "y1")


@pytest.fixture(scope="module")
def pack():
    return ow.load(SPEC)


def test_each_name_reaches_its_own_input_and_gradient(pack):
    tf = ow.Ops.create()
    inputs = {name: tf.variable(np.ones(9)) for name in NAMES}
    with tf.scope.env.record():
        op = pack.awkward(**inputs, nan=2.0, learning_rate=0.5)
    assert op.size_.numpy().tolist() == [255] * 9
    assert op.p.numpy().tolist() == [3e-9] * 9
    assert op.self_.numpy().all()
    slopes = ow.gradients(op.size_, list(inputs.values()))
    assert [slope.numpy()[0] for slope in slopes] == [2**k for k in range(8)]


def test_names_in_a_c_body(pack):
    assert pack.class_.options_(np.ones(2), 2.0, 4.0, 8.0).numpy().tolist() == [15, 15]
    assert pack.class_.Options_.__doc__ == "off"


def test_defaults_come_back_exactly(pack):
    attrs = pack.awkward(*[np.ones(1)] * 8, 1.0, 1.0).op.attrs
    wanted = {"tiny": 3e-9, "huge": math.inf, "zero": 0, "is_on": False, "sizes": (), "mode": "no"}
    assert repr({name: attrs[name] for name in wanted}) == repr(wanted)


def test_a_string_choice_survives_c(pack):
    op = pack.awkward(*[np.ones(1)] * 8, 1.0, 1.0, pack.Awkward.shape_(4.0), mode='*/"??/')
    assert (float(op.p), bool(op.self_)) == (4, False)


def test_prose_stays_text(pack):
    assert pack.Awkward.__doc__.splitlines()[0] == SUMMARY
    assert "lambda_: Its doc ends in a backslash \\\n" in pack.awkward.__doc__


def test_the_generated_package_passes_the_type_checker(tmp_path):
    assert main(["generate", str(SPEC), "-o", str(tmp_path / "awkward")]) == 0
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        tmp_path / "awkward",
    ]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
