"""Binds a call's arguments to an op's definition: every check that needs no shape or element."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeAlias

from .attributes import check_attrs, check_minimums, check_type
from .conversion import Literal, check_dtype, choose_dtype, interpret, view_of
from .dtypes import Array, DType, as_any_dtype, compute_dtype
from .errors import InvalidArgumentError
from .op_def import ArgDef, AttrDef, Nest, OpDef, RowKernel
from .operand import ExecutionEnvironment, Op, Operand, Output
from .operation import intrinsic_kind

Tensor: TypeAlias = Output[Any] | Array

_RESOURCE = "resource"  # the foreign dtype of handles, for which a Variable may stand


class Binding(NamedTuple):
    """A call whose dtypes are settled."""

    inputs: tuple[Tensor | tuple[Tensor, ...], ...]  # one entry per ArgDef
    attrs: dict[str, Any]  # complete, in the spec's order

    def tensors(self, op_def: OpDef) -> Iterator[tuple[ArgDef, Tensor]]:
        """The flattened inputs, each with its definition."""
        for arg, group in zip(op_def.inputs, self.inputs, strict=True):
            for tensor in group if isinstance(group, tuple) else (group,):
                yield arg, tensor


class _Given(NamedTuple):
    arg: ArgDef
    label: str
    value: Tensor | Literal
    position: int = 0  # within a list


def bind(
    env: ExecutionEnvironment, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Binding:
    """Convert `inputs`, infer the type and length attributes, and fill in the defaults."""
    return _Binder(env, op_def, attrs).bind(inputs)


def takes_reference(op_def: OpDef, arg: ArgDef) -> bool:
    """Whether this input is a variable's storage rather than a value."""
    return arg.is_ref or arg.type == _RESOURCE or intrinsic_kind(op_def) is not None


def may_be_wide(op_def: OpDef, arg: ArgDef) -> bool:
    """Whether this input may be float32 where its type is a 16-bit float.

    A kernel computes in float32, and the drivers convert each operand by itself. So hyper-parameters
    can keep that precision, and so can all that goes with the variable of an update.
    """
    if not isinstance(op_def.body, RowKernel | Nest):
        return False
    if op_def.is_update:
        return arg is not next(each for each in op_def.inputs if each.is_ref)
    return arg.shape == ()


def is_tensor_list(value: object) -> bool:
    """Whether a list input can take this: a list, a tuple, or an op whose output is a list."""
    return isinstance(value, list | tuple) or (isinstance(value, Op) and hasattr(value, "__iter__"))


def dtype_of(arg: ArgDef, attrs: Mapping[str, Any], position: int = 0) -> DType:
    """The dtype of an input or output, once `attrs` is complete. `position` is within a list."""
    found: Any = attrs[arg.type] if arg.type in attrs else as_any_dtype(arg.type)
    dtype: DType = found[position] if isinstance(found, tuple) else found
    return dtype


