"""The outputs of a call on fake or meta tensors, from the op's shape rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..runtime.core import Dim, EagerSession, InvalidArgumentError, TensorInfo
from ..runtime.core.binding import bind, dtype_of
from ..runtime.core.operation import spans
from ..runtime.core.shape_rules import infer_shapes
from ..runtime.core.shapes import InputInfos
from .outputs import order_at_rank
from .schema import Schema, leaves
from .tensors import check_tensor, torch_dtype

_ZEROS = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
_FUNCTIONS = {
    "max": torch.sym_max,
    "min": torch.sym_min,
    "broadcast": lambda a, b: torch.broadcast_shapes((a,), (b,))[0],
}


def is_symbolic(value: object) -> bool:
    return type(value) in _ZEROS


class Symbols:
    """Converts the symbolic sizes of one call to `Dim`s, and what is computed from those back."""

    def __init__(self) -> None:
        self._dims: dict[object, Dim] = {}
        self._sizes: dict[str, torch.SymInt] = {}

    def dim_of(self, size: Any) -> Any:
        if not isinstance(size, torch.SymInt):
            return size
        if size.node.expr.is_number or (_has_value(size) and size < 0):  # a `Dim` is never negative
            return int(size)
        dim = self._dims.setdefault(size.node.expr, Dim.unknown())
        self._sizes[dim.names[0]] = size
        return dim

    def size_of(self, dim: Any) -> Any:
        """None if it does not follow from the call's."""
        return dim.evaluate(self._sizes, _FUNCTIONS) if isinstance(dim, Dim) else dim


def _has_value(size: Any) -> bool:
    """Whether it can be compared, which guards the compiled code. One that data decides cannot."""
    return not isinstance(size, torch.SymInt) or size.node.hint is not None


def describe_call(
    schema: Schema, inputs: Sequence[Any], attrs: dict[str, Any], size: Callable[[Any], Any]
) -> tuple[InputInfos, dict[str, Any]]:
    """What is known of the inputs without reading a tensor, and all the attributes."""

    def zeroed(given: Any, where: str) -> Any:
        if isinstance(given, torch.Tensor):
            return np.empty((), check_tensor(given, where, may_be_meta=True))
        if isinstance(given, list | tuple):
            return [zeroed(item, where) for item in given]
        return _ZEROS.get(type(given), given)

    arrays = list(map(zeroed, inputs, schema.labels))
    binding = bind(EagerSession.default(), schema.op_def, arrays, attrs)
    return [_info(*pair, size) for pair in zip(inputs, binding.inputs, strict=True)], binding.attrs


def _output_shapes(
    schema: Schema, inputs: Sequence[Any], given: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    symbols = Symbols()
    infos, attrs = describe_call(schema, inputs, given, symbols.dim_of)
    outputs = infer_shapes(schema.op_def, infos, attrs).outputs
    shapes = [shape and tuple(map(symbols.size_of, shape)) for shape in outputs]
    if any(size is None for size in leaves(shapes)):
        # A rule that branches on a size, as a user's function may, needs PyTorch's own symbols.
        infos, _ = describe_call(schema, inputs, given, lambda n: n if _has_value(n) else None)
        with suppress(TypeError):  # it does something that only an int can
            guarded = infer_shapes(schema.op_def, infos, attrs).outputs
            shapes = list(map(_filled, shapes, guarded))
    return shapes, attrs


def _filled(known: Any, other: Any) -> Any:
    if isinstance(known, tuple) and other is not None:
        return tuple(map(_filled, known, other))
    return other if known is None else known


def fake_outputs(schema: Schema, *arguments: Any) -> Any:
    op_def = schema.op_def
    inputs, attrs = schema.unpack(arguments)
    shapes, attrs = _output_shapes(schema, inputs, attrs)
    tensors = [x for x in leaves(inputs) if isinstance(x, torch.Tensor)]
    device = "meta" if any(x.is_meta for x in tensors) else "cpu"
    if device == "meta" and any(x.is_cpu and (x.ndim or op_def.is_update) for x in tensors):
        raise InvalidArgumentError(f"{op_def.name} has inputs on both the CPU and the meta device")
    order = schema.memory_format.traced_order(inputs)
    outputs = []
    for arg, span in spans(schema.outputs, attrs):
        for position, index in enumerate(span):
            shape = shapes[index]
            if shape is None:
                raise InvalidArgumentError(
                    f"{op_def.name}: the rank of {arg.name} depends on a tensor's elements, so it"
                    " cannot be traced; give axes and shapes as Python numbers"
                )
            dtype = torch_dtype(dtype_of(arg, attrs, position))
            where = f"{op_def.name}: {arg.name}"
            sizes = [_unknown_size(device, where) if n is None else n for n in shape]
            axes = order_at_rank(order, len(shape))
            outputs.append(torch.empty_permuted(sizes, axes, dtype=dtype, device=device))
    return schema.group_outputs(outputs, attrs)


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
    if bound.dtype.kind not in "iu":
        return TensorInfo(bound.dtype, bound.shape)
    sizes = list(map(size, numbers))
    return TensorInfo(bound.dtype, bound.shape, np.array(sizes, object).reshape(bound.shape))
