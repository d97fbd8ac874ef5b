"""Carries a cluster's calls as those of Ray actors, and says which process has died."""

from __future__ import annotations

import os
import pickle
import socket
import traceback
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from time import monotonic
from typing import Any, NamedTuple

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError

from ..runtime.cluster.transport import Process, ProcessDiedError, Reply, Role
from ..runtime.core import InvalidArgumentError, OpwrightError, get_num_threads, set_num_threads
from ..runtime.core.calls.cpus import usable_cpus
from ..runtime.core.calls.library import library
from .connection import Connection

# Without reserved CPUs an actor can always be placed, so a small Ray is never waited for. But Ray
# places at random an actor that asks for nothing at all, whatever its strategy.
_DEFAULTS = {"num_cpus": 0, "memory": 2**20, "scheduling_strategy": "SPREAD"}


class _Failure(NamedTuple):
    """What a method raised. As a value, Ray neither wraps it nor prints the copies left unread."""

    error: Exception


class _Host:
    """The actor."""

    def start(self, factory: Callable[[], object], threads: int, neighbours: int) -> str:
        """`neighbours` counts the cluster's processes on one machine."""
        if "OPWRIGHT_NUM_THREADS" in os.environ:
            threads = get_num_threads()
        # Always set, since Ray has left BLAS one thread for each reserved CPU, or just one.
        threads = threads or max(1, usable_cpus() // neighbours)
        set_num_threads(min(threads, library().lib.OW_MAX_THREADS))
        self._served = factory()
        return f"pid {os.getpid()} on {socket.gethostname()}"

    def call(self, request: tuple[Any, ...], *fetched: object) -> Any:
        method, *arguments = request
        try:
            return getattr(self._served, method)(*arguments, *fetched)
        except Exception as error:
            return _Failure(_portable(error))

    def call_for_parts(self, count: int, request: tuple[Any, ...], *fetched: object) -> Any:
        result = self.call(request, *fetched)
        parts = [result] * count if isinstance(result, _Failure) else result
        return parts if count > 1 else parts[0]  # Ray unpacks only several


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
        machines = sum(node["Alive"] for node in ray.nodes())
        arguments = (factory, int(options["num_cpus"] or 0), ceil(self._process_count / machines))
        if Connection.is_local():  # reserving its CPUs would only keep a later session waiting
            options = {**options, "num_cpus": 0}
        started = [
            Process(role, f"{role} {n}", _Actor.options(**options).remote()) for n in range(count)
        ]
        try:
            places = self.results([_reply(p, p.handle.start.remote(*arguments)) for p in started])
        except BaseException as error:
            for process in started:
                self.stop(process)
            if isinstance(error, ProcessDiedError):
                error.args = (f"{error} at start-up, with the options {dict(options)}",)
            raise
        return [p._replace(name=f"{p.name} ({at})") for p, at in zip(started, places, strict=True)]

    def stop(self, process: Process) -> None:
        if ray.is_initialized():  # or Ray would start itself anew
            ray.kill(process.handle)

    def submit(self, process: Process, method: str, *arguments: object) -> Reply:
        return _reply(process, process.handle.call.remote(*_passed(method, arguments)))

    def submit_for_parts(
        self, process: Process, count: int, method: str, *arguments: object
    ) -> list[Reply]:
        call = process.handle.call_for_parts.options(num_returns=count)
        tokens = call.remote(count, *_passed(method, arguments))
        return [_reply(process, token) for token in (tokens if count > 1 else [tokens])]

    def results(self, replies: Sequence[Reply]) -> list[Any]:
        timeout = self._patience(replies)
        try:
            values: list[Any] = ray.get([reply.token for reply in replies], timeout=timeout)
        except RayError as error:
            raise _blame(replies, timeout) from error
        errors = []
        for reply, value in zip(replies, values, strict=True):
            if isinstance(value, _Failure):
                value.error.add_note(f"in {reply.process.name}")
                errors.append(value.error)
        if errors:
            raise next((each for each in errors if isinstance(each, ProcessDiedError)), errors[0])
        return values

    def first_to_end(self, replies: Sequence[Reply]) -> Reply:
        oldest, patience = replies[0], self._patience(replies)
        left = max(0, oldest.begun + patience - monotonic())
        # The others must not hide for ever that one has stopped answering.
        tokens = [reply.token for reply in (replies if left else [oldest])]
        ended, _ = ray.wait(tokens, timeout=left, fetch_local=False)
        if not ended:
            raise _silence([oldest], patience)
        return next(reply for reply in replies if reply.token == ended[0])

    def _patience(self, replies: Sequence[Reply]) -> float:
        """A worker may be waiting for a shard, and must have the time to say so."""
        return self._timeout * (2 if any(each.process.role == "worker" for each in replies) else 1)


def _reply(process: Process, token: object) -> Reply:
    return Reply(process, token, monotonic())


def _passed(method: str, arguments: Sequence[object]) -> list[object]:
    """Ray serialises each argument at a fixed cost, but looks for its references only among them."""
    plain = [each for each in arguments if not isinstance(each, Reply)]
    return [(method, *plain), *(each.token for each in arguments if isinstance(each, Reply))]


def _portable(error: Exception) -> Exception:
    """Pickling drops the traceback, and fails for some classes."""
    if isinstance(error, OpwrightError):
        return error
    report = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(report)
    copy.add_note(report)
    return copy


def _blame(replies: Sequence[Reply], timeout: float) -> ProcessDiedError:
    """Ray has failed one of these calls, or else some have run out of time."""
    silent = []
    for reply in replies:
        try:
            ray.get(reply.token, timeout=0)
        except GetTimeoutError:
            silent.append(reply)
        except RayActorError:
            return ProcessDiedError(f"{reply.process.name} died")
        except RayError as error:  # such as data that was lost with its machine
            reason = str(error).strip().splitlines()[-1]
            return ProcessDiedError(f"{reply.process.name} failed in Ray ({reason})")
    return _silence(silent or replies, timeout)


def _silence(replies: Sequence[Reply], seconds: float) -> ProcessDiedError:
    names = ", ".join(reply.process.name for reply in replies)
    return ProcessDiedError(f"{names} did not answer within {seconds:g} seconds")
