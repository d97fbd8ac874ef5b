"""Finds the operations between `xs` and `ys`, and refuses those that cannot be differentiated."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ...core import ArgDef, FailedPreconditionError, NotFoundError, Operation, Output
from ...core.dtypes import dtype_name
from ...core.eager_operation import first_dependence
from ...core.graph import variable_of
from ...core.operand import live_array
from ...core.operation import intrinsic_kind, spans
from .backward import shape_only_inputs


class Edge(NamedTuple):
    """One tensor of an operation's input."""

    arg: ArgDef
    position: int  # in a list; otherwise 0
    tensor: Output[Any]


def is_float(tensor: Output[Any]) -> bool:
    return "float" in dtype_name(tensor.dtype)


def key_of(tensor: Output[Any]) -> Hashable:
    """What a gradient is credited to. All the references to one variable have one key."""
    if not tensor.is_reference:
        return tensor
    return id(live_array(tensor)) if tensor.env.is_eager else variable_of(tensor)


def find_paths(
    ys: Sequence[Output[Any]], xs: Sequence[Output[Any]]
) -> list[tuple[Operation, list[Edge]]]:
    """The operations to differentiate, last first, each with its inputs that depend on `xs`."""
    edges, needs_value = _behind(ys)
    dependent = set(map(key_of, xs))
    _check_recorded([op for op in needs_value if not op.is_recorded], ys, xs)
    steps = []
    for operation in sorted(edges, key=lambda operation: operation.sequence):
        live = [edge for edge in edges[operation] if key_of(edge.tensor) in dependent]
        if live and operation not in needs_value:
            # An update's `out` is its first state, so a gradient gets there without passing it.
            state = next(arg for arg in operation.op_def.inputs if arg.is_ref)
            live = [edge for edge in live if edge.arg is not state]
        if live:
            _check_available(operation, live)
            dependent.update(operation.outputs)
            steps.append((operation, live))
    return steps[::-1]


def _behind(ys: Sequence[Output[Any]]) -> tuple[dict[Operation, list[Edge]], set[Operation]]:
    """The operations that a gradient could reach, and those it reaches other than by reference."""
    edges: dict[Operation, list[Edge]] = {}
    needs_value = set()
    pending = list(ys)
    while pending:
        tensor = pending.pop()
        operation = tensor.op
        if not tensor.is_reference:
            needs_value.add(operation)
        if operation not in edges:
            edges[operation] = list(_edges(operation)) if operation.is_recorded else []
            pending += (edge.tensor for edge in edges[operation])
    return edges, needs_value


def _edges(operation: Operation) -> Iterator[Edge]:
    op_def, inputs = operation.op_def, operation.inputs
    unread = shape_only_inputs(op_def, operation.attrs) if op_def.forward else ()
    for arg, span in spans(op_def.inputs, operation.attrs):
        if op_def.lets_gradient_flow(arg) and arg.name not in unread:
            for position, index in enumerate(span):
                if is_float(inputs[index]):
                    yield Edge(arg, position, inputs[index])


def _check_available(operation: Operation, live: list[Edge]) -> None:
    op_def = operation.op_def
    if intrinsic_kind(op_def) != "read":
        for edge in live:
            if op_def.is_update or edge.arg.name not in op_def.gradients:
                raise _not_available(operation, f"its input {edge.arg.name!r}")


def _not_available(operation: Operation, inputs: str) -> NotFoundError:
    op_def = operation.op_def
    if op_def.is_update:
        reason = "an update has none"
    elif op_def.forward is not None:
        reason = "it was exported by release 0.1; call gradients again on the imported graph"
    else:
        reason = "its spec lists none under `gradient`"
    return NotFoundError(f"{operation} has no gradient for {inputs}: {reason}")


def _check_recorded(
    unrecorded: list[Operation], ys: Sequence[Output[Any]], xs: Sequence[Output[Any]]
) -> None:
    """An eager operation that kept no inputs is a constant, unless it came from one of `xs`."""
    if not unrecorded:
        return
    if found := first_dependence(sorted(unrecorded, key=lambda each: each.sequence), xs):
        raise _left_recording(*found)
    for y in ys:
        if not y.op.is_recorded and not y.is_reference and y not in set(xs):
            raise FailedPreconditionError(
                f"gradients: {y!r} was not recorded; compute it inside `with env.record():`"
            )


def _left_recording(operation: Operation, x: Output[Any]) -> Exception:
    op_def = operation.op_def
    # Recording would not have helped an op without gradients.
    if not op_def.root.gradients and intrinsic_kind(op_def) is None:
        names = ", ".join(repr(arg.name) for arg in op_def.inputs)
        return _not_available(operation, f"its inputs {names}")
    return FailedPreconditionError(
        f"gradients: {operation} depends on {x.op.name!r} but was not recorded; compute it inside"
        " `with env.record():`, or pass it through stop_gradient to make it a constant"
    )
