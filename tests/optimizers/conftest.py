import pytest
from optimizers.harness import Mode


def _entered(kind):
    mode = Mode(kind)
    with mode.tf:
        yield mode


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    yield from _entered(request.param)


@pytest.fixture
def eager():
    yield from _entered("eager")


@pytest.fixture
def graph():
    yield from _entered("graph")
