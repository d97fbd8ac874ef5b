"""What the runtime knows about an op. Generated modules build these records."""

# Annotations are not postponed here: NamedTuple would compile each, which slows the start by 2 ms.
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from ...generator.ir.dim import Dim
from ...generator.ir.facts import NO_FACTS, Facts
from .locks import cached_property
from .registry import Pack, builtin_class

if TYPE_CHECKING:
    from ...generator.lowered import Lowered, Origin

# A size, the name of one, or "..." (first only) for any number of leading axes. A name that is
# also an int attribute or a scalar integer input takes its value.
Extent: TypeAlias = int | str


class ArgDef(NamedTuple):
    """An input or an output."""

    name: str
    type: str  # the name of a type attribute if the op has one so named, else of a dtype
    shape: tuple[Extent, ...] | None = None  # None: not declared
    is_ref: bool = False  # an input: updated in place; an output: the first such input itself
    length_attr: str | None = None  # set on lists: an int attribute, or `type` if that is a list
    shape_function: str | None = None  # outputs: "module:function"
    value_function: str | None = None  # outputs: likewise, for elements that are sizes
    shape_of: str | None = None  # outputs: the input whose shape it has
    default: float | None = None  # inputs: the scalar that None stands for. A scalar repeats
    wanted_by: str | None = None  # outputs: a bool attribute; if it is false, the shape is (0,)
    mask: str | None = None  # outputs that are ids: the output that is 1 for those that are used

    def length(self, attrs: Mapping[str, Any]) -> int:
        """How many tensors this stands for."""
        length = attrs[self.length_attr] if self.length_attr else 1
        return len(length) if isinstance(length, tuple) else int(length)


class AttrDef(NamedTuple):
    """An attribute: inferred from the inputs, required, or optional with a default."""

    name: str
    kind: str  # bool, int, float, string, type, shape, tensor, function, or list(one of those)
    role: Literal["inferred", "required", "option"]
    default: Any = None  # a type is given by name, a list as a tuple
    choices: tuple[Any, ...] | None = None
    minimum: int | None = None  # of an int, or of a list's length
    spelled: str | None = None  # the name in the spec, where that is another


class RowKernel(NamedTuple):
    """Generated loops, run by the drivers.

    The call iterates over `axes`. A declared operand lacks some of them, and repeats along
    those; an undeclared one is aligned to the right. Operands broadcast unless some are refs.
    """

    symbol: str
    type_attrs: tuple[str, ...]  # their compute dtypes complete the entry's name
    scalars: tuple[str, ...]  # inputs, attributes and dimensions, as the prologue reads them
    operands: tuple[str, ...]  # inputs and outputs, as the loop reads them
    axes: tuple[Extent, ...] = ("...",)
    whole_rows: bool = False  # the last axis is never split, nor merged with another
    row_operands: tuple[str, ...] = ()  # those with one value per row
    indices: str | None = None  # sparse updates: the input that selects along axis 0
    overwrites: tuple[str, ...] = ()  # refs that are wholly written and never read
    scratch_rows: int = 0
    cost: int = 1  # rough arithmetic per element, an addition being 1
    faults: tuple[str, ...] = ()  # what each bit of the precheck's result means
    stored_types: tuple[str, ...] = ()  # the type_attrs that go by their storage dtypes instead
    to_largest: bool = False  # inputs may broadcast only to the shape that one of them has
    rounding: tuple[str, ...] = ()  # the instances, as "dtype/dtype", that cast to 16 bits


class Nest(NamedTuple):
    """A generated function with loops of its own, for a kernel that is more than maps and rows.

    Only the leading axes broadcast, and not even those if some inputs are refs.
    """

    symbol: str
    type_attrs: tuple[str, ...]  # their compute dtypes complete the entry's name
    scalars: tuple[str, ...]  # inputs, attributes and sizes; "..." counts the leading positions
    operands: tuple[str, ...]  # the inputs whose elements are read
    axes: tuple[Extent, ...] = ("...",)  # those of a tensor that declares none
    mixed_axes: tuple[str, ...] = ()  # along these a position matters, or positions meet
    inputs: tuple[str, ...] = ()  # in the order of the rule, where a variant has another
    indices: str | None = None  # this and the rest are as in RowKernel
    stored_types: tuple[str, ...] = ()
    to_largest: bool = False
    rounding: tuple[str, ...] = ()
    checks_destinations: bool = False  # those of an `into`, so it may fail with no results


