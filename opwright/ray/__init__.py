"""Training on Ray, with variables in shards and steps on workers. See docs/ray.md."""

from importlib.util import find_spec as _find_spec

if _find_spec("ray") is None:
    raise ImportError("opwright.ray needs Ray: run `pip install 'opwright[ray]'`.")

from ..runtime.cluster import ClusterSession, ProcessDiedError, ShardUsage
from .cluster import Cluster

__all__ = ["Cluster", "ClusterSession", "ProcessDiedError", "ShardUsage"]