class _Binder:
    def __init__(self, env: ExecutionEnvironment, op_def: OpDef, attrs: Mapping[str, Any]) -> None:
        self.env = env
        self.op_def = op_def
        self.attrs = check_attrs(op_def, attrs)
        self.sources: dict[str, str] = {}  # attribute -> the input that it was inferred from

    def bind(self, inputs: Sequence[Any]) -> Binding:
        args = self.op_def.inputs
        if len(inputs) != len(args):
            raise InvalidArgumentError(
                f"{self.op_def.name} takes the {len(args)} inputs {[arg.name for arg in args]},"
                f" but got {len(inputs)}"
            )
        given = [item for pair in zip(args, inputs, strict=True) for item in self.expand(*pair)]
        for attr in self.op_def.attrs:
            if attr.name not in self.attrs:
                self.infer_type(attr, [item for item in given if item.arg.type == attr.name])
        check_minimums(self.op_def, self.attrs)
        tensors = map(self.settle, given)
        grouped = tuple(
            (tuple(islice(tensors, arg.length(self.attrs))) if arg.length_attr else next(tensors))
            for arg in args
        )
        complete = {attr.name: self.attrs[attr.name] for attr in self.op_def.attrs}
        return Binding(grouped, complete)

    def expand(self, arg: ArgDef, value: Any) -> list[_Given]:
        if arg.length_attr is None:
            return [self.interpret(arg, arg.name, arg.default if value is None else value)]
        if not is_tensor_list(value):
            raise InvalidArgumentError(
                f"{self.where(arg.name)} must be a list of tensors, but is {brief(value)}"
            )
        items = [self.interpret(arg, f"{arg.name}[{i}]", item) for i, item in enumerate(value)]
        if arg.length_attr == arg.type:
            self.infer_type_list(arg, items)
        self.attrs.setdefault(arg.length_attr, len(items))
        length = arg.length(self.attrs)
        if length != len(items):
            raise InvalidArgumentError(
                f"{self.where(arg.name)} has {len(items)} tensors,"
                f" but {arg.length_attr} is {length}"
            )
        return [item._replace(position=position) for position, item in enumerate(items)]

    def interpret(self, arg: ArgDef, label: str, value: Any) -> _Given:
        where = self.where(label)
        found: Tensor | Literal | None = None
        if isinstance(value, Operand):
            found = value.as_output()
            if found.env is not self.env:
                raise InvalidArgumentError(
                    f"{where} is {found.name!r} of {found.env!r}, not of {self.env!r}"
                )
        if arg.type == _RESOURCE or not takes_reference(self.op_def, arg):
            return _Given(arg, label, interpret(value, where) if found is None else found)
        if found is None and self.env.is_eager:
            found = view_of(value, where)
        if found is None or (isinstance(found, Output) and not found.is_reference):
            expected = "a Variable or a writable array" if self.env.is_eager else "a Variable"
            shown = brief(value) if found is None else repr(found)
            raise InvalidArgumentError(f"{where} is state, so must be {expected}, but is {shown}")
        return _Given(arg, label, found)

    def infer_type(self, attr: AttrDef, bound: list[_Given]) -> None:
        if not bound:
            raise InvalidArgumentError(f"{self.where(attr.name)} has no input to be inferred from")
        literals = [item.value for item in bound if isinstance(item.value, Literal)]
        typed = [item for item in bound if not isinstance(item.value, Literal)]
        source = min(typed, key=self.authority, default=bound[0])
        if isinstance(source.value, Literal):
            dtype = choose_dtype(literals, attr.choices)
        else:
            dtype = source.value.dtype
        where = self.where(f"the dtype of {source.label}")
        self.attrs[attr.name] = check_type(dtype, attr.choices, where)
        self.sources[attr.name] = source.label

    def authority(self, item: _Given) -> tuple[bool, bool]:
        """Orders the inputs of one type, first the one that says most about it."""
        return may_be_wide(self.op_def, item.arg), item.arg.shape == ()

    def infer_type_list(self, arg: ArgDef, items: list[_Given]) -> None:
        choices = next(attr.choices for attr in self.op_def.attrs if attr.name == arg.type)
        dtypes = (
            check_type(
                choose_dtype([value], choices) if isinstance(value, Literal) else value.dtype,
                choices,
                self.where(f"the dtype of {label}"),
            )
            for _, label, value, _ in items
        )
        self.attrs.setdefault(arg.type, tuple(dtypes))

    def settle(self, given: _Given) -> Tensor:
        arg, label, value, position = given
        dtype = dtype_of(arg, self.attrs, position)
        if arg.type == _RESOURCE and isinstance(value, Output) and value.is_reference:
            return value
        precise = compute_dtype(dtype) if may_be_wide(self.op_def, arg) else dtype
        if isinstance(value, Literal):
            return value.adapt(precise if arg.shape == () else dtype)
        if value.dtype == precise:
            return value
        reason = f" like {self.sources[arg.type]}" if arg.type in self.sources else ""
        check_dtype(value.dtype, dtype, self.where(label), reason)
        return value

    def where(self, label: str) -> str:
        return f"{self.op_def.name}: {label}"
