"""Training on Ray, with variables in shards and steps on workers. See docs/ray.md."""

import sys as _sys
from importlib.util import find_spec as _find_spec
from unittest.mock import patch as _patch

if _find_spec("ray") is None:
    raise ImportError("opwright.ray needs Ray: run `pip install 'opwright[ray]'`.")

from ..runtime.cluster import ClusterSession, ProcessDiedError, ShardUsage

with _patch.object(_sys, "excepthook", _sys.excepthook):  # which importing Ray replaces
    from .cluster import Cluster

__all__ = ["Cluster", "ClusterSession", "ProcessDiedError", "ShardUsage"]
