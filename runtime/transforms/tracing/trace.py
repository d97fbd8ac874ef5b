"""Builds a graph from eager calls. The code that makes them sees only eager operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    InvalidArgumentError,
    Op,
    OpDef,
    Operand,
    Operation,
    Output,
    Scope,
    Shape,
    ledger_of,
)
from ...core.binding import is_tensor_list
from ...core.conversion import read_only
from ...core.diversion import diverted_to, lock_runs_of
from ...core.dtypes import Array, DType
from ...core.graph import Graph, Node, add_source, info_of, node_of, variable_of
from ...core.intrinsics import constant_of, handle_of
from ...core.operand import build, live_array
from ...core.operation import intrinsic_kind
from ...execution.session import Session
from .guesses import Guess


class Trace:
    """One pass through a function. It implements `core.diversion.Tracer`."""

    def __init__(
        self, name: str, env: ExecutionEnvironment, guess: Guess | None, *, is_env_certain: bool
    ) -> None:
        self.name = name
        self.guess = guess
        # Arrays name no session, so it may be the function's closure that settles which it is.
        self.env = env
        self._is_env_certain = is_env_certain
        self.is_active = True
        self.graph = Graph()
        self.effects: list[Node] = []  # what must run even though no result needs it
        self.captured: dict[Operation, Output[Any]] = {}  # the eager tensor behind a node
        self.collections: set[tuple[ExecutionEnvironment, str]] = set()  # those read
        self._captures: dict[object, Output[Any]] = {}
        self._twins: dict[Operation, TracedOperation] = {}
        self._varying: set[Operation] = set()  # the nodes whose values only a call can give

    def add_argument(self, dtype: DType, shape: Shape) -> Output[Any]:
        """The operand that stands for a tensor argument."""
        scope = self.graph.base_scope.with_name("argument")
        node = build(scope, "Placeholder", dtype=dtype, shape=shape).op
        self._varying.add(node)
        return self.in_function(node.output(0))

    def apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        ledger_of(scope.env).check_open()
        kind = intrinsic_kind(op_def)
        if scope.is_init or kind in ("variable", "placeholder"):
            given = _map_operands(_untraced, op_def, inputs)
            with diverted_to(None):
                return scope.apply(op_def, given, attrs)
        if scope.env is not self.env:
            self._check_env(scope.env, op_def.name)
        named = replace(self.graph.base_scope, prefix=scope.prefix, op_name=scope.op_name)
        node = named.apply(op_def, _map_operands(self.in_graph, op_def, inputs), attrs)
        assert isinstance(node, Node)
        is_source = not (node.inputs or kind)  # such as a seed from the operating system
        if is_source or any(each.op in self._varying or _is_read(each) for each in node.inputs):
            self._varying.add(node)
        if op_def.is_update or not (op_def.outputs or kind):
            self.effects.append(node)
        return self._twin(node)

    def check_read(self, reference: Output[Any]) -> None:
        if not reference.env.current_scope.is_init:
            raise FailedPreconditionError(
                f"Python cannot read the variable {reference.op.name!r} while {self.name} is"
                " traced, since later calls would not see it change; use it as an operand"
            )

    def lock_runs_of(self, op: Op) -> None:
        if isinstance(op.op, TracedOperation):
            self.effects.append(node := self.node_behind(op.op))
            lock_runs_of(node)

    def always_run(self, operation: Operation) -> None:
        if isinstance(operation, TracedOperation):
            self.effects.append(self.node_behind(operation))

    def note_collection(self, env: ExecutionEnvironment, name: str) -> None:
        if not env.current_scope.is_init:  # what makes state does not run again
            self.collections.add((env, name))

    def in_graph(self, operand: Operand[Any]) -> Output[Any]:
        """The graph's tensor for an operand of the function. An eager one is captured."""
        output = operand.as_output()
        if isinstance(output.op, TracedOperation):
            return self.node_behind(output.op).output(output.index)
        if output.env.is_graph:
            raise InvalidArgumentError(
                f"{self.name} runs in {self.env!r}, but uses {output!r} of {output.env!r}"
            )
        self._check_env(output.env, repr(output.name))
        array = live_array(output)
        key = id(array) if output.is_reference else output
        if key not in self._captures:
            self._captures[key] = self._capture(output, array)
        return self._captures[key]

    def in_function(self, output: Output[Any]) -> Output[Any]:
        """The inverse of `in_graph`."""
        if output.op in self.captured:
            return self.captured[output.op]
        return self._twin(node_of(output)).output(output.index)

    def node_behind(self, operation: TracedOperation) -> Node:
        if operation.trace is not self:
            raise operation.escaped()
        return operation.node

    def value_of(self, output: Output[Any]) -> Array:
        """A reference's storage, or a value that is the same at every call."""
        if output.is_reference:
            return live_array(self.captured[variable_of(output)])
        if output.op in self._varying or _is_read(output):
            raise FailedPreconditionError(
                f"{output.name!r} has no value while {self.name} is traced, since it can differ"
                " from call to call; return it, or choose between values with `select`"
            )
        info = info_of(output)
        known = None if info.has_sizes else info.value
        if known is None:
            with Session(self.graph) as session:
                known = read_only(session.run(output))
        return known

    def settles_in(self, env: ExecutionEnvironment) -> bool:
        """Whether `env` is the trace's environment, which it becomes if that was still a guess."""
        if not self._is_env_certain:
            self.env, self._is_env_certain = env, True
        return env is self.env

    def _capture(self, output: Output[Any], array: Array) -> Output[Any]:
        definition = handle_of(array) if output.is_reference else constant_of(array)
        added = add_source(self.graph, output.op.name, *definition)
        self.captured[added.op] = output
        if output.is_reference:
            self._varying.add(added.op)
        return added

    def _twin(self, node: Node) -> TracedOperation:
        if node not in self._twins:
            self._twins[node] = TracedOperation(self, node)
        return self._twins[node]

    def _check_env(self, env: ExecutionEnvironment, user: str) -> None:
        if not self.settles_in(env):
            raise InvalidArgumentError(
                f"{self.name} runs in {self.env!r}, but {user} is of {env!r}"
            )


