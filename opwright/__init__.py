"""Ops written once in YAML, run as typed Python classes and vectorised C kernels."""
