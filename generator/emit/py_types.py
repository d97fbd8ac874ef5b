"""The annotations of an op's inputs, outputs and attributes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..ir.dtypes import DTYPE_SETS, DTYPES, as_sets
from ..spec.model import Arg, Attr, Signature, item_kind
from .py_spelling import Source, literal

_SCALAR_TYPES = {"bool": "np.bool_", "bfloat16": "core.BFloat16", "string": "np.object_"}
_GIVEN = {
    "string": "str",
    "function": "str",
    "shape": "core.ShapeLike",
    "tensor": "np.typing.ArrayLike",
}
_HELD = {
    "string": "str",
    "function": "str",
    "shape": "core.Shape",
    "tensor": "np.typing.NDArray[typing.Any]",
}
# A type checker checks a function once for each combination of its type variables' constraints.
# Past this many, or for dtypes that NumPy has no class for, a variable is left open.
_MAX_COMBINATIONS = 256
_OPEN = "generic"
# The constants of a pack's `_types` module, longest first.
NAMED_DTYPES = {
    f"{name.upper()}_TYPES": DTYPE_SETS[name] for name in ("any", "number", "int", "float", "index")
}


@dataclass(frozen=True, order=True)
class TypeVariable:
    name: str
    dtypes: tuple[str, ...]

    @property
    def definition(self) -> str:
        """Constrained, not bound: a bound would let float32 and float64 meet as their base."""
        types = ", ".join(map(scalar_type, self.dtypes))
        return f'TypeVar("{self.name}", {"bound=" * (len(self.dtypes) == 1)}{types})'


def scalar_type(dtype: str) -> str:
    is_foreign = dtype == _OPEN or DTYPES[dtype].kind == "foreign"
    return "np.generic" if is_foreign else _SCALAR_TYPES.get(dtype, f"np.{dtype}")


def spelled_dtypes(dtypes: tuple[str, ...]) -> Source:
    """A tuple of their names in the same order, in the fewest words."""
    items: list[str] = []
    while dtypes:
        name = next((k for k, run in NAMED_DTYPES.items() if dtypes[: len(run)] == run), None)
        if name and not items and dtypes == NAMED_DTYPES[name]:
            return Source(name)
        items.append(Source(f"*{name}") if name else dtypes[0])
        dtypes = dtypes[len(NAMED_DTYPES[name]) if name else 1 :]
    return Source(literal(tuple(items)))


class Annotations:
    """`letter` ends the names of the type variables: a nested class cannot reuse its owner's."""

    def __init__(self, signature: Signature, letter: str = "T") -> None:
        self.signature = signature
        self.variables: dict[str, TypeVariable] = {}
        seen: Counter[str] = Counter()
        combinations = 1
        used = {arg.type for arg in signature.args}
        given = {arg.type for arg in signature.inputs}
        for attr in signature.type_attrs.values():
            # A type that only an option decides cannot be known to a type checker.
            if attr.name in (given if attr.role == "option" else used):
                dtypes = attr.choices or ()
                combinations *= len(dtypes)
                has_foreign = any(DTYPES[name].kind == "foreign" for name in dtypes)
                if has_foreign or combinations > _MAX_COMBINATIONS:
                    dtypes, combinations = (_OPEN,), combinations // len(dtypes)
                stem = "Or".join(map(str.title, as_sets(dtypes)))  # as in `FloatOrInt32`
                seen[stem] += 1
                name = f"{stem}{letter}{seen[stem] if seen[stem] > 1 else ''}"
                self.variables[attr.name] = TypeVariable(name, dtypes)

    def parameters(self, args: tuple[Arg, ...]) -> list[str]:
        """The type variables that `args` mention."""
        mentioned = dict.fromkeys(arg.type for arg in args if arg.type in self.variables)
        return [self.variables[name].name for name in mentioned]

    def element(self, type_name: str) -> str:
        if type_name in self.variables:
            return self.variables[type_name].name
        is_attr = any(attr.name == type_name and attr.holds_dtypes for attr in self.signature.attrs)
        if is_attr or DTYPES[type_name].kind == "foreign":
            return "typing.Any"
        return scalar_type(type_name)

    def given_input(self, arg: Arg) -> str:
        kinds = self.signature.kinds_of(arg)
        if arg.is_ref:
            one = f"core.RefLike[{self.element(arg.type)}]"
        elif arg.type in ("bool", "string"):
            one = f"core.{arg.type.title()}Like"
        else:
            one = f"core.{'Tensor' if kinds & {'float', 'foreign'} else 'Int'}Like[{self.element(arg.type)}]"
            one += " | core.StringLike" * ("string" in kinds)
        return f"Sequence[{one}]" if arg.length_attr else one

    def held_tensor(self, arg: Arg) -> str:
        one = f"core.Output[{self.element(arg.type)}]"
        return f"tuple[{one}, ...]" if arg.length_attr else one

    def given_attr(self, attr: Attr, *, generic: bool = True) -> str:
        item = item_kind(attr.kind)
        one = _GIVEN.get(item, item)
        if item == "type":
            known = generic and attr.name in self.variables
            one = f"core.DTypeLike[{self.element(attr.name) if known else 'typing.Any'}]"
        elif item == "string" and attr.choices:
            one = f"typing.Literal[{', '.join(map(repr, attr.choices))}]"
        return one if item == attr.kind else f"Sequence[{one}]"

    def held_attr(self, attr: Attr) -> str:
        item = item_kind(attr.kind)
        one = _HELD.get(item, item)
        if item == "type":
            one = f"np.dtype[{self.element(attr.name) if item == attr.kind else 'typing.Any'}]"
        return one if item == attr.kind else f"tuple[{one}, ...]"
