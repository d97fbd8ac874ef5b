"""The rule for `torch.autocast`, which hands an op 16-bit activations and float32 weights."""

from __future__ import annotations

from typing import Any

import torch

from ..runtime.core import OpDef
from .schema import dtype_names, leaves

_NAMES = {torch.float16: "float16", torch.bfloat16: "bfloat16", torch.float32: "float32"}
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)


def run_promoted(op_def: OpDef, overload: Any, *arguments: Any) -> Any:
    """Widen to float32 the 16-bit inputs that the op would refuse. An update is left as it is."""
    promoted = list(arguments)
    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
        for type_name in () if op_def.is_update else {arg.type for arg in op_def.inputs}:
            positions = [k for k, arg in enumerate(op_def.inputs) if arg.type == type_name]
            tensors = leaves([arguments[k] for k in positions])
            found = {_NAMES[x.dtype] for x in tensors if x is not None and x.dtype in _NAMES}
            if len(found) > 1 or not found <= set(dtype_names(op_def, type_name)):
                for k in positions:
                    promoted[k] = _widened(arguments[k])
        return overload(*promoted)


def _widened(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(_widened, given))
    return given.float() if given is not None and given.dtype in _NAMES else given
