"""Connects this process to Ray, and starts a private one if need be."""

from __future__ import annotations

import faulthandler
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.pool import ThreadPool
from typing import ClassVar
from unittest.mock import patch

import ray
from ray._private import node, ray_constants

from ..runtime.core import FailedPreconditionError, InvalidArgumentError
from ..runtime.core.locks import new_lock

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name it holds on Linux too, and is Ray's only switch for binding to loopback.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class Connection:
    """A process has one connection to Ray. If it was made here, the last release ends it."""

    _lock = new_lock()
    _holders: ClassVar[set[Connection]] = set()
    _address: ClassVar[str | None] = None

    def __init__(self, address: str | None, cpus: int) -> None:
        if address is not None and (not isinstance(address, str) or address in ("", "local")):
            raise InvalidArgumentError(
                f"Cluster: address must be a running Ray's, such as 'auto', but is {address!r}"
            )
        with self._lock:
            if not ray.is_initialized():
                self._holders.clear()
                address = address or os.environ.get("RAY_ADDRESS") or "local"
                with _process_state_kept():
                    _start_local(cpus) if address == "local" else _connect(address)
                Connection._address = address
                self._holders.add(self)
            elif address not in (None, "auto", self._address if self._holders else None):
                raise FailedPreconditionError(
                    f"this process is connected to Ray already, so cannot connect to {address!r};"
                    " leave the address out to use that one"
                )
            elif self._holders:
                self._holders.add(self)

    def release(self) -> None:
        with self._lock:
            if self in self._holders:
                self._holders.remove(self)
                if not self._holders:
                    with _process_state_kept():
                        ray.shutdown()

    @classmethod
    def is_local(cls) -> bool:
        """Whether Ray was started here."""
        return bool(cls._holders) and cls._address == "local"


@contextmanager
def _process_state_kept() -> Iterator[None]:
    """Undo what Ray, on connecting or leaving, changes of the program's own settings."""
    logger, handler = logging.getLogger("ray"), signal.getsignal(signal.SIGTERM)
    with ExitStack() as undo:
        undo.enter_context(patch.dict(os.environ))
        undo.callback(logger.setLevel, logger.level)
        # Its C++ handlers take SIGTERM too, from any thread, and leave the default when they go.
        undo.enter_context(patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        if handler is not None and _is_main_thread():
            undo.callback(signal.signal, signal.SIGTERM, handler)
        if not faulthandler.is_enabled():
            undo.callback(faulthandler.disable)
        yield


def _connect(address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise FailedPreconditionError(f"cannot connect to Ray at {address!r}: {error}") from error


def _start_local(cpus: int) -> None:
    with ExitStack() as patches:
        patches.enter_context(patch.dict(os.environ, _LOCAL_ENVIRONMENT))
        # Ray has read that switch already, when it was imported.
        patches.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Even with no dashboard and no statistics, this server asks clouds' metadata addresses
        # where it is running. Nothing here needs it.
        patches.enter_context(patch.object(node.Node, "start_api_server"))
        options = {"num_cpus": cpus, "num_gpus": 0, "include_dashboard": False}
        start = partial(ray.init, address="local", logging_level=logging.WARNING, **options)
        start() if _is_main_thread() else _lasting_thread().apply(start)


@cache
def _lasting_thread() -> ThreadPool:
    """On Linux, Ray's processes are killed when the thread that started them ends."""
    return ThreadPool(1)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
