"""A cluster whose processes are objects in this one. All that passes between them is pickled."""

import pickle
from itertools import count

from opwright.runtime.cluster import Cluster, ProcessDiedError
from opwright.runtime.cluster.transport import Process, Reply

_numbers = count()
_served = {}  # by handle, while the process lives
_clusters = {}


def _copied(value):
    return pickle.loads(pickle.dumps(value))


class _Outcome:
    def __init__(self, value=None, error=None):
        self.value, self.error = value, error

    def get(self):
        if self.error is not None:
            raise self.error
        return _copied(self.value)


class _Transport:
    """Calls run when they are submitted, and of several the last is said to end first."""

    def __init__(self, cluster):
        self.cluster = cluster

    def start(self, role, count, factory):
        processes = [Process(role, f"{role} {number}", next(_numbers)) for number in range(count)]
        _served.update({each.handle: _copied(factory)() for each in processes})
        _clusters[self.cluster].processes += processes
        return processes

    def stop(self, process):
        _served.pop(process.handle, None)

    def submit(self, process, method, *arguments):
        cluster = _clusters[self.cluster]
        cluster.calls.append((process.name, method, arguments))
        if cluster.is_fatal(process.name, method):
            self.stop(process)
        try:
            if process.handle not in _served:
                raise ProcessDiedError(f"{process.name} died")
            given = [a.token.get() if isinstance(a, Reply) else _copied(a) for a in arguments]
            outcome = _Outcome(_copied(getattr(_served[process.handle], method)(*given)))
        except Exception as error:
            outcome = _Outcome(error=_copied(error))
        return Reply(process, outcome, 0)

    def submit_for_parts(self, process, count, method, *arguments):
        whole = self.submit(process, method, *arguments).token
        values = [None] * count if whole.error else whole.value
        assert len(values) == count
        return [Reply(process, _Outcome(value, whole.error), 0) for value in values]

    def results(self, replies):
        return [reply.token.get() for reply in replies]

    def first_to_end(self, replies):
        return replies[-1]


class InProcessCluster(Cluster):
    """`calls` lists every call. A process dies just before one that `is_fatal` chooses."""

    def __init__(self, *counts, **settings):
        super().__init__(*counts, **settings)
        self.calls, self.processes = [], []
        self.is_fatal = lambda name, method: False
        self._number = next(_numbers)
        _clusters[self._number] = self

    def kill_at(self, name, method, *occurrences):
        """Have `name` die at these of its next calls of `method`, or of any, counted from 1."""
        seen = count(1)
        self.is_fatal = lambda callee, called: (
            callee == name and method in (None, called) and next(seen) in occurrences
        )

    def requests(self):
        """The shard of each request since this was last called."""
        names = [name for name, method, _ in self.calls if method == "run" and "shard" in name]
        self.calls.clear()
        return [int(name.split()[1]) for name in names]

    def living(self):
        return [process.name for process in self.processes if process.handle in _served]

    def _transport(self):
        return _Transport(self._number)
