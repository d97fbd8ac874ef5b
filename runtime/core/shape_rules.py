"""Checks input shapes against an op's spec and derives the rest. Any size may be unknown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import zip_longest
from types import NoneType
from typing import Any, NamedTuple

from ...generator.ir.dim import MAX_POSITIONS, Dim
from .dtypes import Array
from .errors import InvalidArgumentError, ShapeMismatchError
from .op_def import ArgDef, Extent, Nest, OpDef, RowKernel
from .operation import map_tensors
from .shapes import (
    Dims,
    InputInfos,
    TensorInfo,
    as_shape,
    broadcast,
    differ,
    is_compatible,
    most_known,
    names_in,
    plain,
    symbolic,
    unify,
    with_symbols,
)

MAX_FREE_SIZE = 2**32  # of a nest's axis that no tensor has, so that no memory bounds it


class _Shown(TensorInfo):
    """An input as a shape function sees it: with symbols if it is built in, and else with None."""

    __slots__ = ("_is_builtin", "_source")

    def __init__(self, source: TensorInfo, is_builtin: bool) -> None:
        super().__init__(source.dtype, (with_symbols if is_builtin else plain)(source.shape))
        self._source, self._is_builtin = source, is_builtin

    @property
    def value(self) -> Array | None:
        value = self._source.value
        if self._is_builtin or value is None or not self._source.has_sizes:
            return value
        kinds = set(map(type, value.flat))
        if kinds & {NoneType, Dim}:
            return None
        return value.astype(self.dtype) if kinds <= {int} else value


def _shown(is_builtin: bool, info: TensorInfo) -> TensorInfo:
    is_as_it_is = is_builtin and NoneType not in map(type, info.shape or ())
    return info if is_as_it_is else _Shown(info, is_builtin)


class Shapes(NamedTuple):
    """What follows from the inputs of one call."""

    outputs: tuple[Any, ...]  # flattened. A size is None if it does not follow from the inputs'
    dims: dict[str, Any]  # the named dimensions that are known
    iteration: Dims | None  # the sizes of `RowKernel.axes`; a sparse update's axis 0 counts its ids
    leading: Dims | None  # what "..." stands for, likewise; () if no input has it


def infer_shapes(op_def: OpDef, inputs: InputInfos, attrs: Mapping[str, Any]) -> Shapes:
    """Check `inputs`, one entry per `ArgDef`, and work out the shapes that they imply."""
    return _Inference(op_def, inputs, attrs).run()


class _Tensor(NamedTuple):
    arg: ArgDef
    label: str
    shape: Dims | None

    def __str__(self) -> str:
        return f"{self.label} has shape {self.shape}"


class _Inference:
    """Binds "..." and each named dimension, remembering which input did so for the messages."""

    def __init__(self, op_def: OpDef, inputs: InputInfos, attrs: Mapping[str, Any]) -> None:
        self.op_def = op_def
        self.inputs = dict(zip((arg.name for arg in op_def.inputs), inputs, strict=True))
        self.attrs = attrs
        self.kernel = op_def.body if isinstance(op_def.body, RowKernel | Nest) else None
        self.broadcasts = self.kernel is not None and not op_def.is_update
        self.dims: dict[str, Any] = {}
        self.dim_sources: dict[str, object] = {}
        self.leading: Dims | None = () if self.broadcasts else None
        self.leading_sources: list[tuple[_Tensor, Dims]] = []
        self.has_unknown_rank = False  # among operands that broadcast
        self.id_count: Any = None

    def run(self) -> Shapes:
        self.bind_dims_from_values()
        tensors = list(self.tensors())
        if self.kernel is None:
            for tensor in tensors:
                if tensor.arg.shape is not None:
                    self.match(tensor, tensor.arg.shape)
        elif self.broadcasts:
            self.match_map(tensors, self.kernel)
        else:
            self.match_update(tensors, self.kernel)
        for name, dim in self.op_def.dims:
            self.bind_computed_dim(name, dim)
        if isinstance(self.kernel, Nest):
            self.check_free_sizes(self.kernel)
        outputs = [shape for arg in self.op_def.outputs for shape in self.output_shapes(arg)]
        return Shapes(tuple(outputs), self.dims, self.iteration(), self.leading_shape())

    def tensors(self) -> Iterator[_Tensor]:
        for arg in self.op_def.inputs:
            given = self.inputs[arg.name]
            if isinstance(given, TensorInfo):
                if arg.default is None or given.shape != ():  # else it repeats, and fits any sizes
                    yield _Tensor(arg, arg.name, given.shape)
            else:
                for position, info in enumerate(given):
                    yield _Tensor(arg, f"{arg.name}[{position}]", info.shape)

    def bind_dims_from_values(self) -> None:
        declared = [arg.shape or () for arg in self.op_def.inputs + self.op_def.outputs]
        declared.append(self.kernel.axes if self.kernel else ())
        declared.append(self.kernel.mixed_axes if isinstance(self.kernel, Nest) else ())
        for name in dict.fromkeys(dim for dims in declared for dim in dims if isinstance(dim, str)):
            size = self.given_integer(name)
            if size is None:
                continue
            if size < 0:
                raise self.invalid(f"{name} is a size and must be at least 0, but is {size}")
            self.dims[name] = size
            self.dim_sources[name] = f"{name} was given as {size}"

    def given_integer(self, name: str) -> Any:
        """The value of the integer attribute or scalar input of this name, if it is known."""
        info = self.inputs.get(name)
        if isinstance(info, TensorInfo) and info.shape == () and info.dtype.kind in "iu":
            return None if info.value is None else info.value.item()
        value = self.attrs.get(name)
        return value if isinstance(value, int) else None

    def bind_computed_dim(self, name: str, dim: Dim) -> None:
        values = {each: self.dims.get(each, self.given_integer(each)) for each in dim.names}

        def entry() -> str:
            given = ", ".join(f"{each} = {value}" for each, value in values.items())
            return f"{name} = {dim}" + (f" with {given}" if given else "")

        try:
            size = dim.evaluate(values)
        except ZeroDivisionError:
            raise self.invalid(f"the size {entry()} divides by zero") from None
        except OverflowError:
            raise self.invalid(f"the size {entry()} does not fit in int64") from None
        if size is None:
            return
        if size < 0:
            raise self.mismatch(f"the size {entry()} is {size}, but must be at least 0")
        if differ(self.dims.get(name), size):
            value = f", which is {size}" if dim.names else ""
            raise self.mismatch(f"{self.dim_sources[name]}, but {name} must be {dim}{value}")
        self.dims[name] = most_known(self.dims.get(name), size)

    def check_free_sizes(self, nest: Nest) -> None:
        held = {dim for arg in self.op_def.inputs + self.op_def.outputs for dim in arg.shape or ()}
        leading = math.prod(size for size in self.leading or () if isinstance(size, int | Dim))
        for name in nest.mixed_axes:
            size = leading if name == "..." else self.dims.get(name)
            is_held = name in held or name == "..."
            most = MAX_POSITIONS if is_held else MAX_FREE_SIZE
            if isinstance(size, int | Dim) and size > most:
                axis = "the kernel names" if is_held else "no tensor has"
                raise self.invalid(
                    f"the size {name} is {size}, but an axis that {axis} may have at most"
                    f" {most} positions"
                )

    def match_map(self, tensors: list[_Tensor], kernel: RowKernel | Nest) -> None:
        # Declared inputs fix the named axes, so they go first; the others may only repeat.
        for tensor in tensors:
            if tensor.arg.shape is not None:
                self.match(tensor, tensor.arg.shape)
        for tensor in tensors:
            if tensor.arg.shape is None:
                self.match(tensor, kernel.axes, may_repeat=True)
        if kernel.to_largest and not self.has_unknown_rank:
            self.check_one_is_largest()

    def check_one_is_largest(self) -> None:
        """An unknown size counts as more than 1, so that a graph is refused as it is built."""
        whole = (self.leading or ())[::-1]
        for _, sizes in self.leading_sources:
            pairs = zip_longest(reversed(sizes), whole, fillvalue=1)
            if not any(size == 1 and full != 1 for size, full in pairs):
                return
        if self.leading_sources:
            found = " and ".join(str(tensor) for tensor, _ in self.leading_sources)
            raise self.mismatch(
                f"{found}, which would broadcast to {symbolic(self.leading)} and pair each example"
                " with every other; reshape one to match"
            )

    def match_update(self, tensors: list[_Tensor], kernel: RowKernel | Nest) -> None:
        ids = next((tensor for tensor in tensors if tensor.arg.name == kernel.indices), None)
        if ids is not None and ids.shape is not None:
            if len(ids.shape) != 1:
                raise self.mismatch(f"{ids}, but must have rank 1")
            self.id_count = ids.shape[0]
        # The state goes first, so that it is the other input that a message blames.
        for tensor in sorted(tensors, key=lambda tensor: not tensor.arg.is_ref):
            if tensor is ids:
                continue
            dims = kernel.axes if tensor.arg.shape is None else tensor.arg.shape
            if (
                ids is not None
                and tensor.shape is not None
                and dims[:1] == (self.op_def.indexed_axis,)
            ):
                self.match_sparse(tensor, tensor.shape, dims, ids)
            else:
                self.match(tensor, dims)

    def match_sparse(
        self, tensor: _Tensor, shape: Dims, dims: tuple[Extent, ...], ids: _Tensor
    ) -> None:
        if len(shape) < len(dims):
            raise self.mismatch(
                f"{tensor}, but must have at least rank {len(dims)} to be indexed by {ids.label}"
            )
        if tensor.arg.is_ref:
            self.match(tensor, dims)
            return
        if not is_compatible(shape[:1], (self.id_count,)):
            raise self.mismatch(f"{tensor}, but needs one row per index, and {ids}")
        self.id_count = most_known(self.id_count, shape[0])
        self.match(tensor, dims, shape=(None, *shape[1:]))

    def match(
        self,
        tensor: _Tensor,
        dims: tuple[Extent, ...],
        *,
        shape: Dims | None = None,
        may_repeat: bool = False,
    ) -> None:
        """Bind `dims` to the tensor's shape, or to `shape` where that stands in for it."""
        shape = shape or tensor.shape
        has_leading = dims[:1] == ("...",)
        named = dims[1:] if has_leading else dims
        if shape is None:
            self.has_unknown_rank |= has_leading and self.broadcasts
            return
        if may_repeat:
            shape = (1,) * (len(named) - len(shape)) + shape
        split = len(shape) - len(named)
        if split < 0 or (split > 0 and not has_leading):
            raise self.mismatch(f"{tensor}, but must {_describe(dims)}")
        for dim, size in zip(named, shape[split:], strict=True):
            if size is None or (may_repeat and size == 1):
                continue
            if isinstance(dim, str):
                self.bind_dim(dim, size, tensor, may_be_one=may_repeat and type(size) is Dim)
            elif differ(size, dim):
                raise self.mismatch(f"{tensor}, but must {_describe(dims)}")
        if has_leading:
            self.bind_leading(shape[:split], tensor)

    def bind_dim(self, name: str, size: Any, tensor: _Tensor, *, may_be_one: bool) -> None:
        bound = self.dims.get(name)
        if differ(bound, size):
            source = self.dim_sources[name]
            raise self.mismatch(f"{tensor}, but {source}: {name} cannot be both {size} and {bound}")
        if not may_be_one and most_known(bound, size) is not bound:
            self.dims[name], self.dim_sources[name] = size, tensor

    def bind_leading(self, sizes: Dims, tensor: _Tensor) -> None:
        combine = broadcast if self.broadcasts else unify
        combined = sizes if self.leading is None else combine(self.leading, sizes)
        if combined is None:
            other = next(t for t, bound in self.leading_sources if combine(bound, sizes) is None)
            if self.broadcasts:
                raise self.mismatch(f"{tensor} and {other}, which do not broadcast")
            raise self.mismatch(f"{tensor}, but {other}")
        self.leading = combined
        self.leading_sources.append((tensor, sizes))

    def resolve(self, dims: tuple[Extent, ...]) -> Dims | None:
        if dims[:1] != ("...",):
            return tuple(self.dims.get(dim) if isinstance(dim, str) else dim for dim in dims)
        if self.leading is None or self.has_unknown_rank:
            return None
        return self.leading + (self.resolve(dims[1:]) or ())

    def iteration(self) -> Dims | None:
        if self.kernel is None:
            return None
        shape = self.resolve(self.kernel.axes)
        if self.kernel.indices is None or shape is None:
            return shape
        return (self.id_count, *shape[1:])

    def leading_shape(self) -> Dims | None:
        if self.kernel is None:
            return self.leading
        axes = self.kernel.axes
        if not any("..." in (axes if a.shape is None else a.shape) for a in self.op_def.inputs):
            return ()
        shape = self.resolve(("...",))
        is_sparse = self.kernel.indices is not None
        return (self.id_count, *shape[1:]) if shape and is_sparse else shape

    def output_shapes(self, arg: ArgDef) -> list[Dims | None]:
        count = arg.length(self.attrs)
        shapes: list[Dims | None]
        if arg.wanted_by is not None and not self.attrs[arg.wanted_by]:
            shapes = [(0,)]
        elif arg.shape_function is not None:
            shapes = self.call_shape_function(arg, arg.shape_function)
        elif arg.is_ref or arg.shape_of is not None:
            name = arg.shape_of or next(a.name for a in self.op_def.inputs if a.is_ref)
            given = self.inputs[name]
            if isinstance(given, TensorInfo):
                shapes = [given.shape] * count
            else:
                shapes = [info.shape for info in given]
        else:
            shapes = [self.iteration() if arg.shape is None else self.resolve(arg.shape)] * count
        if len(shapes) != count:
            raise self.mismatch(f"{arg.name} has {count} tensors, but {len(shapes)} shapes")
        return shapes

    def call_shape_function(self, arg: ArgDef, target: str) -> list[Dims | None]:
        is_builtin = self.op_def.pack.is_builtin
        shown = map_tensors(partial(_shown, is_builtin), self.inputs.values())
        given = {attr.name: self.attrs[attr.name] for attr in self.op_def.explicit_attrs}
        try:
            result = self.op_def.pack.resolve(target)(*shown, **given)
        except (InvalidArgumentError, ShapeMismatchError) as error:
            if is_builtin:
                error.args = (f"{self.op_def.name}: {error}",)
            raise
        shapes = result if arg.length_attr else [result]
        if is_builtin:  # None in place of a `Dim` that involves a symbol which no input has
            new = names_in(shapes) and names_in(shapes) - names_in(self.given_sizes())
            return [_without(new, shape) for shape in shapes] if new else list(shapes)
        try:  # it may have been shown symbols that compute as ints do, such as PyTorch's
            kinds = {type(size) for sizes in self.given_sizes() for size in sizes}
            return [as_shape(shape, kinds) for shape in shapes]
        except (TypeError, ValueError):
            raise self.mismatch(f"{target} gave {result!r} as the shape of {arg.name}") from None

    def given_sizes(self) -> Iterator[Iterable[Any]]:
        for group in self.inputs.values():
            for info in (group,) if isinstance(group, TensorInfo) else group:
                yield info.shape or ()
                if info.has_sizes and info._value is not None:
                    yield info._value.flat

    def mismatch(self, problem: str) -> ShapeMismatchError:
        return ShapeMismatchError(f"{self.op_def.name}: {problem}")

    def invalid(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.op_def.name}: {problem}")


def _without(names: set[str], shape: Dims | None) -> Dims | None:
    return shape and tuple(None if names & names_in([[size]]) else size for size in shape)


def _describe(dims: tuple[Extent, ...]) -> str:
    return f"have shape [{', '.join(map(str, dims))}]" if dims else "be a scalar, of shape ()"
