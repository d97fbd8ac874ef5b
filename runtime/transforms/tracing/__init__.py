"""Traces eager Python into graphs, so that later calls run as one plan."""

from .function import Function, function

__all__ = ["Function", "function"]
