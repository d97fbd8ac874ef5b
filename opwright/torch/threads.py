"""Runs kernels on PyTorch's own OpenMP threads.

Idle threads spin for a while in both libraries, so two pools would take each other's cores.
"""

from __future__ import annotations

import os
from typing import Any

import torch

from ..runtime.core.calls.library import library

_ffi, _lib = library().ffi, library().lib


def _find_team() -> Any:
    """NULL if PyTorch has no OpenMP runtime with these entry points. Our pool then serves."""
    # A handle also searches the libraries that it depends on, so this is PyTorch's own copy.
    handle = _lib.dlopen(os.fsencode(torch._C.__file__), _ffi.RTLD_LAZY)
    if not handle or not torch.backends.openmp.is_available():
        return _ffi.NULL
    entries = [_lib.dlsym(handle, name) for name in (b"GOMP_parallel", b"omp_get_thread_num")]
    return _ffi.new("ow_team *", entries) if all(entries) else _ffi.NULL


class _TorchThreads:
    """A block whose kernels use PyTorch's threads, and as many of them as it would."""

    def __init__(self) -> None:
        self.team = _find_team()

    def __enter__(self) -> None:
        _lib.ow_set_thread_count(min(torch.get_num_threads(), _lib.OW_MAX_THREADS))
        _lib.ow_borrow_team(self.team)

    def __exit__(self, *exception: object) -> None:
        _lib.ow_borrow_team(_ffi.NULL)


torch_threads = _TorchThreads()
