"""Carries a cluster's calls as those of Ray actors, and says which process has died."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from ..runtime.cluster.transport import Process, ProcessDiedError, Reply, Role
from ..runtime.core import InvalidArgumentError, set_num_threads
from ..runtime.core.calls.cpus import usable_cpus

# Without reserved CPUs an actor can always be placed, so a small Ray is never waited for.
_DEFAULTS = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}


class _Host:
    """The actor. It makes its object in a method, so that a failure is an ordinary error."""

    def start(self, factory: Callable[[], object], threads: int, process_count: int) -> str:
        if "OPWRIGHT_NUM_THREADS" not in os.environ:
            set_num_threads(threads or max(1, usable_cpus() // process_count))
        self._served = factory()
        return f"pid {os.getpid()} on {socket.gethostname()}"

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self._served, method)(*arguments)

    def call_for_one(self, method: str, *arguments: object) -> Any:
        """Ray takes a list for the parts only where there are several."""
        return self.call(method, *arguments)[0]


_Actor = ray.remote(max_restarts=0, max_task_retries=0, enable_task_events=False)(_Host)


class RayTransport:
    def __init__(
        self, options: Mapping[Role, Mapping[str, Any]], process_count: int, timeout: float
    ) -> None:
        self._options = {role: _DEFAULTS | dict(given) for role, given in options.items()}
        self._process_count = process_count
        self._timeout = timeout
        for role, given in self._options.items():
            try:
                _Actor.options(**given)
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"Cluster: {role}_options: {error}") from None

    def start(self, role: Role, count: int, factory: Callable[[], object]) -> list[Process]:
        options: Mapping[str, Any] = self._options[role]
        arguments = (factory, int(options["num_cpus"] or 0), self._process_count)
        started = [Process(f"{role} {n}", _Actor.options(**options).remote()) for n in range(count)]
        try:
            places = self.results([Reply(p, p.handle.start.remote(*arguments)) for p in started])
        except BaseException as error:
            for process in started:
                self.stop(process)
            if isinstance(error, ProcessDiedError):
                error.args = (f"at start-up, {error}; can Ray provide {dict(options)}?",)
            raise
        return [p._replace(name=f"{p.name} ({at})") for p, at in zip(started, places, strict=True)]

    def stop(self, process: Process) -> None:
        if ray.is_initialized():  # or Ray would start itself anew
            ray.kill(process.handle)

    def submit(self, process: Process, method: str, *arguments: object) -> Reply:
        return Reply(process, process.handle.call.remote(method, *_passed(arguments)))

    def submit_for_parts(
        self, process: Process, count: int, method: str, *arguments: object
    ) -> list[Reply]:
        if count == 1:
            tokens = [process.handle.call_for_one.remote(method, *_passed(arguments))]
        else:
            call = process.handle.call.options(num_returns=count)
            tokens = call.remote(method, *_passed(arguments))
        return [Reply(process, token) for token in tokens]

    def results(self, replies: Sequence[Reply]) -> list[Any]:
        tokens, timeout = [reply.token for reply in replies], self._patience(replies)
        try:
            values: list[Any] = ray.get(tokens, timeout=timeout)
            return values
        except GetTimeoutError:
            pass
        except RayError:
            if not any(isinstance(_failure(reply), ProcessDiedError) for reply in replies):
                ray.wait(tokens, num_returns=len(tokens), timeout=timeout, fetch_local=False)
        failures = list(filter(None, map(_failure, replies)))
        if deaths := [each for each in failures if isinstance(each, ProcessDiedError)]:
            raise deaths[0]
        ended, _ = ray.wait(tokens, num_returns=len(tokens), timeout=0, fetch_local=False)
        silent = [reply for reply in replies if reply.token not in ended]
        if silent or not failures:
            raise _silence(silent or replies, timeout)
        raise failures[0]

    def first_to_end(self, replies: Sequence[Reply]) -> Reply:
        timeout = self._patience(replies)
        ended, _ = ray.wait([reply.token for reply in replies], timeout=timeout)
        if not ended:
            raise _silence(replies, timeout)
        return next(reply for reply in replies if reply.token == ended[0])

    def _patience(self, replies: Sequence[Reply]) -> float:
        """A worker may be waiting for a shard, and must have the time to say so."""
        is_for_worker = any(reply.process.name.startswith("worker") for reply in replies)
        return self._timeout * (2 if is_for_worker else 1)


def _passed(arguments: Sequence[object]) -> list[object]:
    return [each.token if isinstance(each, Reply) else each for each in arguments]


def _failure(reply: Reply) -> BaseException | None:
    """What a call has raised, if it has ended."""
    try:
        ray.get(reply.token, timeout=0)
    except GetTimeoutError:
        return None
    except RayError as error:
        cause: BaseException = error
        while isinstance(cause, RayTaskError):
            cause = cause.cause
        if not isinstance(cause, RayError):
            cause.add_note(f"in {reply.process.name}")
            return cause
        # A task's own error from Ray is that an argument was lost, with the machine that held it.
        fate = "died" if cause is error else "lost data that another process had for it"
        death = ProcessDiedError(f"{reply.process.name} {fate}")
        death.__cause__ = cause
        return death
    return None


def _silence(replies: Sequence[Reply], seconds: float) -> ProcessDiedError:
    names = ", ".join(reply.process.name for reply in replies)
    return ProcessDiedError(f"{names} did not answer within {seconds:g} seconds")
