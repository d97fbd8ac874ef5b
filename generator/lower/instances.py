"""The dtype combinations that an op is compiled for, and the values that its code starts from."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

from ..diagnostics import mistake
from ..ir.builder import Builder
from ..ir.dtypes import BOOL, DTYPES, STRING, WEAK_FLOAT, WEAK_INT, DType
from ..ir.nodes import Axis, Node
from ..spec.model import Arg, Dim, Function, Signature
from .expressions import COMPUTE, Context, Unusable

MAX_INSTANCES = 256

ATTR_TYPES = {"bool": BOOL, "int": WEAK_INT, "float": WEAK_FLOAT, "string": STRING}


def type_combinations(
    signature: Signature, used: Collection[str], stored: Collection[str]
) -> list[dict[str, DType]]:
    """Every binding of the type attributes in `used`: to compute types, but for those `stored`."""
    used = {name.removesuffix(COMPUTE) for name in used}.union(used)
    attrs = [attr for attr in signature.type_attrs.values() if attr.name in used]
    choices = [
        dict.fromkeys(
            DTYPES[name] if attr.name in stored else DTYPES[name].compute
            for name in attr.choices or ()
        )
        for attr in attrs
    ]
    count = math.prod(map(len, choices))
    if count > MAX_INSTANCES:
        message = f"the type variables have {count:,} combinations; the limit is {MAX_INSTANCES}"
        raise mistake(attrs[-1].span, message)
    names = [attr.name for attr in attrs]
    return [dict(zip(names, dtypes, strict=True)) for dtypes in product(*choices)]


def stored_types(instances: Iterable[Mapping[str, DType]]) -> tuple[str, ...]:
    """The type variables that have instances for the 16-bit floats, since a `cast` names them."""
    found = (name for types in instances for name, dtype in types.items() if dtype != dtype.compute)
    return tuple(sorted(set(found)))


def best_fit(instances: Sequence[Mapping[str, DType]], types: Mapping[str, DType]) -> int:
    """The position of the instance that a call with the storage `types` runs."""
    stored = stored_types(instances)
    wanted = {k: types[k] if k in stored else types[k].compute for k in instances[0]}
    return list(instances).index(wanted)


def dtype_of(arg: Arg, types: Mapping[str, DType]) -> DType:
    return types.get(arg.type) or DTYPES[arg.type]


def start(
    signature: Signature,
    types: Mapping[str, DType],
    shapes: Mapping[str, tuple[Axis, ...]],
    functions: tuple[Function, ...],
    row_axis: Dim | None = None,
) -> tuple[Context, dict[str, Node | Unusable]]:
    """A fresh instance, and its names: the inputs in `shapes`, attributes and dimensions."""
    sizes = (arg for arg in signature.inputs if arg.is_scalar and arg.name in shapes)
    builder = Builder({arg.name: dtype_of(arg, types) for arg in sizes})
    names: dict[str, Node | Unusable] = {}
    for arg in signature.inputs:
        if arg.name in shapes:
            names[arg.name] = builder.read(arg.name, dtype_of(arg, types).compute, shapes[arg.name])
    for attr in signature.attrs:
        if attr.kind in ATTR_TYPES:
            names[attr.name] = builder.read(attr.name, ATTR_TYPES[attr.kind])
        else:
            names[attr.name] = Unusable(
                f"'{attr.name}' is a {attr.kind}, not a value to compute with"
            )
    for dim in signature.dims:
        if dim not in signature.free_dims:
            names[dim] = builder.read(dim, WEAK_INT)
    context = Context(
        builder,
        types,
        {function.name: function for function in functions},
        None if row_axis is None else str(row_axis),
        {
            attr.name: attr.choices
            for attr in signature.attrs
            if attr.kind == "string" and attr.choices
        },
    )
    return context, names
