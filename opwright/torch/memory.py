"""Memory for large tensors. Touching fresh pages costs more than most kernels do."""

from __future__ import annotations

import ctypes
import mmap
import sys
from math import prod

import torch

from ..runtime.core.locks import new_lock

CPU = torch.device("cpu")

_HUGE_BYTES = 4 << 20
_MAPPED_BYTES = 32 << 20  # from this size on, malloc maps fresh pages every time
_KEPT_BYTES = 128 << 20
_LIBC = ctypes.CDLL(None)

_kept: list[torch.UntypedStorage] = []  # of the latest large outputs, oldest first
_keeping = new_lock()


def new_large_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Uninitialised. It may have the storage of an earlier one that nothing leads to any more."""
    size = prod(shape) * dtype.itemsize
    if not _MAPPED_BYTES <= size <= _KEPT_BYTES:
        return _fresh(shape, dtype)
    with _keeping:
        spare = next((k for k in range(len(_kept)) if _is_spare(k, size)), None)
        if spare is None:
            tensor = _fresh(shape, dtype)
        else:
            # `data` drops the version that `set_` has counted.
            tensor = torch.empty(0, dtype=dtype, device=CPU).set_(_kept.pop(spare), 0, shape).data
        _kept.append(tensor.untyped_storage())
        while sum(max(each.nbytes(), _MAPPED_BYTES) for each in _kept) > _KEPT_BYTES:
            del _kept[0]
    return tensor


def _is_spare(index: int, size: int) -> bool:
    """Whether neither Python nor a tensor holds that storage, and it is as it was when new."""
    alone = [object()]
    if sys.getrefcount(_kept[index]) != sys.getrefcount(alone[0]):
        return False
    storage = _kept[index]
    is_plain = storage.nbytes() == size and storage.resizable() and not storage.is_shared()
    return bool(is_plain and torch._C._storage_Use_Count(storage._cdata) == 1)


def _fresh(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.empty(size=shape, dtype=dtype, device=CPU)
    ask_for_huge_pages(tensor)
    return tensor


def ask_for_huge_pages(tensor: torch.Tensor) -> None:
    """For a new tensor. They are cheaper to touch first, and to reach at scattered rows."""
    if tensor.nbytes >= _HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        start = ctypes.c_void_p(tensor.data_ptr() - tensor.data_ptr() % mmap.PAGESIZE)
        _LIBC.madvise(start, ctypes.c_size_t(tensor.nbytes), mmap.MADV_HUGEPAGE)