class CBody(NamedTuple):
    """A function written in C in the spec, which sees every tensor contiguous."""

    symbol: str
    type_attrs: tuple[str, ...]  # their storage dtypes complete the entry's name
    scalars: tuple[str, ...]  # attributes and dimensions
    allocates: tuple[str, ...] = ()  # outputs whose size the body decides
    shape_only: tuple[str, ...] = ()  # inputs whose elements the body cannot see


class PythonBody(NamedTuple):
    """A host function, called with the input arrays and, by keyword, what is not inferred."""

    target: str  # "module:function"


class Intrinsic(NamedTuple):
    """An op that the executor implements."""

    kind: Literal["constant", "placeholder", "variable", "read", "is_initialized", "no_op"]


class Condition(NamedTuple):
    """One line of `requires`."""

    text: str
    names: tuple[str, ...]  # the scalars that it mentions, for the error message
    each: str | None = None  # the integer input whose every element it covers


class Requires(NamedTuple):
    """A generated check that runs before the body. It sees each `Condition.each` contiguous."""

    symbol: str
    type_attrs: tuple[str, ...]  # their compute dtypes complete the entry's name
    scalars: tuple[str, ...]
    conditions: tuple[Condition, ...]
    stored_types: tuple[str, ...] = ()  # as in RowKernel


Body: TypeAlias = RowKernel | Nest | CBody | PythonBody | Intrinsic


class OtherForm(NamedTuple):
    """The sparse op of a dense update's rule, or the dense op of a sparse one's."""

    op_type: str
    renames: tuple[tuple[str, str], ...] = ()  # from the names of its inputs to the first op's


class Lookups(NamedTuple):
    """A kernel that reads only some rows of some inputs, as two further ops of its pack."""

    tables: tuple[str, ...]  # the input of each lookup
    ids_op: str  # gives the ids of each, from the other inputs
    rows_op: str  # gives the kernel's results, from the rows at those and the other inputs


