"""Runs a graph whose variables live in other processes. docs/internals.md gives the overview.

Nothing here knows Ray: processes are reached through a `Transport`.
"""

from .cluster import Cluster
from .session import ClusterSession
from .shard import ShardUsage
from .transport import ProcessDiedError

__all__ = ["Cluster", "ClusterSession", "ProcessDiedError", "ShardUsage"]
