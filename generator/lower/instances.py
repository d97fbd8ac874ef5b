"""The dtype combinations that an op is compiled for, and the values that its code starts from."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

from ..diagnostics import mistake
from ..ir.dtypes import BOOL, DTYPES, STRING, WEAK_FLOAT, WEAK_INT, DType
from ..ir.nodes import Axis, Builder
from ..spec.model import Arg, Function, Signature
from .values import COMPUTE, WIDE, Context, Names, Shaped, Unusable

MAX_INSTANCES = 256

ATTR_TYPES = {"bool": BOOL, "int": WEAK_INT, "float": WEAK_FLOAT, "string": STRING}


def type_combinations(
    signature: Signature, used: Collection[str], stored: Collection[str]
) -> list[dict[str, DType]]:
    """Every binding of the type attributes in `used`: to compute types, but for those `stored`."""
    used = {name.removesuffix(end) for name in used for end in (COMPUTE, WIDE)}.union(used)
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
) -> tuple[Context, Names]:
    """A fresh instance, and its names: the inputs in `shapes`, attributes and dimensions."""
    inputs = [arg for arg in signature.inputs if arg.name in shapes]
    sizing = signature.sizing_integers
    builder = Builder({arg.name: dtype_of(arg, types) for arg in inputs if arg.name in sizing})
    names: Names = {}
    for arg in inputs:
        node = builder.read(arg.name, dtype_of(arg, types).compute, shapes[arg.name])
        names[arg.name] = Shaped(node, node.axes)
    for attr in signature.attrs:
        if attr.kind in ATTR_TYPES:
            names[attr.name] = Shaped(builder.read(attr.name, ATTR_TYPES[attr.kind]))
        else:
            names[attr.name] = Unusable(
                f"'{attr.name}' is a {attr.kind}, not a value to compute with{attr.if_integer}"
            )
    dims = [dim for dim in signature.dims if dim not in signature.free_dims]
    names |= {dim: Shaped(builder.size(dim)) for dim in dims}
    context = Context(
        builder,
        types,
        {function.name: function for function in functions},
        {a.name: a.choices for a in signature.attrs if a.kind == "string" and a.choices},
        frozenset().union(dims, sizing, *shapes.values()),
    )
    return context, names
