"""Exporting graphs to TensorFlow. This needs protobuf, but not TensorFlow itself."""

from .export import to_graph_def

__all__ = ["to_graph_def"]