class Backward(Protocol):
    """One operation, as the functions that build its gradients see it."""

    def __getitem__(self, name: str) -> Any:
        """An input, an output or an attribute. A list is a tuple."""

    def grad(self, output: str, *, rounded: bool = True) -> Any:
        """The dense gradient of an output: zeros if nothing depends on it.

        Unless `rounded`, that of a 16-bit output stays float32 where it arrived so.
        """

    def call(self, op_type: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Build an op of the same pack, or else a built-in one, as its `create` would."""

    def builtin(self, op_type: str, /, *arguments: Any, **keywords: Any) -> Any:
        """The same for a built-in op, even if the pack has one of that name."""

    def sum_like(self, gradient: Any, name: str) -> Any:
        """Sum the axes along which the input `name` was broadcast."""


class BackwardKernel(NamedTuple):
    """The one op that gives the gradients of several inputs.

    It takes the forward op's inputs, outputs and attributes by their names, and the `seeds`.
    """

    op_def: "OpDef"
    seeds: Mapping[str, str]  # its inputs that are gradients, each with the forward op's output
    results: Mapping[str, str]  # by forward input: the output that is its gradient
    reads: Mapping[str, tuple[str, ...]]  # likewise: the inputs whose elements that depends on
    maths: Mapping[str, str]  # likewise: a digest of its math, the same in every release
    needs_forward: bool = False  # to have run, since only that finds a position out of range

    def flags(self, wanted: Collection[str]) -> dict[str, bool]:
        """The attributes that ask for the gradients of just these forward inputs."""
        outputs = {self.results[name] for name in wanted}
        return {arg.wanted_by: arg.name in outputs for arg in self.op_def.outputs if arg.wanted_by}

    def wanted(self, attrs: Mapping[str, Any]) -> list[str]:
        """The inverse of `flags`."""
        outputs = {arg.name for arg in self.op_def.outputs if attrs.get(arg.wanted_by or "", True)}
        return [name for name, output in self.results.items() if output in outputs]


# A kernel, a function, the "module:function" of one, or None where no gradient flows.
Gradient: TypeAlias = BackwardKernel | Callable[[Backward], object] | str | None


class OpDef:
    """One op of one pack. Equal by identity: two packs may use the same name."""

    def __init__(
        self,
        pack: Pack,
        name: str,
        *,
        class_name: str,
        inputs: tuple[ArgDef, ...] = (),
        outputs: tuple[ArgDef, ...] = (),
        attrs: tuple[AttrDef, ...] = (),
        dims: tuple[tuple[str, Dim], ...] = (),
        body: Body | None = None,
        requires: Requires | None = None,
        gradients: Mapping[str, Gradient] | None = None,
        facts: Facts = NO_FACTS,
        lookups: Lookups | None = None,
        nonlinear_surrogates: tuple[str, ...] = (),
        surrogate_axes: tuple[str, ...] = (),
        other_form: OtherForm | None = None,
        math: str = "",
    ) -> None:
        self.pack = pack
        self.name = name
        self.class_name = class_name
        self.inputs = inputs
        self.outputs = outputs
        self.attrs = attrs
        self.explicit_attrs = tuple(attr for attr in attrs if attr.role != "inferred")
        self.dims = dims  # further sizes; each may use those before it
        self.body = body  # None: bindings only
        self.requires = requires
        self.lookups = lookups  # of a kernel; a `c` body declares `facts.looks_up`
        self.forward: OpDef | None = None  # the op whose backward kernel this is
        self.facts = facts
        self._given = self._adopted(gradients or {})
        self.nonlinear_surrogates = nonlinear_surrogates  # inputs, by name
        self.surrogate_axes = surrogate_axes  # along which a surrogate may mix positions
        self.other_form = other_form
        self.math = math  # a digest of the spec's body, the same in every release
        self.is_update = any(arg.is_ref for arg in inputs)

    @cached_property
    def gradients(self) -> Mapping[str, Gradient]:
        """By input; that of any other is not available. A backward kernel's are derived here."""
        if self.forward is None:
            return self._given
        if self is not (self.forward.backward and self.forward.backward.op_def):
            return {}  # it stands for a kernel in a graph that release 0.1 exported
        from ...generator.on_demand import gradients_of

        names = [arg.name for arg in self.inputs], [arg.name for arg in self.outputs]
        gradients, entries = gradients_of(self.origin, names, self.pack)
        self.pack.deferred |= entries
        return self._adopted(gradients)

    @cached_property
    def backward(self) -> BackwardKernel | None:
        kernels = (each for each in self.gradients.values() if isinstance(each, BackwardKernel))
        return next(kernels, None)

    def _adopted(self, gradients: Mapping[str, Gradient]) -> Mapping[str, Gradient]:
        for each in gradients.values():
            if isinstance(each, BackwardKernel):
                each.op_def.forward = self
        return gradients

    @property
    def root(self) -> "OpDef":
        """The op of a spec that this is, or is a backward kernel of."""
        return self.forward.root if self.forward else self

    @property
    def order(self) -> int:
        """How many times `root` was differentiated to give this."""
        return self.forward.order + 1 if self.forward else 0

    @property
    def origin(self) -> "Origin":
        from ...generator.lowered import Origin

        pack, root = self.pack, self.root
        return Origin(pack.specs, pack.callable_ops, root.name, root.math, self.order)

    @cached_property
    def lowered(self) -> "Lowered | None":
        """Its kernel and conditions as IR. None if its pack does not have its spec."""
        from ...generator.lowered import lower

        return lower(self.origin)

    @property
    def indexed_axis(self) -> Extent:
        """Axis 0 of the state of a sparse update. It may be "..."."""
        return (next(arg for arg in self.inputs if arg.is_ref).shape or ("...",))[0]

    def axes_of(self, arg: ArgDef) -> tuple[Extent, ...]:
        """Those that it declares, or else those of a bare type."""
        if arg.shape is not None:
            return arg.shape
        return self.body.axes if isinstance(self.body, RowKernel | Nest) else ("...",)

    def can_split(self, axis: Extent) -> bool:
        """Whether calls on pieces of an axis are known to give the pieces of one call's results."""
        body = self.body
        if isinstance(body, Nest):
            mixed: tuple[Extent, ...] = body.mixed_axes
        elif isinstance(body, RowKernel):
            mixed = (*body.scalars, *(body.axes[-1:] if body.whole_rows else ()))
        else:
            return axis in self.facts.apart
        computed = (each for name, dim in self.dims for each in (name, *dim.names))
        return isinstance(axis, str) and axis not in (*mixed, *computed)

    def lets_gradient_flow(self, arg: ArgDef) -> bool:
        """False for an input whose gradient the spec gives as `none`."""
        given = self.root._given
        return arg.name not in given or given[arg.name] is not None

    def __repr__(self) -> str:
        return f"<OpDef {self.name} of {self.pack.name}>"


def definition_of(op_type: str, pack: Pack | None = None) -> OpDef:
    """That of an op of `pack`, or else of a built-in one."""
    found: OpDef = vars(pack.load(op_type) if pack else builtin_class(op_type))["DEFINITION"]
    return found
