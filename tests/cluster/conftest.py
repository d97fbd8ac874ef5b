import pytest
from in_process_cluster import InProcessCluster

import opwright as ow


@pytest.fixture
def cluster():
    with InProcessCluster(3) as made:
        yield made


@pytest.fixture
def tf():
    with ow.Ops.create(ow.Graph()) as ops:
        yield ops
