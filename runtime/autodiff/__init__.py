"""Reverse-mode gradients of graphs and of recorded eager code."""

from .slices import IndexedSlices

__all__ = ["IndexedSlices"]
