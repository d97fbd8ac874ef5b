"""All that a cluster needs of whatever starts processes and carries calls between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ..train.training.runners import ProcessDiedError as ProcessDiedError

Role: TypeAlias = Literal["shard", "worker"]


class Process(NamedTuple):
    """Holds one object, and calls its methods one at a time. It ends when nobody holds this."""

    role: Role
    name: str  # for errors
    handle: Any


class Reply(NamedTuple):
    """The result of a call, which may not have ended.

    Among another call's last arguments it stands for that result, which the caller need not get.
    """

    process: Process
    token: Any
    begun: float  # by `time.monotonic`


class Transport(Protocol):
    """It can be pickled, as can a `Process`. It never repeats a call, nor restarts a process."""

    def start(self, role: Role, count: int, factory: Callable[[], object]) -> list[Process]:
        """Processes that are ready, each with its own result of `factory`."""

    def stop(self, process: Process) -> None:
        """End a process at once, if it has not ended."""

    def submit(self, process: Process, method: str, *arguments: object) -> Reply: ...

    def submit_for_parts(
        self, process: Process, count: int, method: str, *arguments: object
    ) -> list[Reply]:
        """Call a method that returns a list of `count` things, each to go its own way."""

    def results(self, replies: Sequence[Reply]) -> list[Any]:
        """Wait until all have ended. Raises a `ProcessDiedError`, or else what a method raised."""

    def first_to_end(self, replies: Sequence[Reply]) -> Reply:
        """Wait for any of these, which are listed oldest first."""
