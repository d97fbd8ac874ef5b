"""A cluster whose processes are Ray actors."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from ..runtime.cluster import Cluster as BaseCluster
from ..runtime.cluster.transport import Role
from ..runtime.core import InvalidArgumentError
from .actors import RayTransport
from .connection import Connection

# With any of these a call could be repeated, run beside another, or outlive its session.
_FORBIDDEN = (
    *("max_restarts", "max_task_retries", "max_concurrency", "allow_out_of_order_execution"),
    *("lifetime", "name", "get_if_exists"),
)


class Cluster(BaseCluster):
    """Give it to a `Trainer`, or ask it for a `session`.

    Args:
        shards: How many processes hold the variables.
        workers: How many take training steps. With none, this process takes them.
        address: A running Ray's. Without one it uses the Ray that this process is connected to,
            or else that of `RAY_ADDRESS`, or else starts one that listens on loopback alone, and
            stops it on `close`.
        synchronous: Whether a step combines one batch from each worker, or each steps on its own.
        max_restarts: How often in a row a `Trainer` resumes from the same checkpoint.
        timeout: The seconds after which a process that has not answered counts as dead.
        shard_options: Ray's options for each shard's actor, such as `num_cpus` and `memory`.
        worker_options: The same for each worker's.
    """

    def __init__(
        self,
        shards: int,
        workers: int = 0,
        *,
        address: str | None = None,
        synchronous: bool = True,
        max_restarts: int = 3,
        timeout: float = 600,
        shard_options: Mapping[str, Any] | None = None,
        worker_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(shards, workers, synchronous=synchronous, max_restarts=max_restarts)
        if not isinstance(timeout, Real) or not 0 < timeout < 1e9:
            raise InvalidArgumentError(
                f"Cluster: timeout must be a positive number of seconds, but is {timeout!r}"
            )
        options: dict[Role, dict[str, Any]] = {
            "shard": _checked("shard_options", shard_options),
            "worker": _checked("worker_options", worker_options),
        }
        self._ray: RayTransport = RayTransport(options, self.shards + self.workers, float(timeout))
        self._connection: Connection = Connection(address, self.shards + self.workers)

    def close(self) -> None:
        """End the processes of all its sessions, and a local Ray that no other cluster uses."""
        super().close()
        self._connection.release()

    def _transport(self) -> RayTransport:
        return self._ray


def _checked(name: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    if options is not None and not isinstance(options, Mapping):
        raise InvalidArgumentError(f"Cluster: {name} must be a mapping, but is {options!r}")
    if forbidden := [key for key in options or () if key in _FORBIDDEN]:
        raise InvalidArgumentError(
            f"Cluster: {name} cannot set {forbidden[0]!r}, on which its guarantees depend"
        )
    return dict(options or {})
