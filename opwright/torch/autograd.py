"""Records a call for PyTorch's autograd, and later runs its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..runtime.core import NotFoundError, Operation
from ..runtime.core.operation import spans
from .backward import BackwardPass, Call
from .fake import Symbols, describe_call, is_symbolic
from .schema import Schema, leaves
from .tensors import PLAIN_TENSORS

_CAPACITY = 1024


class Recorder:
    """For one op. It keeps the backward pass of each signature that it has met."""

    def __init__(
        self, schema: Schema, sparse_grad: bool, call_of: Callable[[Operation], Call]
    ) -> None:
        self._schema, self._sparse_grad, self._call_of = schema, sparse_grad, call_of
        self._passes: dict[object, BackwardPass] = {}

    def record(self, run: Callable[[], Any], arguments: Sequence[Any]) -> Any:
        """The result of `run`, which makes the call, with its place in PyTorch's graph."""
        if torch._C._are_functorch_transforms_active():
            raise NotFoundError(
                f"{self._schema.op_def.name} cannot be differentiated by torch.func; use backward()"
                " or torch.autograd.grad"
            )
        inputs, attrs = self._schema.unpack(arguments)
        values = [x for group in inputs for x in (group if type(group) is tuple else (group,))]
        key = (*map(self._signature, inputs), *attrs.items())
        try:
            backward = self._passes.get(key)
        except TypeError:  # a symbol has no hash, and lasts only while PyTorch compiles
            key, backward = (), None
        if backward is None:
            backward = self._new_pass(inputs, attrs, values)
            if len(self._passes) >= _CAPACITY:
                self._passes.clear()
            self._passes.update({key: backward} if key else {})
        outputs = _Function.apply((run, backward), *values)
        return self._schema.group_outputs(outputs, backward.attrs)

    def _signature(self, given: Any) -> Any:
        """All that the backward pass depends on."""
        if isinstance(given, torch.Tensor):
            return given.dtype, given.shape, given.requires_grad, self._may_be_sparse(given)
        if isinstance(given, list | tuple):
            return tuple(map(self._signature, given))
        return float if isinstance(given, float | torch.SymFloat) else given

    def _may_be_sparse(self, tensor: torch.Tensor) -> bool:
        """Few of PyTorch's backward functions take a sparse gradient, and its compiler takes none."""
        return self._sparse_grad and type(tensor) in PLAIN_TENSORS and tensor.is_leaf

    def _new_pass(self, inputs: list[Any], attrs: Any, values: list[Any]) -> BackwardPass:
        op_def, symbols = self._schema.op_def, Symbols()
        infos, attrs = describe_call(self._schema, inputs, attrs, symbols.dim_of)
        wanted = {
            k: self._may_be_sparse(values[k])
            for arg, span in spans(op_def.inputs, attrs)
            for k in span
            if op_def.lets_gradient_flow(arg) and getattr(values[k], "requires_grad", False)
        }
        return BackwardPass(op_def, infos, attrs, wanted, self._call_of, symbols.size_of)


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, BackwardPass], *inputs: Any) -> tuple[Any, ...]:
        run, ctx.backward_pass = call
        outputs = leaves(run())
        values = [*inputs, *outputs]
        ctx.kept = [_Form(x.shape, x.dtype) if isinstance(x, torch.Tensor) else x for x in values]
        ctx.saved_slots = [k for k in call[1].reads if isinstance(values[k], torch.Tensor)]
        ctx.save_for_backward(*[values[k] for k in ctx.saved_slots])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        if incoming[0].is_meta:  # the pass could need elements for the sizes of its own values
            pairs = zip(ctx.kept, ctx.needs_input_grad[1:], strict=False)
            return (None, *(x.on_meta() if is_needed else None for x, is_needed in pairs))
        values = list(ctx.kept)
        for slot, tensor in zip(ctx.saved_slots, ctx.saved_tensors, strict=True):
            values[slot] = tensor
        for slot in ctx.backward_pass.measures:
            if isinstance(form := values[slot], _Form):
                values[slot] = torch.empty((), dtype=form.dtype, device="cpu").expand(form.shape)
        dense = [each.to_dense() if each.is_sparse else each for each in incoming]
        gradients: list[Any] = [None] * len(ctx.needs_input_grad)
        for k, parts in ctx.backward_pass.run([*values, *dense]).items():
            gradients[k + 1] = _fitted(ctx.kept[k], *parts)
        return tuple(gradients)


class _Form(NamedTuple):
    """What is kept of a tensor that is not saved."""

    shape: Sequence[Any]
    dtype: torch.dtype

    def on_meta(self) -> torch.Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device="meta")


def _fitted(form: _Form, gradient: Any, indices: Any = None) -> torch.Tensor:
    """Each is a tensor, or Python numbers."""
    if not isinstance(gradient, torch.Tensor):
        gradient = torch.tensor(gradient, dtype=form.dtype, device="cpu")
    if indices is not None:
        ids = torch.as_tensor(indices, dtype=torch.int64, device="cpu")[None]
        return torch.sparse_coo_tensor(ids, gradient, form.shape, check_invariants=False)
    for size, expected in zip(gradient.shape, form.shape, strict=True):
        if is_symbolic(size):  # the shape rule may not have known it
            torch._check(size == expected)
    return gradient
