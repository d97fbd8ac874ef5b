"""Turns an op's gradient functions into a list of custom op calls.

They are run once for each signature, on placeholders in a `Graph`. So it is known at the forward
call which tensors must be saved, and the backward pass is nothing but the calls.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch

from ..runtime.core import (
    EagerSession,
    Graph,
    NotFoundError,
    OpDef,
    Operand,
    Operation,
    OpwrightError,
    Output,
    Scope,
)
from ..runtime.core.binding import dtype_of
from ..runtime.core.dtypes import DType, dtype_name
from ..runtime.core.operand import build_operand
from ..runtime.core.operation import intrinsic_kind, spans
from ..runtime.transforms.autodiff import IndexedSlices
from ..runtime.transforms.autodiff.backward import BackwardView, shape_only_inputs
from .fake import bind_dtypes, is_symbolic
from .schema import Schema, leaves
from .tensors import torch_dtype

_CAPACITY = 1024
# Gradient functions use these to put shapes together. Each moves elements and changes none.
_REARRANGING = {"ConcatV2", "GatherV2", "Pack", "Reshape", "Slice"}
_FIRST_TOKEN = -(2**30)  # numbers that no shape holds, to stand for symbolic sizes


class Known(NamedTuple):
    """What gradient functions may know of one input."""

    content: Any  # a tensor's dtype, or for each Python number its value or else its type
    shape: tuple[int | None, ...]
    is_needed: bool = False
    is_sparse: bool = False


class Slices(NamedTuple):
    """A sparse gradient, as tensors or as their slots."""

    indices: Any
    values: Any


_programs: dict[object, Program] = {}


def program_for(
    schema: Schema, known: tuple[tuple[Known, ...], ...], attrs: dict[str, Any], inputs: list[Any]
) -> Program:
    """`known` describes `inputs`, and has a tuple for each of them."""
    key = (schema, known, *attrs.items())
    program = _programs.get(key)
    if program is None:
        if len(_programs) >= _CAPACITY:
            _programs.clear()
        complete = bind_dtypes(schema, inputs, attrs).attrs
        program = _programs[key] = Program(schema.op_def, known, complete)
    return program


class Program:
    """Its slots are the flattened inputs, the outputs, their gradients, and then its own values."""

    def __init__(
        self, op_def: OpDef, known: Sequence[Sequence[Known]], attrs: Mapping[str, Any]
    ) -> None:
        self.attrs = attrs
        self.is_needed = any(each.is_needed for group in known for each in group)
        self.reads: set[int] = set()  # the inputs and outputs whose elements it uses
        self.measures: set[int] = set()  # and those whose shapes it uses
        self._steps: list[tuple[_Step, list[Any]]] = []
        self._results: list[Any] = []
        self._error: OpwrightError | None = None
        if not self.is_needed:
            return

        scope = Graph().base_scope
        inputs: list[Any] = []
        for arg, group in zip(op_def.inputs, known, strict=True):
            fed = [_input(scope, each, dtype_of(arg, attrs, k)) for k, each in enumerate(group)]
            inputs.append(fed if arg.length_attr else fed[0])
        forward = scope.apply(op_def, inputs, attrs)
        incoming = {y: _placeholder(scope, y.dtype, y.shape) for y in forward.outputs}
        given = [*forward.inputs, *forward.outputs, *incoming.values()]
        self._slots = {output: slot for slot, output in enumerate(given)}
        self._kept_count = len(given) - len(incoming)
        view = BackwardView(scope, forward, incoming)
        groups = {arg.name: group for arg, group in zip(op_def.inputs, known, strict=True)}
        needed = [name for name, group in groups.items() if any(x.is_needed for x in group)]
        try:
            if missing := [name for name in needed if name not in op_def.gradients]:
                raise NotFoundError(_missing(op_def, missing[0]))
            found = view.gradients_of(needed)
            for name, group in groups.items():
                pairs = zip(found.get(name, [None] * len(group)), group, strict=True)
                self._results += [self._result(scope, *pair) for pair in pairs]
        except OpwrightError as error:  # a result that is never differentiated is no fault
            self._error = error.with_traceback(None)
        del self._slots

    def run(self, values: list[Any]) -> list[Any]:
        """For each flattened input a tensor, `Slices` or None."""
        if self._error is not None:
            raise copy(self._error)
        for step, slots in self._steps:
            values += step.run([_fetch(values, each) for each in slots])
        return [self._fetch_result(values, result) for result in self._results]

    def _fetch_result(self, values: list[Any], result: Any) -> Any:
        if isinstance(result, Slices):
            return Slices(*(self._fetch_result(values, each) for each in result))
        if result is None:
            return None
        slot, dtype = result
        value = values[slot]
        return (
            value
            if isinstance(value, torch.Tensor)
            else torch.tensor(value, dtype=dtype, device="cpu")
        )

    def _result(self, scope: Scope, gradient: Any, known: Known) -> Any:
        if gradient is None or not known.is_needed:
            return None
        if not isinstance(gradient, IndexedSlices):
            return self._slot(gradient.as_output()), torch_dtype(gradient.dtype)
        if not known.is_sparse:
            return self._result(scope, gradient.to_dense(scope), known)
        parts = (gradient.indices, gradient.values)
        return Slices(*(self._result(scope, part, known) for part in parts))

    def _slot(self, output: Output[Any], *, is_read: bool = True) -> int:
        """Where `output` will be, once the steps that this adds have run."""
        if output not in self._slots:
            node = output.op
            slots: list[Any] = []
            shape_only = shape_only_inputs(node.op_def, node.attrs)
            for arg, span in spans(node.op_def.inputs, node.attrs):
                tensors = node.inputs[span.start : span.stop]
                is_used = arg.name not in shape_only
                found = [self._slot(tensor, is_read=is_used) for tensor in tensors]
                slots.append(found if arg.length_attr else found[0])
            self._steps.append((_Step(node), slots))
            for each in node.outputs:
                self._slots[each] = len(self._slots)
        slot = self._slots[output]
        if slot < self._kept_count:
            (self.reads if is_read else self.measures).add(slot)
        return slot


class _Step:
    """One node of the graph. Python numbers stay such where they can, for shape rules to read."""

    def __init__(self, node: Operation) -> None:
        from .custom_op import custom_op  # whose autograd kernel imports this module

        self.op_def, self.attrs = node.op_def, dict(node.attrs)
        self.builtin = node.type if node.op_def.pack.is_builtin else None
        self.is_constant = intrinsic_kind(node.op_def) == "constant"
        self.is_rearranging = self.builtin in _REARRANGING and node.output(0).dtype.kind == "i"
        if not self.is_constant:
            self.op = custom_op(node.op_def)
            self.settings = [_setting(self.attrs[attr.name]) for attr in self.op.schema.attrs]
            types = [
                dtype_of(arg, self.attrs) for arg in self.op_def.inputs if arg.length(self.attrs)
            ]
            self.has_halves = any(dtype_name(each) in ("float16", "bfloat16") for each in types)

    def run(self, inputs: list[Any]) -> list[Any]:
        if self.is_constant:
            return [self.attrs["value"].tolist()]
        if self.builtin == "Shape" and isinstance(inputs[0], torch.Tensor):
            return [list(inputs[0].shape)]
        if self.builtin == "SumLike" and _have_one_shape(*inputs):
            return inputs[:1]
        if self.is_rearranging and not any(isinstance(x, torch.Tensor) for x in leaves(inputs)):
            return [self._rearranged(inputs)]
        if self.has_halves:
            inputs = list(map(self._narrowed, self.op_def.inputs, inputs))
        return leaves(self.op.overload(*self.op.schema.pack(inputs, self.settings)))

    def _narrowed(self, arg: Any, value: Any) -> Any:
        """A 16-bit kernel's scalar may be float32. The graph took it for the kernel's dtype."""
        if isinstance(value, torch.Tensor) and value.dtype is torch.float32:
            return value.to(torch_dtype(dtype_of(arg, self.attrs)))
        return value

    def _rearranged(self, inputs: list[Any]) -> Any:
        symbols: dict[int, Any] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(encode, value))
            if not is_symbolic(value):
                return value
            token = _FIRST_TOKEN - len(symbols)
            symbols[token] = value
            return token

        def decode(value: Any) -> Any:
            return (
                list(map(decode, value)) if isinstance(value, list) else symbols.get(value, value)
            )

        operation = EagerSession.default().base_scope.apply(self.op_def, encode(inputs), self.attrs)
        return decode(operation.output(0).numpy().tolist())


def _have_one_shape(first: Any, second: Any) -> bool:
    """Whether that is certain. Shapes that were symbolic left the graph unable to tell."""
    if not (isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)):
        return False
    return str(first.shape) == str(second.shape)  # `==` would guard on the answer


def _fetch(values: list[Any], slots: Any) -> Any:
    return [values[slot] for slot in slots] if isinstance(slots, list) else values[slots]


def _setting(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_setting, value))
    return torch_dtype(value) if isinstance(value, np.dtype) else value


def _input(scope: Scope, known: Known, dtype: DType) -> Operand[Any]:
    if isinstance(known.content, tuple) and not any(isinstance(x, type) for x in known.content):
        shape: Any = known.shape
        value = np.array(known.content, dtype).reshape(shape)
        return build_operand(scope, "Const", value=value, dtype=dtype)
    return _placeholder(scope, dtype, known.shape)


def _placeholder(scope: Scope, dtype: DType, shape: object) -> Output[Any]:
    return build_operand(scope, "Placeholder", dtype=dtype, shape=shape).as_output()


def _missing(op_def: OpDef, name: str) -> str:
    problem = f"{op_def.name} has no gradient for its input {name!r}"
    if op_def.forward is None:
        return f"{problem}; give one under `gradient` in its spec, or detach that input"
    return f"{problem}: it is a backward kernel, so there is no second-order gradient"
