"""Registers an op with `torch.library`, and runs it when the dispatcher calls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import torch

from ..runtime.core import EagerSession, FailedPreconditionError, OpDef
from ..runtime.core.locks import new_lock
from . import autograd
from .fake import fake_outputs
from .schema import Schema, leaves
from .tensors import as_array, as_tensor
from .threads import torch_threads

SCOPE = EagerSession().base_scope  # of its own, so that nobody is recording it

_registered: dict[tuple[OpDef, bool], CustomOp] = {}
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
        self.sparse_grad = sparse_grad
        self.schema = Schema(op_def)
        self._state = [k for k, arg in enumerate(op_def.inputs) if arg.is_ref]
        self._has_one_output = [arg.length_attr for arg in self.schema.outputs] == [None]

        # A loaded pack's package is named after its contents, so this is the same in every process.
        package = re.sub(r"\W", "_", op_def.pack.package.removeprefix("opwright_"), flags=re.ASCII)
        namespace = "opwright" if op_def.pack.is_builtin else f"opwright_{package}"
        known = getattr(torch.ops, namespace)
        stem = op_def.name + "_sparse_grad" * sparse_grad
        names = (f"{stem}_{number}" if number else stem for number in count())
        name = next(name for name in names if not hasattr(known, name))

        self._library = library = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + self.schema.text(), tags=[torch.Tag.pt2_compliant_tag])
        self.overload = getattr(known, name).default
        # For every device, so that the error for another one is ours, and for calls with no tensor.
        library.impl(name, self._run, "CompositeExplicitAutograd")
        library.impl(name, self._track, "Autograd", with_keyset=True)
        torch.library.register_fake(self.overload, partial(fake_outputs, self.schema), lib=library)

    def _run(self, *arguments: Any) -> Any:
        schema = self.schema
        inputs, attrs = schema.unpack(arguments)
        arrays = list(map(_lent, inputs, schema.labels))
        with torch_threads:
            operation: Any = SCOPE.apply(self.op_def, arrays, attrs)
        if self._state:
            torch.autograd.graph.increment_version(leaves([inputs[k] for k in self._state]))
            return None
        # Fake tensors are contiguous. Only a `python` body can return anything else.
        outputs = [as_tensor(array).contiguous() for array in operation._values]
        if self._has_one_output:
            return outputs[0]
        return schema.group_outputs(outputs, operation.attrs)

    def _track(self, keys: Any, *arguments: Any) -> Any:
        if not (torch.is_grad_enabled() and _requires_grad(arguments[: len(self.op_def.inputs)])):
            return self.run_untracked(keys, arguments)
        if self._state:
            raise FailedPreconditionError(
                f"{self.op_def.name} updates in place and has no gradient, but an input requires"
                " one; call it under torch.no_grad()"
            )
        return autograd.run_tracked(self, keys, arguments)

    def run_untracked(self, keys: Any, arguments: Sequence[Any]) -> Any:
        """Carry on with what the dispatcher has below autograd."""
        below = keys & torch._C._after_autograd_keyset
        if below.highestPriorityTypeId() == torch._C.DispatchKey.CPU:
            return self._run(*arguments)  # saves converting every argument twice more
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(below, *arguments)


def _requires_grad(inputs: Sequence[Any]) -> bool:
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
