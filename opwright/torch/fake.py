"""The outputs of a call on fake or meta tensors, from the op's shape rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..runtime.core import EagerSession, InvalidArgumentError, OpwrightError, Shape, TensorInfo
from ..runtime.core.binding import Binding, bind, dtype_of
from ..runtime.core.operation import spans
from ..runtime.core.shape_rules import infer_shapes
from .outputs import order_at_rank
from .schema import Schema, leaves
from .sizes import as_size, as_symbol
from .tensors import check_tensor, torch_dtype

_STAND_INS = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}


def is_symbolic(value: object) -> bool:
    return type(value) in _STAND_INS


def bind_dtypes(schema: Schema, inputs: Sequence[Any], attrs: dict[str, Any]) -> Binding:
    """Settles the dtypes without reading a tensor. Python numbers become arrays of their shape."""

    def stand_in(given: Any, where: str) -> Any:
        if isinstance(given, torch.Tensor):
            return np.empty((), check_tensor(given, where, may_be_meta=True))
        if isinstance(given, list | tuple):
            return [stand_in(item, where) for item in given]
        return _STAND_INS.get(type(given), given)

    stand_ins = [stand_in(*pair) for pair in zip(inputs, schema.labels, strict=True)]
    return bind(EagerSession.default(), schema.op_def, stand_ins, attrs)


def fake_outputs(schema: Schema, *arguments: Any) -> Any:
    op_def = schema.op_def
    inputs, attrs = schema.unpack(arguments)
    binding = bind_dtypes(schema, inputs, attrs)

    def infer(size: Callable[[Any], Any]) -> tuple[Shape, ...]:
        infos = [_info(*pair, size) for pair in zip(inputs, binding.inputs, strict=True)]
        return infer_shapes(op_def, infos, binding.attrs).outputs

    try:
        shapes = infer(as_size)
    except OpwrightError:
        raise
    except TypeError:  # the rule does something that only an int can
        shapes = infer(lambda size: None if is_symbolic(size) else size)

    tensors = [x for x in leaves(inputs) if isinstance(x, torch.Tensor)]
    device = "meta" if any(x.is_meta for x in tensors) else "cpu"
    if device == "meta" and any(x.is_cpu and (x.ndim or op_def.is_update) for x in tensors):
        raise InvalidArgumentError(f"{op_def.name} has inputs on both the CPU and the meta device")
    order = schema.memory_format.traced_order(inputs)
    outputs = []
    for arg, span in spans(schema.outputs, binding.attrs):
        for position, index in enumerate(span):
            shape = shapes[index]
            if shape is None:
                raise InvalidArgumentError(
                    f"{op_def.name}: the rank of {arg.name} depends on a tensor's elements, so it"
                    " cannot be traced; give axes and shapes as Python numbers"
                )
            dtype = torch_dtype(dtype_of(arg, binding.attrs, position))
            where = f"{op_def.name}: {arg.name}"
            sizes = [_unknown_size(device, where) if n is None else as_symbol(n) for n in shape]
            axes = order_at_rank(order, len(shape))
            outputs.append(torch.empty_permuted(sizes, axes, dtype=dtype, device=device))
    return schema.group_outputs(outputs, binding.attrs)


def _unknown_size(device: str, where: str) -> Any:
    if device == "meta":
        raise InvalidArgumentError(
            f"{where} has a size that depends on elements, and the meta device has none"
        )
    context = torch.library.get_ctx()
    if torch._C._current_graph_task_id() != -1 and (env := context._shape_env) is not None:
        # In a backward pass such a size never reaches the user's code, so it need not cost
        # torch.compile the whole graph, as it would by default.
        env.settings = replace(env.settings, allow_dynamic_output_shape_ops=True)
    return context.new_dynamic_size()


def _info(given: Any, bound: Any, size: Callable[[Any], Any]) -> Any:
    if isinstance(bound, tuple):
        return tuple(_info(*pair, size) for pair in zip(given, bound, strict=True))
    if isinstance(given, torch.Tensor):
        return TensorInfo(bound.dtype, tuple(map(size, given.shape)))
    numbers = leaves(given)
    if not any(map(is_symbolic, numbers)):
        return TensorInfo(bound.dtype, bound.shape, bound)
    sizes = list(map(size, numbers))
    if any(each is None or is_symbolic(each) for each in sizes):
        return TensorInfo(bound.dtype, bound.shape)
    return TensorInfo(bound.dtype, bound.shape, np.array(sizes, object).reshape(bound.shape))
