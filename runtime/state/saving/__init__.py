"""Checkpoints and exported graphs. docs/checkpoints.md gives their formats."""

from .folder import kept_checkpoints, latest_checkpoint
from .graph_export import export_graph
from .graph_import import import_graph
from .saver import Saver

__all__ = ["Saver", "export_graph", "import_graph", "kept_checkpoints", "latest_checkpoint"]
