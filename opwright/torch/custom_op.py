"""Registers an op with `torch.library`, and runs it when the dispatcher calls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch.autograd import forward_ad

from ..ops._pack import PACK as BUILTINS
from ..runtime.core import (
    EagerSession,
    FailedPreconditionError,
    NotFoundError,
    OpDef,
    Operation,
    Pack,
    PythonBody,
    definition_of,
)
from ..runtime.core.calls.library import library as native_library
from ..runtime.core.eager_operation import results_of
from ..runtime.core.locks import new_lock
from . import autograd
from .autocast import run_promoted
from .backward import Call
from .fake import fake_outputs
from .outputs import allocate, as_output
from .schema import Schema, dtype_names, leaves
from .tensors import as_array
from .threads import torch_threads

SCOPE = EagerSession().base_scope  # of its own, so that nobody is recording it

_SPARSE_GRAD = "_sparse_grad"
_set_allocator = native_library().dispatch.set_allocator

_registered: dict[tuple[OpDef, bool], CustomOp] = {}
_names: set[tuple[str, str]] = set()
_registering = new_lock()


def custom_op(op_def: OpDef, sparse_grad: bool = False) -> CustomOp:
    """Registered on first use, for the life of the process."""
    with _registering:
        if (op_def, sparse_grad) not in _registered:
            _registered[op_def, sparse_grad] = CustomOp(op_def, sparse_grad)
        return _registered[op_def, sparse_grad]


class CustomOp:
    def __init__(self, op_def: OpDef, sparse_grad: bool) -> None:
        self.op_def = op_def
        self.schema = Schema(op_def)
        self._recorder = autograd.Recorder(self.schema, sparse_grad, _call_of)
        # The positions of the inputs that a derivative would depend on.
        inputs = enumerate(op_def.inputs)
        self._flows = [k for k, arg in inputs if op_def.is_update or op_def.lets_gradient_flow(arg)]
        self._state = [k for k, arg in enumerate(op_def.inputs) if arg.is_ref]
        # A `python` body could keep an array, or run ops of its own.
        self._allocator = None if isinstance(op_def.body, PythonBody) else allocate
        results = (name for arg in op_def.outputs for name in dtype_names(op_def, arg.type))
        self._has_slope = op_def.is_update or any("float" in name for name in results)

        namespace = _namespace_of(op_def.pack)
        stem = op_def.name + _SPARSE_GRAD * sparse_grad
        names = (f"{stem}_{number}" if number else stem for number in count())
        name = next(name for name in names if (namespace, name) not in _names)
        _names.add((namespace, name))

        self._library = library = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + self.schema.text(), tags=[torch.Tag.pt2_compliant_tag])
        self.overload = getattr(getattr(torch.ops, namespace), name).default
        # For every device, so that the error for another one is ours, and for calls with no tensor.
        library.impl(name, self._run, "CompositeExplicitAutograd")
        library.impl(name, self._track, "Autograd", with_keyset=True)
        library.impl(name, partial(run_promoted, op_def, self.overload), "AutocastCPU")
        if self._state or any(arg.length_attr for arg in op_def.inputs + op_def.outputs):
            for key in ("FuncTorchBatched", "Batched"):  # PyTorch itself loops over any other op
                library.impl(name, self._refuse_vmap, key)
        torch.library.register_fake(self.overload, partial(fake_outputs, self.schema), lib=library)

    def _run(self, *arguments: Any) -> Any:
        schema = self.schema
        inputs, attrs = schema.unpack(arguments)
        arrays = list(map(_lent, inputs, schema.labels))
        order = schema.memory_format.order(inputs)
        if order:
            schema.memory_format.arrange_inputs(arrays, order)
        with torch_threads:
            _set_allocator(self._allocator)
            try:
                operation: Any = SCOPE.apply(self.op_def, arrays, attrs)
            finally:
                _set_allocator(None)
        if self._state:
            torch.autograd.graph.increment_version(leaves([inputs[k] for k in self._state]))
            return None
        if order:
            arrange = schema.memory_format.arrange_output
            outputs = [arrange(at, x, order, inputs) for at, x in enumerate(results_of(operation))]
        else:
            outputs = list(map(as_output, results_of(operation)))
        return schema.group_outputs(outputs, operation.attrs)

    def _track(self, keys: Any, *arguments: Any) -> Any:
        if not self._has_slope:
            return self._run_untracked(keys, arguments)
        if forward_ad._current_level >= 0:
            self._refuse_tangents(arguments)
        if not (torch.is_grad_enabled() and _requires_grad([arguments[k] for k in self._flows])):
            return self._run_untracked(keys, arguments)
        if self._state:
            raise FailedPreconditionError(
                f"{self.op_def.name} updates in place and has no gradient, but an input requires"
                " one; call it under torch.no_grad()"
            )
        return self._recorder.record(partial(self._run_untracked, keys, arguments), arguments)

    def _refuse_tangents(self, arguments: Sequence[Any]) -> None:
        """The outputs would have none, which PyTorch reads as a slope of zero."""
        for k in self._flows:
            arg, tensors = self.op_def.inputs[k], [x for x in leaves(arguments[k]) if x is not None]
            if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
                raise NotFoundError(
                    f"{self.op_def.name} has no forward-mode derivative, but {arg.name} has a"
                    " tangent; use backward() or torch.autograd.grad"
                )

    def _refuse_vmap(self, *arguments: Any) -> None:
        raise NotFoundError(
            f"{self.op_def.name} has no rule for vmap, since it updates in place or has a"
            " list of tensors; call it in a loop"
        )

    def _run_untracked(self, keys: Any, arguments: Sequence[Any]) -> Any:
        """Carry on with what the dispatcher has below autograd."""
        if _leads_to_cpu(keys.raw_repr()):
            return self._run(*arguments)  # saves converting every argument twice more
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


def _call_of(node: Operation) -> Call:
    op = custom_op(node.op_def)
    overload, pack, attrs = op.overload, op.schema.pack, op.schema.packed_attrs(node.attrs)
    return lambda inputs: leaves(overload(*pack(inputs, attrs)))


# After a graph break, Dynamo would take each function that the dispatcher calls for the user's.
# `torch.compiler.disable` would import it, which takes seconds, and slow every call.
_SKIP = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
for _kernel in (
    CustomOp._run,
    CustomOp._track,
    run_promoted,
    fake_outputs,
    autograd._Function.backward,
):
    eval_frame.set_code_exec_strategy(_kernel.__code__, _SKIP)


def _namespace_of(pack: Pack) -> str:
    """The same on every machine, so that an exported program finds its ops."""
    if pack.is_builtin:
        return "opwright"
    # An installed package has a name of its own. Versions of a loaded one live side by side.
    name = pack.package.removeprefix("opwright_") if pack.name == pack.package else pack.digest
    return "opwright_" + re.sub(r"\W", "_", name, flags=re.ASCII)


class _BuiltInNamespace(torch._ops._OpNamespace):  # type: ignore[misc]
    """Registers a built-in op when it is looked up, as `torch.export.load` does."""

    __module__ = "torch._ops"  # a saved program names its ops after this

    def __getattr__(self, name: str) -> Any:
        op_type = name.removesuffix(_SPARSE_GRAD)
        if op_type in BUILTINS.ops and (self.name, name) not in _names:
            custom_op(definition_of(op_type, BUILTINS), name != op_type)
        return super().__getattr__(name)


torch.ops.opwright.__class__ = _BuiltInNamespace


@cache
def _leads_to_cpu(keys: int) -> bool:
    """Whether the dispatcher has nothing between autograd and our kernel."""
    below = torch._C.DispatchKeySet.from_raw_repr(keys) & torch._C._after_autograd_keyset
    return bool(below.highestPriorityTypeId() == torch._C.DispatchKey.CPU)


def _requires_grad(inputs: Sequence[Any]) -> bool:
    """PyTorch's own test overlooks a list that has a None."""
    for given in inputs:
        if given is not None and (
            _requires_grad(given) if isinstance(given, list) else given.requires_grad
        ):
            return True
    return False


def _lent(given: Any, where: str) -> Any:
    if isinstance(given, torch.Tensor):
        return as_array(given, where)
    return [_lent(item, where) for item in given] if isinstance(given, tuple) else given
