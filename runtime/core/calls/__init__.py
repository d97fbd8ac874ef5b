"""Runs an op's body on arrays. Each signature is checked and prepared once, then cached."""

from .cache import RawCall, run_op
from .library import (
    available_isas,
    get_isa,
    get_num_threads,
    open_library,
    set_isa,
    set_num_threads,
)

__all__ = [
    "RawCall",
    "available_isas",
    "get_isa",
    "get_num_threads",
    "open_library",
    "run_op",
    "set_isa",
    "set_num_threads",
]
