"""The environment that only records ops, as nodes for a `Session` to run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from operator import attrgetter
from typing import Any, NoReturn, Self

import numpy as np

from ...generator.ir.dim import Dim
from .binding import Tensor, bind, takes_reference
from .composite import Composite
from .conversion import read_only
from .dot import to_dot
from .dtypes import Array, DType
from .errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from .inference import infer_outputs
from .intrinsics import constant_of, handle_of, read_of, variable_shape
from .ledger import Ledger
from .op_def import ArgDef, Nest, OpDef, RowKernel, definition_of
from .operand import (
    ExecutionEnvironment,
    Operand,
    Operation,
    Output,
    Scope,
    exactly_named,
    next_sequence,
)
from .operation import intrinsic_kind, map_tensors, spans
from .shapes import MAX_RANK, Shape, TensorInfo, plain

_PLAIN_ATTRS = (type(None), bool, int, str, type, np.dtype)  # equal values of these act alike
_KERNELS = RowKernel, Nest
# A call's attributes, its outputs unless they have new symbols, and the symbols of its inputs.
_Checked = tuple[dict[str, Any], tuple[TensorInfo, ...] | None, set[Dim]]

# The node and the index of an output: a key that is far quicker than the output itself.
place_of: Callable[[Output[Any]], tuple[Node, int]] = attrgetter("_operation", "_index")


class Node(Operation):
    """An operation of a graph."""

    __slots__ = ("_name", "_inputs", "_infos", "_references", "_variable")

    def __init__(
        self,
        scope: Scope,
        name: str,
        op_def: OpDef,
        attrs: Mapping[str, Any],
        inputs: tuple[Output[Any], ...],
        infos: tuple[TensorInfo, ...],
    ) -> None:
        self._scope = scope
        self._name = name
        self._op_def = op_def
        self._attrs = attrs
        self._inputs = inputs
        self._infos = infos
        self._sequence = next_sequence()
        self._references: Sequence[int] = ()  # among the outputs
        self._variable = None  # the handle that those lead back to, unless it is this node
        if op_def.is_update or intrinsic_kind(op_def) == "variable":
            self._references = [*filter(super()._is_reference, range(len(infos)))]
            self._variable = next(map(variable_of, self.state_inputs()), None)

    @property
    def name(self) -> str:
        return self._name

    @property
    def inputs(self) -> tuple[Output[Any], ...]:
        return self._inputs

    @property
    def num_outputs(self) -> int:
        return len(self._infos)

    def state_inputs(self) -> list[Output[Any]]:
        """The references that this node updates."""
        if not self._op_def.is_update:
            return []
        args = spans(self._op_def.inputs, self._attrs)
        return [self._inputs[index] for arg, span in args if arg.is_ref for index in span]

    def _is_reference(self, index: int) -> bool:
        return index in self._references

    def _dtype(self, index: int) -> DType:
        return self._infos[index].dtype

    def _shape(self, index: int) -> Any:
        return self._infos[index].shape

    def _array(self, index: int) -> NoReturn:
        raise FailedPreconditionError(
            f"'{self._name}:{index}' is in a graph and has no value; fetch it with Session.run"
        )


def node_of(output: Output[Any]) -> Node:
    """The node that produces an output of a graph."""
    node = output.op
    assert isinstance(node, Node)
    return node


def variable_of(reference: Output[Any]) -> Operation:
    """The VarHandleOp whose storage a reference stands for."""
    node = node_of(reference)
    return node._variable or node


class GraphLedger(Ledger):
    def __init__(self, owner: str) -> None:
        super().__init__(owner)
        self.is_frozen = False
        self.nodes: dict[str, Node] = {}
        self.initializers: list[Node] = []
        self.forward_of: dict[Operation, Operation] = {}  # what each backward kernel came from
        self.imported: set[Operation] = set()

    def check_writable(self, addition: str) -> None:
        self.check_open()
        if self.is_frozen:
            raise FailedPreconditionError(f"{self.owner} is frozen, so cannot take {addition}")

    def is_name_free(self, name: str) -> bool:
        return name not in self.nodes

    def step(self, *, is_locked: bool = False) -> AbstractContextManager[object]:
        return nullcontext()  # a step is a run, which its session guards


class Graph(ExecutionEnvironment):
    """An append-only list of nodes. It holds no variable's value: each `Session` has its own."""

    is_eager = False
    _LEDGER = GraphLedger
    _ledger: GraphLedger

    def __init__(self) -> None:
        super().__init__()
        self._checked_calls: dict[object, _Checked] = {}

    @property
    def operations(self) -> tuple[Operation, ...]:
        """Every node, in creation order."""
        self._ledger.check_open()
        return tuple(self._ledger.nodes.values())

    @property
    def initializers(self) -> tuple[Operation, ...]:
        """The nodes built through an init scope, in creation order."""
        self._ledger.check_open()
        return tuple(self._ledger.initializers)

    def operation(self, name: str) -> Operation:
        self._ledger.check_open()
        if name not in self._ledger.nodes:
            raise NotFoundError(f"{self!r} has no operation named {name!r}")
        return self._ledger.nodes[name]

    def output(self, name: str) -> Output[Any]:
        """The output named `node:index`. Without an index it is the node's first."""
        node_name, colon, index = name.partition(":")
        node = self.operation(node_name)
        position = index if colon else "0"
        if not position.isdecimal() or int(position) >= node.num_outputs:
            raise NotFoundError(f"{node} has {node.num_outputs} outputs, so none named {name!r}")
        return node.output(int(position))

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return to_dot(self.operations)

    @property
    def is_frozen(self) -> bool:
        return self._ledger.is_frozen

    def freeze(self) -> None:
        """Refuse new nodes, which catches a loop that builds at every step."""
        self._ledger.check_open()
        self._ledger.is_frozen = True

    def unfreeze(self) -> None:
        self._ledger.check_open()
        self._ledger.is_frozen = False

    def record(self) -> AbstractContextManager[Self]:
        self._ledger.check_open()
        return nullcontext(self)

    def _apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        ledger = self._ledger
        ledger.check_writable(f"a new {op_def.name}")
        tensors, attrs, infos = self._check_call(op_def, inputs, attrs)
        with ledger.lock:
            if (name := scope._full_name) is None:
                name = ledger.names.reserve(scope._base_name(op_def.class_name))
            elif name in ledger.nodes:
                raise InvalidArgumentError(f"{self!r} has a node named {name!r} already")
            else:
                ledger.names.claim(name)
            # Nothing fails from here on, so a failed build has left no trace.
            outputs = []
            for arg, tensor in tensors:
                if not isinstance(tensor, Output):
                    tensor = self._add_constant(scope, f"{name}/{arg.name}", tensor.copy())
                elif tensor.is_reference and not takes_reference(op_def, arg):
                    read = read_of(tensor.dtype)
                    tensor = self._add_intrinsic(scope, f"{name}/{arg.name}", *read, tensor)
                outputs.append(tensor)
            return self._add(Node(scope, name, op_def, attrs, tuple(outputs), infos))

    def _check_call(
        self, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[Iterable[tuple[ArgDef, Tensor]], dict[str, Any], tuple[TensorInfo, ...]]:
        """Most of a large graph repeats a few kinds of call, which need checking only once."""
        outputs, key, symbols = self._kind_of_call(op_def, inputs, attrs) or ([], None, set())
        if known := self._checked_calls.get(key):
            complete, infos, own = known
            if infos is None:
                infos = infer_outputs(op_def, [*map(info_of, outputs)], complete)
            elif own != symbols:
                infos = tuple([_with_symbol(info, *symbols) for info in infos])
            return zip(op_def.inputs, outputs, strict=True), complete, infos
        binding = bind(self, op_def, inputs, attrs)
        infos = infer_outputs(op_def, map_tensors(info_of, binding.inputs), binding.attrs)
        if key:
            is_repeatable = _symbols(infos) <= symbols
            self._checked_calls[key] = binding.attrs, infos if is_repeatable else None, symbols
        return binding.tensors(op_def), binding.attrs, infos

    def _kind_of_call(
        self, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Output[Any]], Hashable, set[Dim]] | None:
        """The inputs, a key for all that their checks depend on, and their symbols.

        None unless each input is one tensor of this graph, and each attribute is plain.
        """
        is_kernel = isinstance(op_def.body, _KERNELS)
        if not (is_kernel or op_def.pack.is_builtin):  # a pack's rule is any code
            return None
        outputs, infos = [], []
        key: list[object] = [op_def]
        computes_sizes = bool(op_def.dims) or not is_kernel
        for name, value in attrs.items():
            is_short_list = type(value) in (list, tuple) and len(value) <= MAX_RANK
            key += (name, is_short_list)
            for item in value if is_short_list else (value,):
                if not isinstance(item, _PLAIN_ATTRS):
                    return None
                key += (type(item), item)
        for given in inputs:
            if not isinstance(given, Operand) or isinstance(given, Composite):
                return None
            outputs.append(output := given.as_output())
            node, index = place_of(output)
            if type(node) is not Node or node._scope.env is not self:
                return None
            infos.append(info := node._infos[index])
            key += (info.dtype if info._value is None else info, index in node._references)
            computes_sizes |= info._value is not None and info.has_sizes
        symbols = _symbols(infos)
        # An op that computes no size treats one symbol without a name as it does any other.
        is_any = len(symbols) == 1 and not computes_sizes and not next(iter(symbols)).is_named
        key += [plain(info.shape) if is_any else info.shape for info in infos]
        return outputs, tuple(key), symbols

    def _add_constant(self, scope: Scope, name: str, value: Array) -> Output[Any]:
        unordered = replace(scope, control_inputs=()) if scope.control_inputs else scope
        return self._add_intrinsic(unordered, name, *constant_of(read_only(value)))

    def _add_intrinsic(
        self, scope: Scope, name: str, op_def: OpDef, attrs: dict[str, Any], *inputs: Output[Any]
    ) -> Output[Any]:
        infos = infer_outputs(op_def, [*map(info_of, inputs)], attrs)
        node = Node(scope, self._ledger.names.reserve(name), op_def, attrs, inputs, infos)
        return self._add(node).output(0)

    def _add(self, node: Node) -> Node:
        self._ledger.nodes[node._name] = node
        if node._scope.is_init:
            self._ledger.initializers.append(node)
        self._ledger.journal.on_failure(self._remove_last)
        return node

    def _remove_last(self) -> None:
        _, node = self._ledger.nodes.popitem()
        self._ledger.forward_of.pop(node, None)
        self._ledger.cached_reads.pop(node, None)
        if self.is_initializer(node):
            self._ledger.initializers.pop()

    def _add_variable(
        self, scope: Scope, base_name: str, initial: Tensor, shape: Shape, *, copy: bool
    ) -> tuple[Operation, Operation]:
        self._ledger.check_writable(f"the variable {base_name!r}")
        op_def, attrs = handle_of(TensorInfo(initial.dtype, shape))
        variable_shape(attrs)
        assign = definition_of("AssignVariableOp")
        with self._ledger.lock:
            name = scope._full_name or self._ledger.names.reserve(base_name)
            handle = exactly_named(scope, name).apply(op_def, (), attrs).output(0)
            if not isinstance(initial, Output):
                value = initial.copy() if copy else initial
                initial = self._add_constant(scope, f"{name}/initial_value", value)
            named = exactly_named(scope, self._ledger.names.reserve(f"{name}/Assign"))
            return handle.op, named.apply(assign, (handle, initial), {})


