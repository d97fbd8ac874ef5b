"""The backward pass of one call, for any framework that can call our ops on its tensors.

The gradient functions run on placeholders in a `Graph`, before the forward call. That tells which
tensors must be saved, and leaves nothing but calls for the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from ..runtime.core import (
    Graph,
    NotFoundError,
    OpDef,
    Operation,
    OpwrightError,
    Output,
    Scope,
    TensorInfo,
)
from ..runtime.core.binding import dtype_of
from ..runtime.core.dtypes import DType
from ..runtime.core.graph import info_of
from ..runtime.core.operand import build_operand
from ..runtime.core.operation import spans
from ..runtime.core.shapes import InputInfos
from ..runtime.transforms.autodiff import IndexedSlices
from ..runtime.transforms.autodiff.backward import BackwardView, shape_only_inputs
from ..runtime.transforms.autodiff.casts import cast

# From one entry for each input of an op, to its flattened outputs.
Call = Callable[[list[Any]], Sequence[Any]]


class BackwardPass:
    """Its slots are the flattened inputs, the outputs, their gradients, and then its own values."""

    def __init__(
        self,
        op_def: OpDef,
        inputs: InputInfos,
        attrs: Mapping[str, Any],
        wanted: Mapping[int, bool],
        call_of: Callable[[Operation], Call],
        size_of: Callable[[Any], Any],
    ) -> None:
        """`wanted` has the slots that need a gradient, each with whether that may be sparse.

        The framework gives `call_of` a node, and `size_of` a `Dim`: its symbol, or else None.
        """
        self.attrs = attrs
        self.reads: set[int] = set()  # the inputs and outputs whose elements it uses
        self.measures: set[int] = set()  # and those whose shapes it uses
        self._call_of, self._size_of = call_of, size_of
        self._steps: list[tuple[Call, list[Any]]] = []
        self._results: dict[int, list[int]] = {}
        self._error: OpwrightError | None = None

        scope, given, grouped = Graph().base_scope, [], []
        for arg, group in zip(op_def.inputs, inputs, strict=True):
            tensors = []
            for position, info in enumerate(group if isinstance(group, tuple) else [group]):
                dtype = dtype_of(arg, attrs, position)
                given.append(_feed(scope, info, dtype))
                tensors.append(cast(scope, given[-1], dtype))  # a 16-bit op's scalar may be float32
            grouped.append(tensors if arg.length_attr else tensors[0])
        forward = scope.apply(op_def, grouped, attrs)
        seeds = {y: _feed(scope, info_of(y), y.dtype) for y in forward.outputs}
        kept = [*given, *forward.outputs]
        self._slots = {x: slot for slot, x in enumerate([*kept, *seeds.values()])}
        self._count, self._kept_count = len(kept) + len(seeds), len(kept)

        # A backward kernel may be asked for only some outputs, and takes some inputs for their shape.
        for arg, at in spans(op_def.outputs, attrs):
            if arg.wanted_by and not attrs[arg.wanted_by]:
                del seeds[forward.output(at[0])]
        unread = shape_only_inputs(op_def, attrs) if op_def.forward else ()
        needed = {
            arg.name: at
            for arg, at in spans(op_def.inputs, attrs)
            if wanted.keys() & at and arg.name not in unread
        }
        try:
            if missing := [name for name in needed if name not in op_def.gradients]:
                raise NotFoundError(
                    f"{op_def.name} has no gradient for its input {missing[0]!r}; give one under"
                    " `gradient` in its spec, or detach that input"
                )
            view = BackwardView(scope, forward, seeds)
            for name, gradients in view.gradients_of(needed, splits=any(wanted.values())).items():
                for k, gradient in zip(needed[name], gradients, strict=True):
                    if k in wanted and gradient is not None:
                        parts = _parts_of(gradient, wanted[k])
                        self._results[k] = [self._slot(x.as_output()) for x in parts]
        except OpwrightError as error:  # a result that is never differentiated is no fault
            self._error = error.with_traceback(None)
        del self._slots

    def run(self, values: list[Any]) -> dict[int, list[Any]]:
        """By the slot of an input: its gradient alone, or the values and indices of a sparse one."""
        if self._error is not None:
            raise copy(self._error)
        for call, slots in self._steps:
            values += call([values[k] if type(k) is int else [values[i] for i in k] for k in slots])
        return {k: [values[at] for at in parts] for k, parts in self._results.items()}

    def _slot(self, output: Output[Any], *, is_read: bool = True) -> int:
        """Where `output` will be, once the steps that this adds have run."""
        if output not in self._slots:
            node, numbers = output.op, self._numbers(info_of(output))
            if numbers is not None:
                self._add_step(lambda _: [numbers], [], [output])
            else:
                unread, slots = shape_only_inputs(node.op_def, node.attrs), list[Any]()
                for arg, span in spans(node.op_def.inputs, node.attrs):
                    found = [
                        self._slot(node.inputs[k], is_read=arg.name not in unread) for k in span
                    ]
                    slots.append(found if arg.length_attr else found[0])
                self._add_step(self._call_of(node), slots, node.outputs)
        slot = self._slots[output]
        if slot < self._kept_count:
            (self.reads if is_read else self.measures).add(slot)
        return slot

    def _add_step(self, call: Call, slots: list[Any], outputs: Sequence[Output[Any]]) -> None:
        self._steps.append((call, slots))
        self._slots.update({output: slot for slot, output in enumerate(outputs, self._count)})
        self._count += len(outputs)

    def _numbers(self, info: TensorInfo) -> Any:
        """A constant, or what follows from shapes, as Python numbers that shape rules can read."""
        if info.value is None:
            return None
        if not info.has_sizes:
            return info.value.tolist()
        sizes = list(map(self._size_of, info.value.flat))
        is_known = all(size is not None for size in sizes)
        return np.array(sizes, object).reshape(info.value.shape).tolist() if is_known else None


def _feed(scope: Scope, info: TensorInfo, dtype: DType) -> Output[Any]:
    """Gradient functions read axes and sizes. Floats are left out, since they often change."""
    if info.value is not None and info.value.dtype.kind in "biu":
        return build_operand(scope, "Const", value=info.value, dtype=dtype).as_output()
    own = info.dtype if info.value is None else dtype
    return build_operand(scope, "Placeholder", dtype=own, shape=info.shape).as_output()


def _parts_of(gradient: Any, may_be_sparse: bool) -> list[Any]:
    if not isinstance(gradient, IndexedSlices):
        return [gradient]
    return [gradient.values, gradient.indices] if may_be_sparse else [gradient.to_dense()]
