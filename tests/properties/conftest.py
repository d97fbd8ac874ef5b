"""The switch between the quick form of these tests and the long one, `make fuzz`."""

import os

import pytest


@pytest.fixture(scope="session")
def examples():
    """How many to draw. Each test scales it to its own cost."""
    return int(os.environ.get("OPWRIGHT_EXAMPLES") or 40)


@pytest.fixture(scope="session")
def seed(pytestconfig):
    return str(pytestconfig.getoption("hypothesis_seed") or 0)
