"""Outputs as PyTorch's own ops give them: in its resizable storage, laid out as the inputs are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch._prims_common import (
    compute_elementwise_output_logical_to_physical_perm,
    is_contiguous_or_false,
)

from ..runtime.core import Nest, OpDef, RowKernel
from ..runtime.core.dtypes import Array, DType
from .memory import CPU, new_large_tensor
from .tensors import torch_dtype, view_of


class _Allocated(np.ndarray[Any, Any]):
    """An array that is the whole of a new tensor."""

    tensor: torch.Tensor


def allocate(shape: tuple[int, ...], dtype: DType) -> Array:
    """Memory for a kernel's output, which `as_output` will not need to copy."""
    tensor = new_large_tensor(shape, torch_dtype(dtype))
    array = view_of(tensor).view(_Allocated)
    array.tensor = tensor
    return array


def as_output(array: Array) -> torch.Tensor:
    """A contiguous tensor that nobody else holds, whatever a `python` body has returned."""
    if type(array) is _Allocated:
        return array.tensor
    tensor = torch.empty(size=array.shape, dtype=torch_dtype(array.dtype), device=CPU)
    view_of(tensor)[...] = array
    return tensor


class MemoryFormat:
    """Lays out the outputs of an element-wise op, or those with `shape_of`, as its inputs are.

    An order lists the axes from the one with the longest stride. None is that of a contiguous tensor.
    """

    def __init__(self, op_def: OpDef) -> None:
        body, inputs, outputs = op_def.body, op_def.inputs, op_def.outputs
        self._runs_in_order = False
        if isinstance(body, RowKernel):
            whole = (None, body.axes)
            is_map = not (body.whole_rows or op_def.is_update)
            is_map &= all(arg.shape in whole for arg in outputs)
            names = {arg.name for arg in inputs if is_map and arg.shape in whole}
            self._runs_in_order = body.axes == ("...",)
        elif isinstance(body, Nest):
            names = set()
        else:
            names = {arg.shape_of or "" for arg in outputs}
            names = names if len(names) == 1 and not op_def.is_update else set()
        positions = {arg.name: k for k, arg in enumerate(inputs)}
        # By output of a backward kernel: the input whose shape it is summed to.
        self._summed_to = {
            at: positions[arg.shape_of]
            for at, arg in enumerate(outputs)
            if arg.shape_of and self._runs_in_order
        }
        # The positions of the inputs that have a say.
        self._sources = [
            k for k, arg in enumerate(inputs) if arg.name in names and not arg.length_attr
        ]

    def order(self, inputs: Sequence[Any]) -> Sequence[int] | None:
        """For a real call."""
        for k in self._sources:
            if isinstance(inputs[k], torch.Tensor) and not inputs[k].is_contiguous():
                return _order_of_layouts(*((x.shape, x.stride()) for x in self._tensors(inputs)))
        return None

    def traced_order(self, inputs: Sequence[Any]) -> Sequence[int] | None:
        """The same for fake tensors, whose sizes may be symbols."""
        tensors = self._tensors(inputs)
        return None if all(map(is_contiguous_or_false, tensors)) else _order_of(tensors)

    def _tensors(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        given = [inputs[k] for k in self._sources]
        has_list = any(isinstance(x, list) for x in given)
        return [x for x in given if isinstance(x, torch.Tensor) and not has_list]

    def arrange_inputs(self, arrays: list[Any], order: Sequence[int]) -> None:
        """Transpose `arrays` so that a kernel that can will write its outputs in `order`."""
        for k in self._sources if self._runs_in_order else ():
            if isinstance(array := arrays[k], np.ndarray):
                arrays[k] = array[(None,) * (len(order) - array.ndim)].transpose(order)

    def arrange_output(
        self, at: int, array: Array, order: Sequence[int], inputs: Sequence[Any]
    ) -> torch.Tensor:
        """Output number `at`, without the axes that `arrange_inputs` added to its input."""
        order = order_at_rank(order, array.ndim)
        tensor = as_output(array if self._runs_in_order else np.asarray(array).transpose(order))
        tensor = tensor.permute([order.index(axis) for axis in range(len(order))])
        if at in self._summed_to:
            rank = getattr(inputs[self._summed_to[at]], "ndim", 0)
            tensor = tensor[(0,) * (len(order) - rank)] if len(order) > 1 else tensor
        return tensor.data  # autograd would not let a view be changed in place, and this is none


def order_at_rank(order: Sequence[int] | None, rank: int) -> list[int]:
    """The order of a tensor that has only the last `rank` axes."""
    order = order or range(rank)
    return [axis - len(order) + rank for axis in order if axis >= len(order) - rank]


def _order_of(tensors: Sequence[torch.Tensor]) -> Sequence[int] | None:
    order, _ = compute_elementwise_output_logical_to_physical_perm(
        *torch.broadcast_tensors(*tensors)
    )
    return None if order == sorted(order) else order


@lru_cache(1024)
def _order_of_layouts(*layouts: tuple[Any, Any]) -> Sequence[int] | None:
    tensors = [torch.empty_strided(*layout, device="meta") for layout in layouts]
    try:
        return _order_of(tensors) if tensors else None
    except RuntimeError:  # they do not broadcast, as the op will say
        return None
