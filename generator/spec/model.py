"""The checked meaning of a spec: frozen, and free of any target language's spelling."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal, TypeAlias

from ..diagnostics import Span
from ..ir.dim import Dim
from ..ir.dtypes import DTYPE_SETS, DTYPES
from ..ir.facts import NO_FACTS, Facts
from ..ir.nodes import LEADING as LEADING
from ..ir.nodes import closure
from ..names import accessor_name
from .code import Code, Rename, called_names

Extent: TypeAlias = int | str
# What the executor expects of each: the numbers of inputs and outputs, and the attributes.
INTRINSICS = {
    "constant": (0, 1, ("value", "dtype")),
    "placeholder": (0, 1, ("dtype", "shape")),
    "variable": (0, 1, ("dtype", "shape")),
    "read": (1, 1, ()),
    "is_initialized": (1, 1, ()),
    "no_op": (0, 0, ()),
}


@dataclass(frozen=True)
class Arg:
    """An input or an output."""

    name: str
    type: str  # a type attribute or a dtype
    span: Span
    shape: tuple[Extent, ...] | None = None
    is_ref: bool = False
    length_attr: str | None = None  # set on lists: an int attribute, or `type` if that is a list
    shape_function: str | None = None
    value_function: str | None = None
    doc: str = ""
    default: bool | int | float | None = None  # of an input that may be left out
    shape_of: str | None = None  # of a gradient: the input whose shape it has,
    wanted_by: str | None = None  # and the bool attribute that asks for it
    mask: str | None = None  # of ids that are found: the output that is 1 for those that are used

    @property
    def named_axes(self) -> tuple[Extent, ...]:
        return tuple(dim for dim in self.shape or () if dim != LEADING)

    @property
    def spelled_type(self) -> str:
        """As a spec writes it."""
        text = (
            self.type if self.shape is None else f"{self.type}[{', '.join(map(str, self.shape))}]"
        )
        is_list = self.length_attr not in (None, self.type)
        return f"list({text})" if is_list else f"ref {text}" if self.is_ref else text

    @property
    def is_scalar(self) -> bool:
        return self.shape == () and not self.length_attr

    @property
    def has_leading_axes(self) -> bool:
        return self.shape is None or LEADING in self.shape


def item_kind(kind: str) -> str:
    """`int` for both `int` and `list(int)`."""
    return kind.removeprefix("list(").removesuffix(")")


@dataclass(frozen=True)
class Attr:
    """An attribute. The `choices` of a type are dtype names."""

    name: str
    kind: str
    role: Literal["inferred", "required", "option"]
    span: Span
    default: Any = None
    choices: tuple[Any, ...] | None = None
    doc: str = ""
    minimum: int | None = None  # of an int, or of a list's length
    spelled: str | None = None  # its name as the spec writes it

    @property
    def if_integer(self) -> str:
        """What to add to a message, since `k: int` looks like an integer but declares a type."""
        is_int = self.kind == "type" and self.choices == DTYPE_SETS["int"]
        return f"; for an integer, write {self.name}: {{type: int}}" if is_int else ""

    @property
    def holds_dtypes(self) -> bool:
        return item_kind(self.kind) == "type"


@dataclass(frozen=True)
class DimEntry:
    """The size of an axis. Where an input has that axis too, it is a check."""

    name: str
    size: Dim
    span: Span


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    attrs: tuple[Attr, ...]
    dim_entries: tuple[DimEntry, ...] = ()  # each may use those before it

    @property
    def args(self) -> tuple[Arg, ...]:
        return self.inputs + self.outputs

    @property
    def declarations(self) -> tuple[Arg | Attr, ...]:
        return (*self.args, *self.attrs)

    @property
    def refs(self) -> tuple[Arg, ...]:
        return tuple(arg for arg in self.inputs if arg.is_ref)

    @property
    def indexed_axis(self) -> Extent | None:
        """Axis 0 of the first ref, along which a sparse update selects rows. It may be `...`."""
        shape = self.refs[0].shape
        return LEADING if shape is None else next(iter(shape), None)

    def has_rows(self, arg: Arg) -> bool:
        """Whether a sparse update takes one row of this for each id."""
        return arg.shape is None or arg.shape[:1] == (self.indexed_axis,)

    @property
    def required(self) -> tuple[Attr, ...]:
        return tuple(attr for attr in self.attrs if attr.role == "required")

    @property
    def options(self) -> tuple[Attr, ...]:
        return tuple(attr for attr in self.attrs if attr.role == "option")

    @property
    def type_attrs(self) -> dict[str, Attr]:
        return {attr.name: attr for attr in self.attrs if attr.kind == "type"}

    @property
    def type_choices(self) -> dict[str, tuple[str, ...]]:
        return {name: attr.choices or () for name, attr in self.type_attrs.items()}

    @property
    def dims(self) -> tuple[str, ...]:
        """The named dimensions that are not also an attribute or an input."""
        taken = {LEADING, *(item.name for item in self.inputs), *(a.name for a in self.attrs)}
        dims = [dim for arg in self.args for dim in arg.shape or () if isinstance(dim, str)]
        dims += [entry.name for entry in self.dim_entries]
        return tuple(dict.fromkeys(dim for dim in dims if dim not in taken))

    @property
    def widest(self) -> list[Arg]:
        """The tensors that have every named axis."""
        every = {dim for arg in self.args for dim in arg.named_axes}
        return [arg for arg in self.args if every.issubset(arg.named_axes)]

    @property
    def bare_axes(self) -> tuple[Extent, ...]:
        """Those of a bare T in a kernel; none, if no one tensor has them all."""
        if not (widest := self.widest):
            return ()
        named, bare = widest[0].named_axes, (arg for arg in self.args if arg.shape is None)
        # A bare input may bring leading axes, if something that is written can take them.
        may_lead = any(not named or arg.is_ref or arg in self.outputs for arg in bare)
        leads = may_lead or any(LEADING in (arg.shape or ()) for arg in self.args)
        return (LEADING, *named) if leads else named

    @property
    def free_dims(self) -> tuple[str, ...]:
        """Those that nothing gives a size, so that only a body can decide them."""
        bound = {*self.required_axes, *(entry.name for entry in self.dim_entries)}
        return tuple(dim for dim in self.dims if dim not in bound)

    @property
    def required_axes(self) -> set[str]:
        """The named axes of the inputs that cannot be left out."""
        dims = (dim for arg in self.inputs if arg.default is None for dim in arg.shape or ())
        return {dim for dim in dims if isinstance(dim, str)} - {LEADING}

    @property
    def sizing_integers(self) -> set[str]:
        """The attributes and scalar inputs that may give a size."""
        inputs = (a for a in self.inputs if a.is_scalar and self.kinds_of(a) == {"int"})
        return {a.name for a in inputs if not a.is_ref} | {
            a.name for a in self.attrs if a.kind == "int"
        }

    def dtypes_of(self, arg: Arg) -> tuple[str, ...]:
        attr = next((a for a in self.attrs if a.name == arg.type and a.holds_dtypes), None)
        return attr.choices or () if attr else (arg.type,)

    def kinds_of(self, arg: Arg) -> set[str]:
        return {DTYPES[name].kind for name in self.dtypes_of(arg)}

    def can_be_float(self, arg: Arg) -> bool:
        return "float" in self.kinds_of(arg)


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]
    body: Code
    span: Span


@dataclass(frozen=True)
class KernelBody:
    code: Code


@dataclass(frozen=True)
class CText:
    text: str
    span: Span  # of its first character


@dataclass(frozen=True)
class CBody:
    main: CText
    parallel: CText | None = None
    helpers: CText | None = None
    as_bits: tuple[str, ...] = ()  # type variables that it sees as unsigned integers of their size


@dataclass(frozen=True)
class PythonBody:
    target: str


@dataclass(frozen=True)
class IntrinsicBody:
    kind: str


Body: TypeAlias = KernelBody | CBody | PythonBody | IntrinsicBody


@dataclass(frozen=True)
class Gradient:
    """What a spec says about one input: an expression, a host function, or (neither) `none`."""

    input: str
    span: Span
    expression: Code | None = None
    target: str | None = None
    is_surrogate: bool = False  # meant to differ from the slope


@dataclass(frozen=True)
class Example:
    """Literal values by name. The outputs of an update are its state afterwards."""

    inputs: tuple[tuple[str, Any], ...]
    attrs: tuple[tuple[str, Any], ...]
    outputs: tuple[tuple[str, Any], ...]
    span: Span


@dataclass(frozen=True)
class Rule:
    """What the ops of one record share. Variants that bind inputs have a rule of their own."""

    name: str
    span: Span
    signature: Signature
    body: Body | None
    functions: tuple[Function, ...] = ()
    gradients: tuple[Gradient, ...] = ()
    facts: Facts = NO_FACTS  # as declared
    unbound: Rule | None = None  # the rule as written, if this is it with `bindings`
    bindings: tuple[tuple[str, Any], ...] = ()

    @property
    def surrogates(self) -> set[str]:
        return {given.input for given in self.gradients if given.is_surrogate}

    def calls(self, tree: ast.AST) -> set[str]:
        """The names that `tree` calls, itself or through the rule's functions."""
        inner = {function.name: called_names(function.body.tree) for function in self.functions}
        return closure(called_names(tree), lambda name: inner.get(name, ()))


