"""Element types, and the named sets that a type variable ranges over."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class DType:
    """An element type, made once. A weak one is a plain number's, and yields to what it meets."""

    name: str
    kind: Literal["bool", "int", "float", "string", "foreign"]
    bits: int = 0
    signed: bool = True
    weak: bool = False

    @property
    def compute(self) -> DType:
        """The type that arithmetic uses: the 16-bit floats are storage only."""
        return FLOAT32 if self.kind == "float" and self.bits == 16 else self

    @property
    def wide(self) -> DType:
        """The 64-bit type of its kind, if there is one."""
        return DTYPES.get(f"{'' if self.signed else 'u'}{self.kind}64", self)

    @property
    def precision(self) -> int:
        """The significant bits of a float type."""
        return {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}[self.name]

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        if self.signed:
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 2**self.bits - 1


BOOL = DType("bool", "bool", 8)
STRING = DType("string", "string")
FLOAT32 = DType("float32", "float", 32)
FLOAT64 = DType("float64", "float", 64)
INT64 = DType("int64", "int", 64)
WEAK_FLOAT = DType("float64", "float", 64, weak=True)
WEAK_INT = DType("int64", "int", 64, weak=True)

# The first member of a set is the one that plain Python numbers get, for a type checker too.
_FLOATS = (FLOAT32, FLOAT64, DType("float16", "float", 16), DType("bfloat16", "float", 16))
_INTS = (
    *(INT64 if bits == 64 else DType(f"int{bits}", "int", bits) for bits in (32, 64, 8, 16)),
    *(DType(f"uint{bits}", "int", bits, signed=False) for bits in (8, 16, 32, 64)),
)

# Other runtimes have these. Only a bindings-only op can name one, and no array holds one here.
# fmt: off
_FOREIGN = tuple(DType(name, "foreign") for name in (
    "complex64", "complex128", "qint8", "quint8", "qint16", "quint16", "qint32", "int2", "uint2",
    "int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "resource", "variant",
))
# fmt: on

DTYPES = {dtype.name: dtype for dtype in (*_FLOATS, *_INTS, BOOL, STRING, *_FOREIGN)}

DTYPE_SETS = {
    name: tuple(dtype.name for dtype in members)
    for name, members in {
        "float": _FLOATS,
        "int": _INTS,
        "index": _INTS[:2],
        "number": (*_FLOATS, *_INTS),
        "any": (*_FLOATS, *_INTS, BOOL),
        "all": tuple(DTYPES.values()),
    }.items()
}


def as_sets(dtypes: Iterable[str], sets: Iterable[str] = DTYPE_SETS) -> list[str]:
    """`dtypes` in few words: the largest of `sets` that they fill, and then the rest."""
    left, filled = list(dict.fromkeys(dtypes)), []
    for name in sorted(sets, key=lambda name: -len(DTYPE_SETS[name])):
        if set(DTYPE_SETS[name]) <= set(left):
            filled.append(name)
            left = [dtype for dtype in left if dtype not in DTYPE_SETS[name]]
    return [*filled, *left]
