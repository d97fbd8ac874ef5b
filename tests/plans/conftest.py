from pathlib import Path

import plan_helpers
import pytest

import opwright as ow
from opwright.runtime.core.calls.record import Record
from opwright.runtime.execution.run import Run


@pytest.fixture(scope="session")
def mine():
    return ow.load(Path(__file__).with_name("plan_ops.yaml"))


@pytest.fixture
def noted():
    """The input of each Note that has run."""
    plan_helpers.noted.clear()
    return plan_helpers.noted


@pytest.fixture
def graph():
    return ow.Graph()


@pytest.fixture
def tf(graph):
    return ow.Ops.create(graph)


@pytest.fixture
def session(graph):
    return ow.Session(graph)


@pytest.fixture
def python_work(monkeypatch):
    """The types of the ops that Python runs, and "Record" for each call that it prepares."""
    work = []
    run_task, prepare = Run._run_task, Record.__init__

    def counted_run(self, task):
        work.append(task.instruction.node.type)
        run_task(self, task)

    def counted_prepare(self, *arguments, **keywords):
        work.append("Record")
        prepare(self, *arguments, **keywords)

    monkeypatch.setattr(Run, "_run_task", counted_run)
    monkeypatch.setattr(Record, "__init__", counted_prepare)
    return work
