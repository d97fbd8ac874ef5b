"""What a graph knows of an op's outputs before it runs: dtypes, symbolic shapes, and sizes as values."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from .binding import dtype_of
from .dtypes import Array
from .intrinsics import intrinsic_outputs
from .op_def import CBody, OpDef
from .operation import intrinsic_kind, map_tensors, spans
from .shape_rules import infer_shapes
from .shapes import MAX_RANK, InputInfos, SymbolicShape, TensorInfo, is_fixed, with_symbols


def infer_outputs(
    op_def: OpDef, inputs: InputInfos, attrs: Mapping[str, Any]
) -> tuple[TensorInfo, ...]:
    """One for each flattened output. A size that does not follow from `inputs` gets a new symbol."""
    if (kind := intrinsic_kind(op_def)) is not None:
        return intrinsic_outputs(kind, inputs, attrs)
    shapes = infer_shapes(op_def, _spelled_alike(inputs), attrs).outputs
    outputs = [
        TensorInfo(dtype_of(arg, attrs, index - span.start), with_symbols(shapes[index]))
        for arg, span in spans(op_def.outputs, attrs)
        for index in span
    ]
    return with_sizes(op_def, inputs, attrs, outputs)


def _spelled_alike(inputs: InputInfos) -> InputInfos:
    """Beside `[batch, 16]`, an error is to say `[3]` and not `(3,)`."""

    def spelled(info: TensorInfo) -> TensorInfo:
        if (shape := info.shape) is not None and type(shape) is tuple:
            info = TensorInfo(info.dtype, None, info._value)
            info.shape = SymbolicShape(shape)
        return info

    kinds = {type(info.shape) for info in _each(inputs)}
    return map_tensors(spelled, inputs) if kinds >= {tuple, SymbolicShape} else inputs


def _each(inputs: InputInfos) -> list[TensorInfo]:
    return [info for given in inputs for info in (given if isinstance(given, tuple) else (given,))]


def with_sizes(
    op_def: OpDef, inputs: InputInfos, attrs: Mapping[str, Any], outputs: list[TensorInfo]
) -> tuple[TensorInfo, ...]:
    """`outputs`, with the values of those that are computed from shapes."""
    if not any(map(_may_be_sizes, outputs)):
        return tuple(outputs)
    for arg, span in spans(op_def.outputs, attrs):
        infos = outputs[span.start : span.stop]
        if arg.value_function and all(map(_may_be_sizes, infos)) and _has_sizes(op_def, inputs):
            given = {attr.name: attrs[attr.name] for attr in op_def.explicit_attrs}
            values = op_def.pack.resolve(arg.value_function)(*inputs, **given)
            if values is not None:
                listed = values if arg.length_attr else [values]
                outputs[span.start : span.stop] = map(_with_value, infos, listed)
    return tuple(outputs)


def _may_be_sizes(info: TensorInfo) -> bool:
    is_index = info.dtype.kind == "i" and info.dtype.itemsize >= 4
    return is_index and is_fixed(info.shape) and prod(info.shape) <= 2 * MAX_RANK


def _has_sizes(op_def: OpDef, inputs: InputInfos) -> bool:
    """Values are followed only from shapes: what constants give may be a default for a feed."""
    if isinstance(op_def.body, CBody) and len(op_def.body.shape_only) == len(inputs):
        return True
    return any(info.has_sizes for info in _each(inputs))


def _with_value(info: TensorInfo, elements: Any) -> TensorInfo:
    value: Array = np.array(elements, object).reshape(info.shape)
    limits = np.iinfo(info.dtype)
    if any(isinstance(size, int) and not limits.min <= size <= limits.max for size in value.flat):
        return info  # it wraps around, or the op fails
    return TensorInfo(info.dtype, info.shape, value)
