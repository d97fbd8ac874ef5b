"""What an exported graph says of each op, and the search for that very op on import."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from types import ModuleType
from typing import Any

from ...core import (
    ArgDef,
    InvalidArgumentError,
    Nest,
    NotFoundError,
    OpDef,
    Pack,
    PythonBody,
    RowKernel,
    definition_of,
)
from ...core.dtypes import compute_dtype, dtype_name
from .unsummed import unsummed_kernel


@dataclass(frozen=True)
class OpRecord:
    type: str
    pack: str | None  # None for a built-in op
    gradient_of: tuple[str, ...]  # a backward kernel's op, and in one of release 0.1 its input
    inputs: dict[str, str]
    outputs: dict[str, str]
    attrs: dict[str, str]
    math: str
    rounding: tuple[str, ...] = ()
    order: int = 1  # of a backward kernel

    @property
    def is_unsummed(self) -> bool:
        return len(self.gradient_of) == 2


def describe(op_def: OpDef) -> OpRecord:
    pack = op_def.pack
    rounding = op_def.body.rounding if isinstance(op_def.body, RowKernel | Nest) else ()
    listed = op_def.root
    if listed.name not in pack.ops or definition_of(listed.name, pack) is not listed:
        raise InvalidArgumentError(f"{op_def!r} is not among its pack's ops, so cannot be exported")
    kernel = op_def.forward and listed.backward  # from which the higher orders are derived
    return OpRecord(
        op_def.name,
        None if pack.is_builtin else pack.name,
        _origin(op_def),
        {arg.name: _spelled(arg) for arg in op_def.inputs},
        {arg.name: _spelled(arg) for arg in op_def.outputs},
        {attr.name: attr.kind for attr in op_def.attrs},
        op_def.math or " ".join(kernel.maths.values() if kernel else ()),
        rounding,
        op_def.order,
    )


def warn_of_rounding(record: OpRecord, op_def: OpDef, attrs: Mapping[str, Any]) -> None:
    """Where a user's kernel now rounds its casts for these dtypes and did not, or the reverse."""
    kernel = op_def.body
    if op_def.pack.is_builtin or not isinstance(kernel, RowKernel | Nest):
        return
    # A float32 instance also serves the 16-bit floats, and one that rounds does so for them too.
    names = [{dtype_name(attrs[k]), dtype_name(compute_dtype(attrs[k]))} for k in kernel.type_attrs]
    instances = {"/".join(each) for each in product(*names)}
    now = not instances.isdisjoint(kernel.rounding)
    if now == instances.isdisjoint(record.rounding):
        warnings.warn(
            f"{op_def.name} was exported when its casts to a 16-bit float "
            f"{'did not round' if now else 'rounded'}, so its results may differ; "
            "cast(x, T) rounds, and cast(x, T_compute) does not",
            stacklevel=5,
        )


def as_packs(modules: Iterable[ModuleType]) -> list[Pack]:
    """The records of packages that `load` returned, or that were imported."""
    packs = []
    for module in modules if isinstance(modules, Iterable) else [modules]:
        try:
            packs.append(import_module(f"{module.__name__}._pack").PACK)
        except (ImportError, AttributeError):
            raise InvalidArgumentError(f"packs: {module!r} is not a pack of ops") from None
    return packs


def find(record: OpRecord, packs: Sequence[Pack]) -> OpDef:
    """The op that `record` describes. A user's is never a built-in one, nor the reverse."""
    # Deriving an order is slow, so one that the name belies is refused first.
    orders = range(1, record.type.count("Grad") + 1)
    if len(record.gradient_of) > 2 or (record.gradient_of and record.order not in orders):
        raise InvalidArgumentError(
            f"{record.type} is no gradient of order {record.order} of {record.gradient_of}"
        )
    op_type, *target = record.gradient_of or [record.type]
    if record.pack is None:
        candidates = [definition_of(op_type).pack]
    else:
        candidates = [pack for pack in packs if op_type in pack.ops and not pack.is_builtin]
    label = f"the op {op_type} of the pack {record.pack or 'opwright'!r}"
    if not candidates:
        raise NotFoundError(f"it needs {label}; pass that pack in `packs`")
    reasons = []
    for pack in sorted(candidates, key=lambda pack: pack.name != record.pack):
        op_def = _definition(definition_of(op_type, pack), record)
        reason = next(_differences(record, op_def), None) if op_def else "it has no kernel now"
        if op_def and reason is None:
            return op_def
        reasons.append(f"in {pack.name!r} {reason}")
    whose = f" for {target[0]!r}" if target else ""
    what = f"the gradient{whose} of {label}" if record.gradient_of else label
    raise InvalidArgumentError(f"it needs {what} as it was exported, but {'; '.join(reasons)}")


def _differences(old: OpRecord, op_def: OpDef) -> Iterator[str]:
    """Built-in math may be improved, and a backward kernel may come to read other tensors."""
    now = describe(op_def)
    if old.gradient_of:
        if list(now.outputs.items())[: len(old.outputs)] != list(old.outputs.items()):
            yield f"its outputs are {now.outputs}, and were {old.outputs}"
    else:
        shown = dict.items if now.pack else dict.keys
        for side in ("inputs", "outputs"):
            if list(shown(getattr(now, side))) != list(shown(getattr(old, side))):
                yield f"its {side} are {getattr(now, side)}, and were {getattr(old, side)}"
        for name, kind in old.attrs.items():
            if now.attrs.get(name) != kind:
                yield f"it has no attribute {name} of kind {kind}"
    if now.pack and now.math != old.math:
        yield "its math is different"
    # The digest covers only the name of a host function, which means little in another pack.
    if isinstance(op_def.body, PythonBody | None) and now.pack != old.pack:
        yield "its body is that pack's own"


def _spelled(arg: ArgDef) -> str:
    text = arg.type if arg.shape is None else f"{arg.type}[{', '.join(map(str, arg.shape))}]"
    return f"list({text})" if arg.length_attr else f"ref {text}" if arg.is_ref else text


def _origin(op_def: OpDef) -> tuple[str, ...]:
    if op_def.forward is None or (kernel := op_def.forward.backward) is None:
        return ()
    if op_def is kernel.op_def:
        return (op_def.root.name,)
    inputs = {output: name for name, output in kernel.results.items()}
    return op_def.forward.name, inputs[op_def.outputs[0].name]


def _definition(op_def: OpDef, record: OpRecord) -> OpDef | None:
    if record.is_unsummed:
        return unsummed_kernel(op_def, record.gradient_of[1], record.type)
    for _ in range(record.order if record.gradient_of else 0):
        if op_def.backward is None:
            return None
        op_def = op_def.backward.op_def
    return op_def
