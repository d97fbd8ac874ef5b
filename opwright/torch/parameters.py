"""An optimizer's parameters, gradients and slots, as an update rule takes them."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
import torch

from ..runtime.core import CBody, InvalidArgumentError, definition_of
from ..runtime.train.optimizers.building import merged
from ..runtime.train.optimizers.rule import UpdateOp
from ..runtime.transforms.autodiff import IndexedSlices
from .custom_op import SCOPE
from .memory import ask_for_huge_pages
from .tensors import PLAIN_TENSORS, as_array, check_tensor, torch_dtype


def is_distributed(tensor: torch.Tensor) -> bool:
    """Whether it is a `DTensor`, whose module is slow to import."""
    return type(tensor) not in PLAIN_TENSORS and hasattr(tensor, "device_mesh")


def local_array(tensor: torch.Tensor, where: str) -> Any:
    """All of a tensor, or this process's shard."""
    return as_array(tensor.to_local() if is_distributed(tensor) else tensor, where)


def check_memory(op: UpdateOp, tensor: torch.Tensor, where: str) -> None:
    """Refuse a parameter or a dense gradient whose memory `op` cannot use."""
    check_tensor(tensor, where)
    if type(tensor) in PLAIN_TENSORS:
        return
    if is_distributed(tensor):
        for axis in (each.dim for each in tensor.placements if hasattr(each, "dim")):
            if not op.can_split(axis, tensor.ndim):
                raise InvalidArgumentError(
                    f"{where} is sharded along axis {axis}, all of which {op.op_type} may need"
                )
    elif torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise InvalidArgumentError(
            f"{where} is a {type(tensor).__name__}, whose elements only its own methods can reach"
        )


def new_slot(op: UpdateOp, name: str, param: torch.Tensor) -> torch.Tensor:
    """Uninitialised, and laid out or sharded as the parameter is."""
    own = check_tensor(param, "a parameter", may_be_meta=True)
    ours, shape = op.describe_slot(name, own, tuple(param.shape), "a parameter")
    dtype = torch_dtype(ours)
    if is_distributed(param):
        sharding = {"device_mesh": param.device_mesh, "placements": param.placements}
        return torch.distributed.tensor.empty(shape, dtype=dtype, **sharding)
    if shape == param.shape:
        slot = torch.empty_like(param, dtype=dtype)
    else:
        slot = param.new_empty(shape, dtype=dtype)
    ask_for_huge_pages(slot)
    return slot


def update(
    op: UpdateOp, gradient: Any, state: list[torch.Tensor], arguments: dict[str, Any], where: str
) -> None:
    """Step a parameter and its slots. `gradient` is an array, or what `as_slices` gives."""
    merged_axes = state[0].ndim - len(gradient.shape)
    must_be_contiguous = merged_axes or isinstance(op.definition.body, CBody)
    lent = [tensor.contiguous() for tensor in state] if must_be_contiguous else state
    arrays = [local_array(tensor, where) for tensor in lent]
    if merged_axes:
        arrays = [x.reshape(gradient.shape[0], *x.shape[merged_axes + 1 :]) for x in arrays]
    op.apply(SCOPE, gradient, arrays, arguments, lazy=True)
    for tensor, copy in zip(state, lent, strict=True) if must_be_contiguous else ():
        tensor.copy_(copy)
    torch.autograd.graph.increment_version(state)


def as_slices(gradient: torch.Tensor, negate: bool, where: str) -> Any:
    """Each row once, the sparse axes counting as one. Coalescing would sort, and is far slower."""
    count = gradient.sparse_dim()
    sizes, indices = tuple(gradient.shape), as_array(gradient._indices(), where)
    ids: Any = indices[0] if count == 1 else np.ravel_multi_index(tuple(indices), sizes[:count])
    values: Any = as_array(gradient._values(), where)
    if negate:
        values = SCOPE.apply(definition_of("Neg"), (values,), {}).output(0)
    shape = (prod(sizes[:count]), *sizes[count:])
    return merged(SCOPE, IndexedSlices(values, ids, shape, is_merged=gradient.is_coalesced()))