class TracedOperation(Operation):
    """A node of a trace, seen as a recorded eager call."""

    __slots__ = ("node", "trace")

    def __init__(self, trace: Trace, node: Node) -> None:
        self.trace = trace
        self.node = node
        self._scope = node._scope
        self._op_def = node._op_def
        self._attrs = node._attrs
        self._sequence = node._sequence

    @property
    def env(self) -> ExecutionEnvironment:
        return self.trace.env

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def inputs(self) -> tuple[Output[Any], ...]:
        return tuple(map(self.trace.in_function, self.node.inputs))

    @property
    def num_outputs(self) -> int:
        return self.node.num_outputs

    def escaped(self) -> Exception:
        return FailedPreconditionError(
            f"{self} was made while {self.trace.name} was traced, and has no value outside that"
            " trace; return it from the function, or assign it to a variable"
        )

    def _move_to(self, env: ExecutionEnvironment) -> bool:
        return env.is_eager and self.trace.settles_in(env)

    def _dtype(self, index: int) -> DType:
        return self.node._dtype(index)

    def _shape(self, index: int) -> Any:
        shape, guess = self.node._shape(index), self.trace.guess
        return shape if guess is None else guess.shown(shape)

    def _array(self, index: int) -> Array:
        if not self.trace.is_active:
            raise self.escaped()
        return self.trace.value_of(self.node.output(index))


def _is_read(output: Output[Any]) -> bool:
    return intrinsic_kind(output.op.op_def) == "read"


def _untraced(operand: Operand[Any]) -> Operand[Any] | Array:
    output = operand.as_output()
    return live_array(output) if isinstance(output.op, TracedOperation) else output


def _map_operands(
    function: Callable[[Operand[Any]], object], op_def: OpDef, inputs: Sequence[Any]
) -> Sequence[object]:
    """`inputs` with each operand replaced. What is malformed is left for the op to refuse."""

    def convert(given: object) -> object:
        return function(given) if isinstance(given, Operand) else given

    if len(inputs) != len(op_def.inputs):
        return inputs
    return [
        list(map(convert, given)) if arg.length_attr and is_tensor_list(given) else convert(given)
        for arg, given in zip(op_def.inputs, inputs, strict=True)
    ]
