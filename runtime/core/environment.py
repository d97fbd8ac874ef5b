"""What eager sessions and graphs have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar
from weakref import WeakValueDictionary

from .builder import OperationBuilder
from .collection import Collections, Element, Given, Key
from .diversion import active_tracer
from .errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidDataTypeError,
    NotFoundError,
)
from .locks import new_lock
from .names import NameTable, check_name
from .op_def import OpDef
from .operand import Composite, Op
from .operation import intrinsic_kind
from .registry import op_class
from .scope import Scope, entered_scopes, refuse_as_scope

if TYPE_CHECKING:
    from .dtypes import Array
    from .operand import Output
    from .operation import Operation
    from .shape_rules import Shape
    from .variable import Variable

_State = TypeVar("_State")


class ExecutionEnvironment(ABC):
    """Where operations live. Tensors never cross from one environment to another."""

    is_eager: ClassVar[bool]

    def __init__(self) -> None:
        self._is_closed = False
        self._names = NameTable()
        self._base_scope = Scope(self, self._names)
        self._lock = new_lock()
        self._collections = Collections()
        self._variables: WeakValueDictionary[str, Variable[Any]] = WeakValueDictionary()  # by name
        self._attached: dict[Callable[[], Any], Any] = {}
        refuse_as_scope(self, "base_scope")

    @property
    def is_graph(self) -> bool:
        return not self.is_eager

    @property
    def base_scope(self) -> Scope:
        return self._base_scope

    @property
    def current_scope(self) -> Scope:
        """The scope of the innermost `with` block if it is of this environment, else the base."""
        entered = entered_scopes.get()
        return entered[-1] if entered and entered[-1].env is self else self._base_scope

    def op_builder(self, op_type: str | OpDef, name: str, scope: Scope) -> OperationBuilder:
        """A builder of an operation with exactly this full name. A bare type is a built-in op."""
        op_def = self._enabled_op_def(op_type)
        if scope.env is not self:
            raise InvalidArgumentError(f"the scope of {name!r} is of {scope.env!r}, not {self!r}")
        return OperationBuilder(op_def, check_name(name, allow_slashes=True), scope)

    def is_op_enabled(self, op_type: str | OpDef) -> bool:
        """Whether ops of this type exist and can be built here."""
        try:
            self._enabled_op_def(op_type)
        except InvalidArgumentError:
            return False
        return True

    def is_initializer(self, op: Op) -> bool:
        """Whether `op` was built here, through an init scope."""
        return op.env is self and op.op._scope.is_init

    @abstractmethod
    def record(self) -> AbstractContextManager[Self]:
        """A block whose ops keep their inputs, as `gradients` needs. A graph's always do."""

    def check_input(self, op: Op) -> None:
        """Refuse an op of another environment."""
        self._check_open()
        if not isinstance(op, Op):
            raise InvalidArgumentError(f"expected an op or an operand, but got {brief(op)}")
        if op.env is not self and (isinstance(op, Composite) or not op.op._move_to(self)):
            raise InvalidArgumentError(
                f"{op if isinstance(op, Composite) else op.op} is of {op.env!r}, not of {self!r}"
            )

    def add_to_collection(self, key: Key[Any, Given], value: Given) -> None:
        """Append `value` to the collection, unless it is there already."""
        self._check_writable(f"a change to the collection {_name_of(key)!r}")
        self._collections.add(key.name, key._element(value, self))

    def get_collection(self, key: Key[Element, Any]) -> list[Element]:
        """A copy of the collection, in the order added."""
        self._check_open()
        name = _name_of(key)
        if (tracer := active_tracer.get()) is not None:
            tracer.note_collection(self, name)
        return self._collections.get(name)

    def clear_collection(self, key: Key[Any, Any]) -> None:
        self._check_writable(f"a change to the collection {_name_of(key)!r}")
        self._collections.clear(key.name)

    @property
    def collection_names(self) -> list[str]:
        """Those of the collections that are not empty. `Keys.from_name` gives their keys."""
        return self._collections.names()

    def close(self) -> None:
        """Refuse further use. Values that were computed stay readable."""
        self._is_closed = True

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InvalidDataTypeError(
            f"{self!r} cannot be pickled or copied; keep its variables with a Saver"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {id(self):#x}>"

    @abstractmethod
    def _apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        """Carry out `Scope.apply`."""

    @abstractmethod
    def _add_variable(
        self,
        scope: Scope,
        base_name: str,
        initial: Output[Any] | Array,
        shape: Shape,
        *,
        copy: bool,
    ) -> tuple[Operation, Operation]:
        """Make a variable through an init scope. Returns its handle and its initializer.

        The scope's full name, if it has one, is used in place of a numbered `base_name`.
        """

    @abstractmethod
    def _step(self, *, is_locked: bool = False) -> AbstractContextManager[object]:
        """A block whose updates a save sees all or none of. Locked ones take turns."""

    @abstractmethod
    def _lock_runs_of(self, op: Op) -> None:
        """Make each later run that executes `op` a locked step."""

    def _is_name_free(self, name: str) -> bool:
        """Whether a new variable can have exactly this name. A sub scope is no obstacle."""
        return name not in self._variables

    def _all_or_nothing(self) -> AbstractContextManager[object]:
        """A block that excludes other builders, and whose nodes are dropped if it fails."""
        return self._lock

    def _attachment(self, factory: Callable[[], _State]) -> _State:
        """This environment's one result of `factory`, for the layers above to keep state in."""
        if factory not in self._attached:
            self._attached.setdefault(factory, factory())
        state: _State = self._attached[factory]
        return state

    def _check_writable(self, addition: str) -> None:
        self._check_open()

    def _note_backward(self, backward: Operation, forward: Operation) -> None:  # noqa: B027
        """Hear that a backward kernel was built for `forward`. A graph exports this."""

    def _check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError(f"{self!r} is closed")

    def _enabled_op_def(self, op_type: str | OpDef) -> OpDef:
        self._check_open()
        try:
            op_def = op_type if isinstance(op_type, OpDef) else op_class(op_type).DEFINITION
        except NotFoundError as error:
            raise InvalidArgumentError(str(error)) from None
        if self.is_eager and intrinsic_kind(op_def) == "placeholder":
            raise InvalidArgumentError(f"{op_def.name} needs a Graph: nothing feeds an eager op")
        return op_def

    def _operations_of(self, ops: Op | Iterable[Op]) -> list[Operation]:
        listed = [ops] if isinstance(ops, Op) else list(ops)
        for op in listed:
            self.check_input(op)
        return [op.op for op in listed]


def _name_of(key: object) -> str:
    if not isinstance(key, Key):
        raise InvalidDataTypeError(f"expected a collection key, as in Keys, but got {brief(key)}")
    return key.name
