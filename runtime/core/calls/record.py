"""Writes a signature down as the `ow_call` that C runs."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any, cast

from ..dtypes import Array, DType, compute_dtype, dtype_name
from ..op_def import CBody, Extent, Nest, Requires, RowKernel
from ..registry import Constants
from ..shapes import is_fixed
from .constants import constants_of
from .layouts import Sizes, extent, period, spread
from .library import find_entry, library
from .nests import NestLayout, needs_all_positions
from .python_body import entry_finder
from .signature import Arrays, CallSignature, Slot

_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)  # in the order of ow_dtype
_BRIEF_SIZE = 1024  # of each tensor, or the product of all the axes of a nest


class Record:
    """Owns an `ow_call` for inputs laid out as `arrays` are, and all that it points to.

    Without `arrays` the inputs are contiguous. Each dimension in `lengths` is read, at every call,
    from axis 0 of that slot.
    """

    def __init__(
        self,
        signature: CallSignature,
        arrays: Arrays = (),
        lengths: Mapping[str, int] | None = None,
    ) -> None:
        native = library()
        self._signature = signature
        self._ffi, self._lib, self._isa = native.ffi, native.lib, native.isa
        self.memory: list[Any] = []  # the call, and all that it points to
        body, requires = signature.op_def.body, signature.op_def.requires
        self._lengths = lengths or {}
        self._strided = {i: array for i, array in enumerate(arrays) if not array.flags.c_contiguous}
        self.reads_length = False  # some scalar is one of `lengths`
        self.iteration = self._ffi.NULL  # a kernel's `ow_iteration`
        self.shape: Sizes = ()  # what that iterates over
        self.operands: list[tuple[int, Sizes]] = []  # the slot of each, and its strides there
        find = None if self._strided else entry_finder(signature.op_def)
        found = find(signature) if find else None
        self.has_body = isinstance(body, RowKernel | Nest | CBody) or found is not None
        # C only checks the inputs of a Python body.
        count = signature.input_count
        slots = signature.slots if self.has_body else signature.slots[:count]
        self.dtypes = tuple(slot.dtype for slot in slots)
        layouts = [self._input(slot, self._strided.get(i)) for i, slot in enumerate(slots[:count])]
        layouts += [self._output(slot) for slot in slots[count:]]

        self.call = call = self._new("ow_call *", None)
        call.input_count, call.slot_count = count, len(slots)
        call.slots = self._new("ow_slot[]", layouts)
        call.starts = self._new("int64_t[]", signature.starts)
        call.isa = self._isa
        call.has_state = bool(signature.state_slots)
        call.use_locking = call.has_state and signature.attrs.get("use_locking") is True
        if requires is not None:
            call.check = self._function(requires)
        if isinstance(body, RowKernel | CBody):
            call.body = self._function(body)
        elif isinstance(body, Nest):
            self._set_nest(body)
        elif found is not None:
            entry, integers = found
            call.body = self._with_scalars(entry, [(self._lib.OW_SCALAR_INT, n) for n in integers])
        if isinstance(body, RowKernel):
            call.walk = self._walk(body)
        if not isinstance(body, Nest):
            call.is_brief = not call.use_locking and self._is_brief()
        self.address = native.address(call)

    def allowing_overlap(self) -> Any:
        """A copy of the call that skips the test of extents. It lives no longer than `self`."""
        call = self._ffi.new("ow_call *", self.call[0])
        call.allows_overlap = True
        return call

    def _new(self, ctype: str, value: Any) -> Any:
        self.memory.append(memory := self._ffi.new(ctype, value))
        return memory

    def _input(self, slot: Slot, strided: Array | None) -> tuple[Any, ...]:
        role = self._lib.OW_STATE if slot.arg.is_ref else self._lib.OW_INPUT
        shape = cast(Sizes, slot.shape)
        size = prod(shape) * slot.dtype.itemsize
        bounds = (0, size) if strided is None else extent(strided) + period(strided)
        return self._slot(role, slot.dtype, shape) + bounds

    def _slot(self, role: int, dtype: DType, shape: Sizes) -> tuple[Any, ...]:
        sizes = self._new("int64_t[]", shape) if shape else self._ffi.NULL
        return (role, _dtype_code(dtype), dtype.itemsize, len(shape), prod(shape), sizes)

    def _output(self, slot: Slot) -> tuple[Any, ...]:
        op_def = self._signature.op_def
        if isinstance(op_def.body, CBody) and slot.arg.name in op_def.body.allocates:
            return self._sized_output(slot)
        shape = self._known(slot.shape, f"the shape of {slot.arg.name}")
        if prod(filter(None, shape)) * slot.dtype.itemsize > sys.maxsize:
            raise MemoryError(f"{op_def.name}: {slot.arg.name} would have shape {shape}")
        role = self._lib.OW_STATE_OUTPUT if slot.arg.is_ref else self._lib.OW_OUTPUT
        return self._slot(role, slot.dtype, shape)

    def _sized_output(self, slot: Slot) -> tuple[Any, ...]:
        promised = [-1 if size is None else size for size in slot.shape or ()]
        rank = -1 if slot.shape is None else len(promised)
        role, sizes = self._lib.OW_SIZED_OUTPUT, self._new("int64_t[]", promised)
        return (role, _dtype_code(slot.dtype), slot.dtype.itemsize, rank, 0, sizes)

    def _known(self, shape: tuple[int | None, ...] | None, what: str) -> Sizes:
        if shape is None or None in shape:
            raise self._signature.invalid(f"{what} does not follow from the inputs: it is {shape}")
        if len(shape) > self._lib.OW_MAX_RANK:
            raise self._signature.invalid(
                f"{what} has rank {len(shape)}, but the limit is {self._lib.OW_MAX_RANK}"
            )
        return cast(Sizes, shape)

    def _function(self, code: RowKernel | Nest | CBody | Requires) -> tuple[Any, ...]:
        attrs = self._signature.attrs
        stored = code.type_attrs if isinstance(code, CBody) else code.stored_types
        dtypes = [attrs[k] if k in stored else compute_dtype(attrs[k]) for k in code.type_attrs]
        name = "/".join([code.symbol, *map(dtype_name, dtypes)])
        inputs = {} if isinstance(code, CBody) else self._signature.first_slots
        scalars = [
            (self._lib.OW_SCALAR_INPUT, inputs[name]) if name in inputs else self._constant(name)
            for name in code.scalars
        ]
        constants: Constants = ()
        if isinstance(code, Nest) and code.indices is None:
            kinds = (self._lib.OW_SCALAR_INT, self._lib.OW_SCALAR_SIZE, self._lib.OW_SCALAR_BOOL)
            given = enumerate(zip(code.scalars, scalars, strict=True))
            integers = {k: how[1] for k, (what, how) in given if how[0] in kinds and what != "..."}
            constants = constants_of(self._signature, name, integers)
        entry = find_entry(self._signature.op_def.pack, self._isa, name, constants)
        return self._with_scalars(entry, scalars)

    def _with_scalars(self, entry: Any, scalars: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return (entry, len(scalars), self._new("ow_scalar[]", scalars))

    def _constant(self, name: str) -> tuple[Any, ...]:
        signature, lib = self._signature, self._lib
        kind = next((attr.kind for attr in signature.op_def.attrs if attr.name == name), None)
        if name == "...":  # the nest driver counts those of each piece
            return (lib.OW_SCALAR_INT, 0)
        if name in self._lengths:
            self.reads_length = True
            return (lib.OW_SCALAR_LENGTH, self._lengths[name])
        if kind is None:
            (size,) = self._known((signature.shapes.dims.get(name),), f"the size {name}")
            return (lib.OW_SCALAR_SIZE, self._int64(name, size))
        value = signature.attrs[name]
        match kind:
            case "bool":
                return (lib.OW_SCALAR_BOOL, value)
            case "int":
                return (lib.OW_SCALAR_INT, self._int64(name, value))
            case "float":
                return (lib.OW_SCALAR_FLOAT, 0, value)
            case "string":
                return (lib.OW_SCALAR_STRING, 0, 0.0, self._new("char[]", self._text(name, value)))
            case "list(float)":
                return (lib.OW_SCALAR_FLOATS, len(value), 0.0, self._new("double[]", value))
            case _:
                items = [-1 if item is None else self._int64(name, item) for item in value or ()]
                return (lib.OW_SCALAR_INTS, len(items), 0.0, self._new("int64_t[]", items))

    def _text(self, name: str, value: str) -> bytes:
        if "\0" in value:  # C would see only what comes before it
            raise self._signature.invalid(f"{name} is {value!r}, but cannot hold a null character")
        return value.encode(errors="surrogatepass")

    def _int64(self, name: str, value: int) -> int:
        if not -(2**63) <= value < 2**63:
            raise self._signature.invalid(f"{name} has the value {value}, which is beyond int64")
        return value

    def _walk(self, kernel: RowKernel) -> Any:
        signature = self._signature
        self.shape = shape = self._known(signature.shapes.iteration, "the shape to iterate over")
        slot_numbers = {slot.arg.name: i for i, slot in enumerate(signature.slots)}
        operands = []
        for name in kernel.operands:
            i = slot_numbers[name]
            strides = tuple(spread(signature.slots[i], self._strided.get(i), kernel, len(shape)))
            self.operands.append((i, strides))
            is_read = i < signature.input_count and name not in kernel.overwrites
            is_per_row = name in kernel.row_operands
            operands.append((i, is_read, is_per_row, self._new("int64_t[]", strides)))
        iteration = {
            "isa": self._isa,
            "rank": len(shape),
            "shape": self._new("int64_t[]", shape),
            "operand_count": len(operands),
            "operands": self._new("ow_operand[]", operands),
            "whole_rows": kernel.whole_rows,
            "scratch_rows": kernel.scratch_rows,
            "cost": kernel.cost,
            "ids_slot": -1,
        }
        if kernel.indices is not None:
            iteration["ids_slot"] = signature.first_slots[kernel.indices]
            iteration["row_count"] = self.call.slots[signature.state_slots[0]].shape[0]
        self.iteration = self._new("ow_iteration *", iteration)
        self.memory.append(walk := plan_walk(self.call.slots, self.iteration))
        return walk

    def _set_nest(self, nest: Nest) -> None:
        signature, lib = self._signature, self._lib
        layout = NestLayout(signature, nest, self._strided)
        leading = self._known(layout.leading, "the shape of the leading axes")
        positions = self._int64("the number of leading positions", prod(filter(None, leading)))
        operands = []
        for number, is_used, has_leading, axes, strides in layout.operands:
            self._known(
                tuple(strides), f"{signature.slots[number].arg.name}, with the leading axes,"
            )
            sizes = self._with_scalars(self._ffi.NULL, list(map(self._size, axes)))
            operands.append((number, is_used, has_leading, sizes, self._new("int64_t[]", strides)))
        lengths = []
        for axis, size in enumerate(leading):
            slot = layout.slot_with_length(axis)
            lengths.append(self._size(size) if slot is None else (lib.OW_SCALAR_LENGTH, slot))
        is_counted = layout.leading_axis in nest.scalars
        description = {
            "leading": self._with_scalars(self._ffi.NULL, lengths),
            "operand_count": len(operands),
            "operands": self._new("ow_nest_operand[]", operands),
            "count_scalar": nest.scalars.index(layout.leading_axis) if is_counted else -1,
            "lanes": layout.lanes(),
            "is_whole": needs_all_positions(signature.op_def),
            "checks_destinations": nest.checks_destinations,
            "ids_slot": -1 if nest.indices is None else signature.first_slots[nest.indices],
        }
        self.call.body = self._function(nest)
        self.call.nest = self._new("ow_nest *", description)
        fixed = {axis for each in layout.operands for axis in each.axes if isinstance(axis, int)}
        size = positions * prod(filter(None, [*fixed, *signature.shapes.dims.values()]))
        self.call.is_brief = size <= _BRIEF_SIZE and not self.call.use_locking

    def _size(self, axis: Extent) -> tuple[Any, ...]:
        return self._constant(axis) if isinstance(axis, str) else (self._lib.OW_SCALAR_INT, axis)

    def _is_brief(self) -> bool:
        if self.call.walk:
            return bool(self._lib.ow_walk_is_brief(self.call.walk))
        # A pack's own C may wait for anything.
        return self._signature.op_def.pack.is_builtin and all(
            is_fixed(slot.shape) and prod(filter(None, slot.shape)) <= _BRIEF_SIZE
            for slot in self._signature.slots
        )


def plan_walk(slots: Any, iteration: Any) -> Any:
    """An `ow_walk` that is freed with the result."""
    native = library()
    walk = native.lib.ow_plan_walk(slots, iteration)
    if not walk:
        raise MemoryError("no memory to prepare a call")
    return native.ffi.gc(walk, native.lib.free)


@cache
def _dtype_code(dtype: DType) -> int:
    name = dtype_name(dtype)
    return _DTYPES.index(name) if name in _DTYPES else -1
