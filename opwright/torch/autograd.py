"""Records a call for PyTorch's autograd, and later runs its backward program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ..runtime.core import NotFoundError
from .backward import Known, Program, Slices, program_for
from .fake import is_symbolic
from .schema import leaves
from .tensors import PLAIN_TENSORS

if TYPE_CHECKING:
    from .custom_op import CustomOp


class _Call(NamedTuple):
    run: Callable[[], list[Any]]  # gives the flattened outputs
    program: Program


def run_tracked(op: CustomOp, keys: Any, arguments: Sequence[Any]) -> Any:
    inputs, attrs = op.schema.unpack(arguments)
    values: list[Any] = []
    described = []
    for given, is_list, flows in zip(inputs, op.schema.is_list, op.flows, strict=True):
        items = given if is_list else (given,)
        described.append(tuple([_describe(item, flows, op.sparse_grad) for item in items]))
        values += items
    program = program_for(op.schema, tuple(described), attrs, inputs)
    if not program.is_needed:
        with torch.no_grad():
            return op.run_untracked(keys, arguments)
    if torch._C._are_functorch_transforms_active():
        raise NotFoundError(
            f"{op.op_def.name} cannot be differentiated by torch.func; use backward() or"
            " torch.autograd.grad"
        )
    call = _Call(lambda: leaves(op.run_untracked(keys, arguments)), program)
    return op.schema.group_outputs(_Function.apply(call, *values), program.attrs)


def _describe(value: Any, flows: bool, sparse_grad: bool) -> Known:
    if not isinstance(value, torch.Tensor):
        # Gradient functions read axes and sizes. Floats are left out, since they often change.
        numbers = leaves(value)
        return Known(
            tuple(type(x) if is_symbolic(x) or isinstance(x, float) else x for x in numbers),
            _shape_of_list(value),
        )
    is_needed = flows and value.requires_grad
    # Few of PyTorch's backward functions take a sparse gradient, and its compiler takes none.
    is_sparse = sparse_grad and type(value) in PLAIN_TENSORS and value.is_leaf
    shape = tuple([size if type(size) is int else None for size in value.shape])
    return Known(value.dtype, shape, is_needed, is_sparse)


def _shape_of_list(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list):
        return ()
    return (len(value), *_shape_of_list(value[0])) if value else (0,)


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Any) -> tuple[Any, ...]:
        outputs = call.run()
        values = [*inputs, *outputs]
        ctx.program = call.program
        ctx.kept = [_Form(x.shape, x.dtype) if isinstance(x, torch.Tensor) else x for x in values]
        ctx.saved_slots = [k for k in call.program.reads if isinstance(values[k], torch.Tensor)]
        ctx.save_for_backward(*[values[k] for k in ctx.saved_slots])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        if incoming[0].is_meta:  # the program could need elements for the sizes of its own values
            pairs = zip(ctx.kept, ctx.needs_input_grad[1:], strict=False)
            return (None, *(x.on_meta() if is_needed else None for x, is_needed in pairs))
        values = list(ctx.kept)
        for slot, tensor in zip(ctx.saved_slots, ctx.saved_tensors, strict=True):
            values[slot] = tensor
        for slot in ctx.program.measures:
            if isinstance(form := values[slot], _Form):
                values[slot] = torch.empty((), dtype=form.dtype, device="cpu").expand(form.shape)
        dense = [each.to_dense() if each.is_sparse else each for each in incoming]
        gradients = ctx.program.run([*values, *dense])
        return (None, *map(_fitted, gradients, ctx.kept))


class _Form(NamedTuple):
    """What is kept of a tensor that is not saved."""

    shape: Sequence[Any]
    dtype: torch.dtype

    def on_meta(self) -> torch.Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device="meta")


def _fitted(gradient: Any, form: _Form) -> torch.Tensor | None:
    if gradient is None:
        return None
    if isinstance(gradient, Slices):
        indices, values = gradient.indices.long()[None], gradient.values
        return torch.sparse_coo_tensor(indices, values, form.shape, check_invariants=False)
    for size, expected in zip(gradient.shape, form.shape, strict=True):
        if is_symbolic(size):  # the shape rule may not have known it
            torch._check(size == expected)
    return gradient
