"""opwright installed outside the checkout. Each way of installing compiles the whole library."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from doc_blocks import run_blocks

ROOT = Path(__file__).resolve().parents[2]
RUN_AN_OP = """
import sys
import numpy as np
import opwright as ow

assert ow.__file__.startswith(sys.prefix), ow.__file__
tf = ow.Ops.create()
w = tf.variable(np.ones((3, 1), "float32"))
accum = tf.variable(np.full((3, 1), 7, "float32"))
tf.train.resource_sparse_apply_adagrad(w, accum, 2.0, np.full((1, 1), 3, "float32"), np.array([1]))
print(w.numpy().ravel().tolist())
"""
UPDATED = "[1.0, -0.5, 1.0]\n"  # 1 - 2 * 3 / sqrt(7 + 3 * 3)


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(requirement, venv, env=None):
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    pins = ROOT / "requirements-dev.txt"
    run(*pip, "install", "--no-compile", "-c", pins, requirement, cwd=venv, env=env)


def run_without_a_compiler(venv, program, *arguments):
    return run(venv / "bin" / program, *arguments, cwd=venv, env={"PATH": str(venv / "bin")})


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, less whatever git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", cwd=folder)
    run(*git, "add", ".", cwd=folder)
    run(*git, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Given no option, `build` makes the sdist, and then the wheel from that, both in isolation."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def wheel_venv(wheel, tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    install(wheel, venv)
    return venv


def test_the_wheel_serves_every_python_from_3_11(wheel):
    assert "-cp311-abi3-" in wheel.name


def test_the_wheel_holds_the_package_and_no_more(wheel, repository):
    native = repository / "opwright/runtime/native"
    expected = {native / "_native.abi3.so", native / "_dispatch.abi3.so"}
    for folder, _, names in os.walk(repository / "opwright", followlinks=True):
        if Path(folder) == native:
            names = [name for name in names if name.endswith((".py", ".pyi"))]
        if "__pycache__" not in folder:
            expected.update(Path(folder, name) for name in names)
    with zipfile.ZipFile(wheel) as archive:
        found = {repository / name for name in archive.namelist() if ".dist-info/" not in name}
    assert found == expected


def test_the_wheel_runs_an_op_without_a_compiler(wheel_venv):
    assert run_without_a_compiler(wheel_venv, "python", "-c", RUN_AN_OP) == UPDATED


def test_the_tutorial_works_word_for_word_and_its_wheel_needs_no_compiler(wheel_venv, tmp_path):
    run(wheel_venv / "bin/python", "-m", "ensurepip", cwd=tmp_path)
    assert run_blocks((ROOT / "docs/tutorial.md").read_text(), tmp_path, wheel_venv / "bin") == 4
    code = "import numpy as np, my_ops; print(float(my_ops.squareplus(np.float64(1.5))))"
    assert run_without_a_compiler(wheel_venv, "python", "-c", code) == "2.0\n"


def test_an_install_from_a_git_url_runs_an_op(repository, tmp_path):
    venv = tmp_path / "venv"
    # The wheel has proved the optimised build, and this one is several times quicker.
    install(f"git+{repository.as_uri()}", venv, env={**os.environ, "OPWRIGHT_CFLAGS": "-O0"})
    assert run_without_a_compiler(venv, "python", "-c", RUN_AN_OP) == UPDATED
