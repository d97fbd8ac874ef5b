"""The gallery as a wheel, on a machine without a compiler."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from gallery_calls import GALLERY, UPDATES, calls
from orders import dense

import opwright as ow
from opwright.cli import main


def results(pack, name, dtype):
    """The state after an update, or else the outputs and the gradients."""
    inputs, attrs = calls(3, dtype)[name]
    if name in UPDATES:
        state = [ow.Ops.create().variable(x) for x in inputs[: UPDATES[name]]]
        getattr(pack, name)(*state, *inputs[len(state) :])
        return [variable.numpy() for variable in state]
    tf = ow.Ops.create(graph := ow.Graph())
    xs = [tf.constant(x) for x in inputs]
    ys = list(getattr(pack, name)(*xs, **attrs).op.outputs)
    with ow.Session(graph) as session:
        gradients = ow.gradients(ys[-1], [x for x in xs if x.dtype == dtype])
        return session.run([*ys, *map(dense, gradients)])


def all_results(pack):
    return {(name, t): results(pack, name, t) for name in calls(1) for t in ("float32", "float64")}


def python(*arguments, cwd, **environment):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def test_the_wheel_has_every_dtype_and_gradient(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CFLAGS", "-O0")  # many times quicker to build
    project, site = tmp_path / "gallery", tmp_path / "site"
    assert main(["new", str(project)]) == 0
    shutil.copy(GALLERY, project / "specs")
    python("-c", "from setuptools.build_meta import build_wheel; build_wheel('.')", cwd=project)
    shutil.unpack_archive(*project.glob("*.whl"), site, "zip")
    here = Path(__file__).parent
    code = (
        f"import pickle, sys; sys.path += {[str(here), str(here.parent)]}\n"
        "import gallery, test_gallery_wheel as test\n"
        "pickle.dump(test.all_results(gallery), sys.stdout.buffer)"
    )
    found = pickle.loads(python("-c", code, cwd=site, PATH="", CC="no-compiler"))
    np.testing.assert_equal(found, all_results(ow.load(GALLERY)))
