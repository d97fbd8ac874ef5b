import pytest

import opwright as ow


@pytest.fixture(params=[ow.EagerSession, ow.Graph], ids=["eager", "graph"])
def env(request):
    """A fresh environment of each kind, which is current."""
    with request.param().base_scope as scope:
        yield scope.env


@pytest.fixture
def tf(env):
    return ow.Ops.create(env)


@pytest.fixture
def value(env):
    """Gives the array of an operand of `env`."""
    return ow.Session(env).run if env.is_graph else lambda operand: operand.numpy()


@pytest.fixture
def recording(env):
    if env.is_graph:
        yield
    else:
        with env.record():
            yield


@pytest.fixture
def graph():
    with ow.Graph().base_scope as scope:
        yield scope.env


@pytest.fixture
def eager():
    with ow.EagerSession().base_scope as scope:
        yield scope.env
