"""The body of `ReportUninitialized`."""

from ...runtime.core.dtypes import Array


def report_uninitialized(names: Array, is_initialized: Array) -> Array:
    missing: Array = names[~is_initialized]
    return missing
