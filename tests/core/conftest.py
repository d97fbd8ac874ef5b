import importlib
import subprocess
import sys
from pathlib import Path

import core_helpers
import pytest

import opwright as ow


@pytest.fixture(scope="session")
def extra(tmp_path_factory):
    """The generated package of core_ops.yaml."""
    folder = tmp_path_factory.mktemp("packs") / "core_ops"
    spec = Path(__file__).with_name("core_ops.yaml")
    subprocess.run([sys.executable, "-m", "opwright", "generate", spec, "-o", folder], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        return importlib.import_module(folder.name)


@pytest.fixture
def watchers():
    """Functions to call with the input of each Watch op that runs."""
    yield core_helpers.watchers
    core_helpers.watchers.clear()


@pytest.fixture
def eager():
    return ow.Ops.create(ow.EagerSession())


@pytest.fixture
def graph():
    return ow.Graph()


@pytest.fixture
def lazy(graph):
    """The accessor of `graph`."""
    return ow.Ops.create(graph)


@pytest.fixture
def session(graph):
    return ow.Session(graph)


@pytest.fixture(params=["eager", "lazy"], ids=["eager", "graph"])
def tf(request):
    """Run the test in both modes."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def evaluate(tf, session):
    """The value, as a list, of an operand of `tf` after the given updates."""

    def evaluate(operand, *updates):
        if tf.scope.env.is_eager:
            return operand.numpy().tolist()
        return session.run(operand, targets=updates).tolist()

    return evaluate
