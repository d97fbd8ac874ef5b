"""One application of an op: a graph's node, or the record of an eager call."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from .errors import InvalidArgumentError, InvalidDataTypeError
from .op_def import ArgDef, Intrinsic, OpDef
from .operand import Op, Output

if TYPE_CHECKING:
    from .dtypes import Array, DType
    from .environment import ExecutionEnvironment
    from .scope import Scope
    from .shape_rules import Shape

_Result = TypeVar("_Result")

next_sequence = count().__next__


class Operation(Op):
    """An immutable node, equal by identity. Indices count flattened tensors."""

    __slots__ = ("_op_def", "_scope", "_attrs", "_sequence")

    _op_def: OpDef
    _scope: Scope
    _attrs: Mapping[str, Any]
    _sequence: int

    @property
    def op(self) -> Operation:
        return self

    @property
    def op_def(self) -> OpDef:
        return self._op_def

    @property
    @abstractmethod
    def name(self) -> str:
        raise NotImplementedError

    @property
    def type(self) -> str:
        return self._op_def.name

    @property
    def env(self) -> ExecutionEnvironment:
        return self._scope.env

    @property
    def device(self) -> str:
        return self._scope.device

    @property
    def colocation(self) -> tuple[Operation, ...]:
        return self._scope.colocation

    @property
    def control_inputs(self) -> tuple[Operation, ...]:
        return self._scope.control_inputs

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Every attribute, with those inferred and defaulted."""
        return MappingProxyType(self._attrs)

    @property
    def sequence(self) -> int:
        """A number above those of all operations made earlier, and so of all its inputs."""
        return self._sequence

    @property
    @abstractmethod
    def inputs(self) -> tuple[Output[Any], ...]:
        """The flattened inputs. An eager operation has them only if it `is_recorded`."""
        raise NotImplementedError

    @property
    def is_recorded(self) -> bool:
        """Whether `inputs` is available."""
        return True

    @property
    def is_stale(self) -> bool:
        """Whether this is an uncopied eager read of a variable that has since been updated."""
        return False

    @property
    @abstractmethod
    def num_outputs(self) -> int:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[Output[Any], ...]:
        return self.output_list(0, self.num_outputs)

    def output(self, index: int) -> Output[Any]:
        if not 0 <= index < self.num_outputs:
            raise IndexError(f"{self} has {self.num_outputs} outputs, so none at index {index}")
        return Output(self, index)

    def output_list(self, start: int, length: int) -> tuple[Output[Any], ...]:
        if not 0 <= start <= start + length <= self.num_outputs:
            raise IndexError(f"{self} has {self.num_outputs} outputs, so not {length} from {start}")
        return tuple(Output(self, index) for index in range(start, start + length))

    def input_list_length(self, arg: str) -> int:
        """The number of tensors in the input named `arg`."""
        return len(self._span(self._op_def.inputs, arg))

    def output_list_length(self, arg: str) -> int:
        """The number of tensors in the output named `arg`."""
        return len(self._span(self._op_def.outputs, arg))

    def _span(self, args: tuple[ArgDef, ...], name: str) -> range:
        for arg, span in spans(args, self._attrs):
            if arg.name == name:
                return span
        raise InvalidArgumentError(f"{self}: {name!r} is not one of {[arg.name for arg in args]}")

    def _grouped_inputs(self) -> list[Output[Any] | tuple[Output[Any], ...]]:
        """The inputs with one entry per `ArgDef`."""
        return [
            self.inputs[span.start : span.stop] if arg.length_attr else self.inputs[span.start]
            for arg, span in spans(self._op_def.inputs, self._attrs)
        ]

    def _is_reference(self, index: int) -> bool:
        if not self._op_def.is_update:
            return intrinsic_kind(self._op_def) == "variable"
        return any(
            arg.is_ref and index in span for arg, span in spans(self._op_def.outputs, self._attrs)
        )

    @abstractmethod
    def _dtype(self, index: int) -> DType:
        raise NotImplementedError

    @abstractmethod
    def _shape(self, index: int) -> Shape:
        raise NotImplementedError

    @abstractmethod
    def _array(self, index: int) -> Array:
        """An output's memory, which for a reference is the variable's."""
        raise NotImplementedError

    def _snapshot(self, index: int) -> Array:
        array = self._array(index)
        # A view, through which neither the array's flags nor its shape can be changed.
        return array.copy() if self._is_reference(index) else array.view()

    def _lend(self, index: int) -> None:
        """Hear that code which is not an op has been given this output's memory."""

    def _move_to(self, env: ExecutionEnvironment) -> bool:
        """Become an operation of `env` if possible, as one traced from arrays alone can."""
        return False

    def _hold(self, index: int) -> tuple[ExecutionEnvironment, Array] | None:
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        raise InvalidDataTypeError(
            f"{self} belongs to its environment, so cannot be pickled or deep-copied; take values"
            " with numpy() or Session.run, or keep variables with a Saver"
        )

    def __repr__(self) -> str:
        return f"<{self.type} {self.name!r}>"


def intrinsic_kind(op_def: OpDef) -> str | None:
    """Which of the executor's own ops this is, if any."""
    return op_def.body.kind if isinstance(op_def.body, Intrinsic) else None


def spans(args: tuple[ArgDef, ...], attrs: Mapping[str, Any]) -> Iterator[tuple[ArgDef, range]]:
    """Each argument with its positions among the flattened tensors."""
    start = 0
    for arg in args:
        stop = start + arg.length(attrs)
        yield arg, range(start, stop)
        start = stop


def map_tensors(
    function: Callable[[Any], _Result], groups: Iterable[object]
) -> tuple[_Result | tuple[_Result, ...], ...]:
    """Apply `function` to each tensor of arguments that have one entry each, a list as a tuple."""
    return tuple(
        tuple(map(function, group)) if isinstance(group, tuple) else function(group)
        for group in groups
    )