class Form(Enum):
    PLAIN = "plain"
    RESOURCE = "resource"
    SPARSE = "sparse"
    RESOURCE_SPARSE = "resource_sparse"

    @property
    def is_sparse(self) -> bool:
        return self in (Form.SPARSE, Form.RESOURCE_SPARSE)

    @property
    def is_resource(self) -> bool:
        return self in (Form.RESOURCE, Form.RESOURCE_SPARSE)


@dataclass(frozen=True)
class Op:
    """One op type: a rule in one form, under its own names."""

    name: str
    span: Span
    class_name: str
    group: str | None
    summary: str
    description: str
    signature: Signature
    rule: Rule
    form: Form = Form.PLAIN
    renames: tuple[tuple[str, str], ...] = ()  # from the rule's names to this op's
    requires: tuple[Code, ...] = ()
    examples: tuple[Example, ...] = ()
    broadcasts_to_largest: bool = False  # so a column and a row cannot make a square

    @property
    def has_function(self) -> bool:
        """The runtime's own `constant`, `variable` and so on build intrinsics."""
        return not isinstance(self.rule.body, IntrinsicBody)

    @property
    def function_name(self) -> str:
        return accessor_name(self.class_name)

    @property
    def function_path(self) -> str:
        """From the top of its pack, as in `nn.gelu`."""
        return f"{self.group}.{self.function_name}" if self.group else self.function_name

    @property
    def own_functions(self) -> tuple[Function, ...]:
        """The rule's `functions`, in this op's names."""
        rename = Rename(dict(self.renames))
        return tuple(
            replace(
                f, parameters=tuple(map(self.own_name, f.parameters)), body=f.body.rewritten(rename)
            )
            for f in self.rule.functions
        )

    def own_name(self, name_in_rule: str) -> str:
        return dict(self.renames).get(name_in_rule, name_in_rule)