def info_of(tensor: Tensor) -> TensorInfo:
    """What the graph knows of one of its tensors, or of an array that is to become a constant."""
    if isinstance(tensor, Output):
        return node_of(tensor)._infos[tensor.index]
    return TensorInfo(tensor.dtype, tensor.shape, tensor)


def _symbols(infos: Sequence[TensorInfo]) -> set[Dim]:
    return {size for info in infos for size in info.shape or () if type(size) is Dim}


def _with_symbol(info: TensorInfo, symbol: Dim) -> TensorInfo:
    shape = info.shape and tuple([symbol if type(size) is Dim else size for size in info.shape])
    return TensorInfo(info.dtype, shape)


def add_source(graph: Graph, name: str, op_def: OpDef, attrs: dict[str, Any]) -> Output[Any]:
    """Add a constant or a handle with just these attributes, of which none is copied."""
    return graph._add_intrinsic(graph.base_scope, name, op_def, attrs)


def add_unchecked(
    scope: Scope,
    name: str,
    op_def: OpDef,
    attrs: Mapping[str, Any],
    inputs: tuple[Output[Any], ...],
    dtypes: Sequence[DType],
) -> Node:
    """Add a node that another graph has checked. Only an intrinsic's shape is then known."""
    if intrinsic_kind(op_def):
        infos = infer_outputs(op_def, [*map(info_of, inputs)], attrs)
    else:
        infos = tuple([TensorInfo(dtype, None) for dtype in dtypes])
    assert isinstance(scope.env, Graph)
    return scope.env._add(Node(scope, name, op_def, attrs, inputs, infos))
