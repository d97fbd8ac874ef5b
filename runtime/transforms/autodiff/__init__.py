"""Reverse-mode gradients of graphs and of recorded eager code."""

from .slices import IndexedSlices
from .sums import Aggregation
from .traversal import Gating, gradients

__all__ = ["Aggregation", "Gating", "IndexedSlices", "gradients"]
