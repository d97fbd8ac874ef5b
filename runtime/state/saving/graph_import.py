"""Adds an exported graph to a graph: all of it, or nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from reprlib import repr as brief
from types import ModuleType
from typing import Any

import numpy as np

from ...core import (
    ArgDef,
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Op,
    OpDef,
    Operand,
    Operation,
    OpwrightError,
    Output,
    Scope,
    ShapeMismatchError,
)
from ...core.binding import Binding, bind, dtype_of, takes_reference
from ...core.conversion import check_dtype, frozen
from ...core.dtypes import dtype_name
from ...core.graph import Node, _output_infos
from ...core.intrinsics import constant_of, read_of
from ...core.names import check_name
from ...core.shape_rules import is_compatible
from ..collections import Keys
from ..collections.records import prefixed
from .attr_values import decode_attr
from .document import check
from .files import PathLike, as_path, storage_errors
from .graph_export import GRAPH_FORMAT, UNBOUND, KeyPredicate, as_scope
from .index import index_path
from .op_records import as_packs, find, warn_of_rounding
from .reader import Reader
from .unsummed import needless_inputs


def import_graph(
    path: PathLike,
    graph: Graph | None = None,
    *,
    import_scope: str | None = None,
    input_map: Mapping[str, Op] | None = None,
    keys: KeyPredicate | None = None,
    packs: Iterable[ModuleType] = (),
) -> Graph:
    """Add an exported graph, or that of a checkpoint's prefix, to `graph` or a new one.

    Names get the prefix `import_scope`. `input_map` replaces outputs, by their names in the file,
    and must cover the unbound inputs. `keys` chooses collections. `packs` has the users' ops.
    """
    source, scope = as_path(path, "import_graph: path"), as_scope(import_scope)
    graph = Graph() if graph is None else graph
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"import_graph needs a Graph, but got {brief(graph)}")
    graph._check_writable("an import")
    given, document = as_packs(packs), _read(source)
    try:
        with graph._all_or_nothing(), graph._collections.restored_on_failure():
            importer = _Importer(graph, scope)
            importer.map_inputs({} if input_map is None else input_map, document["nodes"])
            ops = [(record, find(record, given)) for record in document["ops"]]
            try:
                for record in document["nodes"]:
                    importer.add_node(record, ops)
                importer.add_collections(document["collections"], keys)
            except BaseException:
                importer.forget()
                raise
            importer.claim_names()
            graph._imported.update(importer.nodes.values())
    except OpwrightError as error:
        error.args = (f"cannot import {str(source)!r}: {error}",)
        raise
    return graph


def _read(path: Path) -> dict[str, Any]:
    if os.path.isfile(path) or not os.path.isfile(index_path(path)):
        return GRAPH_FORMAT.read(path)
    with storage_errors(f"read {str(path)!r}"), Reader(path) as reader:
        if reader.index.graph is None:
            raise NotFoundError(f"the checkpoint {str(path)!r} was saved without write_graph=True")
        file = reader.open(reader.index.graph)
        file.seek(0)
        return GRAPH_FORMAT.decode(file.read(), Path(file.name))


class _Importer:
    def __init__(self, graph: Graph, scope: str | None) -> None:
        self.graph = graph
        self.scope = scope
        self.nodes: dict[str, Node] = {}  # by their names in the file
        self.mapped: dict[str, Op] = {}  # likewise
        self.taken: set[str] = set()  # the full names that the import needs

    def map_inputs(self, input_map: Mapping[str, Op], records: list[dict[str, Any]]) -> None:
        if not isinstance(input_map, Mapping):
            raise InvalidArgumentError(f"input_map must be a mapping, but is {brief(input_map)}")
        self.taken = {prefixed(record["name"], self.scope) for record in records}
        unbound = {name for each in records for name in _sources(each) if name[:1] == UNBOUND}
        known = {f"{each['name']}:{k}" for each in records for k in range(len(each["outputs"]))}
        for key, value in input_map.items():
            self.graph.check_input(value)
            # A bare name may stand for an unbound control input and for an output at once.
            outside = {
                f"{mark}{key}{end}" for mark in ("", UNBOUND) for end in ("", ":0")
            } & unbound
            names = outside or {f"{key}", f"{key}:0"} & known
            if not names:
                raise InvalidArgumentError(f"input_map has {key!r}, which names no output in it")
            if names & self.mapped.keys():
                raise InvalidArgumentError(f"input_map has {key!r} twice")
            self.mapped |= dict.fromkeys(names, value)
        if missing := sorted(name[1:] for name in unbound - self.mapped.keys()):
            raise InvalidArgumentError(f"input_map must cover the unbound inputs {missing}")

    def add_node(self, record: dict[str, Any], ops: list[tuple[dict[str, Any], OpDef]]) -> None:
        name = prefixed(check_name(record["name"], allow_slashes=True), self.scope)
        if not self.graph._is_name_free(name):
            raise InvalidArgumentError(f"there is a node {name!r} already; use an import_scope")
        try:
            if not 0 <= record["op"] < len(ops):
                raise InvalidArgumentError(f"there is no op number {record['op']}")
            self.nodes[record["name"]] = self._build(name, record, *ops[record["op"]])
        except OpwrightError as error:
            error.args = (f"{error} (at node {record['name']!r})",)
            raise

    def add_collections(self, records: list[dict[str, Any]], keys: KeyPredicate | None) -> None:
        for record in records:
            key = Keys.from_name(record["name"])
            has_own_seed = key == Keys.RANDOM_SEEDS and self.graph.get_collection(key)
            if key != Keys.UNBOUND_INPUTS and not has_own_seed and (not keys or keys(key)):
                key.parse_collection_def(record, self.graph, self.scope)

    def claim_names(self) -> None:
        """Prefixes too, so that a later sub scope is numbered."""
        for name in self.taken:
            for prefix in accumulate(name.split("/"), "{}/{}".format):
                self.graph._names.claim(prefix)

    def forget(self) -> None:
        """Undo what `Graph._all_or_nothing` does not."""
        for node in self.nodes.values():
            self.graph._variables.pop(node.name, None)
            self.graph._forward_of.pop(node, None)

    def _build(self, name: str, record: dict[str, Any], op: dict[str, Any], op_def: OpDef) -> Node:
        scope = self._scope_of(record)
        kinds = {attr.name: attr.kind for attr in op_def.attrs}
        attrs = {
            key: decode_attr(kinds.get(key, ""), value, f"the attribute {key}")
            for key, value in record["attrs"].items()
        }
        inputs = {key: self._inputs(names) for key, names in record["inputs"].items()}
        forward = None if record["forward"] is None else self._node(record["forward"])
        is_unsummed = len(op["gradient_of"]) == 2
        if op_def.forward and (kernel := op_def.forward.backward):
            attrs = {**(forward.attrs if forward else {}), **attrs}
            if is_unsummed:
                attrs |= kernel.flags(op["gradient_of"][1:])
                for arg in needless_inputs(op_def, inputs):
                    zero = constant_of(frozen(np.zeros((), dtype_of(arg, attrs))))
                    inputs[arg.name] = self._add_input(scope, f"{name}/{arg.name}", *zero)
            inputs, attrs = _for_this_release(op_def, inputs, attrs, forward)
        if inputs.keys() != {arg.name for arg in op_def.inputs}:
            raise InvalidArgumentError(
                f"{op_def.name} takes {[arg.name for arg in op_def.inputs]} in this opwright, but"
                f" was exported with {list(record['inputs'])}"
            )
        groups = [self._read(scope, name, op_def, arg, inputs[arg.name]) for arg in op_def.inputs]
        binding = bind(self.graph, op_def, groups, attrs)
        count = sum(arg.length(binding.attrs) for arg in op_def.outputs)
        if count != len(record["outputs"]) and not (is_unsummed and len(record["outputs"]) == 1):
            raise InvalidArgumentError(f"{op_def.name} does not give {record['outputs']}")
        warn_of_rounding(op, op_def, binding.attrs)
        node = self._add(scope, name, op_def, binding)
        dtypes = [dtype_name(each.dtype) for each in node.outputs[: len(record["outputs"])]]
        if dtypes != record["outputs"]:
            raise InvalidArgumentError(f"{op_def.name} gives {dtypes}, not {record['outputs']}")
        if forward:
            self.graph._note_backward(node, forward)
        return node

    def _add(self, scope: Scope, name: str, op_def: OpDef, binding: Binding) -> Node:
        flat: Any = tuple(tensor for _, tensor in binding.tensors(op_def))
        infos = _output_infos(op_def, binding)
        return self.graph._add(Node(scope, name, op_def, binding.attrs, flat, infos))

    def _scope_of(self, record: dict[str, Any]) -> Scope:
        controls = (
            self.mapped[n].op if n[:1] == UNBOUND else self._node(n)
            for n in record["control_inputs"]
        )
        scope = replace(
            self.graph.base_scope.with_device(record["device"]),
            control_inputs=tuple(controls),
            colocation=tuple(map(self._node, record["colocation"])),
            is_init=record["is_initializer"],
        )
        # The device came from a part of the group that lay outside the exported scope.
        return scope if scope.device == record["device"] else replace(scope, colocation=())

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            raise InvalidArgumentError(f"it names {name!r}, which is not an earlier node")
        return self.nodes[name]

    def _inputs(self, names: str | list[str]) -> Output[Any] | tuple[Output[Any], ...]:
        return self._output(names) if isinstance(names, str) else tuple(map(self._output, names))

    def _output(self, name: str) -> Output[Any]:
        own = None
        if name[:1] != UNBOUND:
            node_name, _, index = name.partition(":")
            node = self._node(node_name)
            if not (
                index.isascii()
                and index.isdecimal()
                and len(index) < 10
                and int(index) < node.num_outputs
            ):
                raise InvalidArgumentError(f"it names {name!r}, which is not an output")
            own = node.output(int(index))
            if name not in self.mapped:
                return own
        value, where = self.mapped[name], f"input_map[{name.removeprefix(UNBOUND)!r}]"
        if not isinstance(value, Operand):
            raise InvalidArgumentError(f"{where} must be an operand, but is {brief(value)}")
        if own is not None:
            if own.is_reference:  # its initializer would then overwrite the replacement
                raise InvalidArgumentError(
                    f"{where} is a variable, which only an unbound input may be"
                )
            check_dtype(value.dtype, own.dtype, where)
            if not is_compatible(value.shape, own.shape):
                raise ShapeMismatchError(f"{where} has shape {value.shape}, but needs {own.shape}")
        return value.as_output()

    def _read(self, scope: Scope, name: str, op_def: OpDef, arg: ArgDef, given: Any) -> Any:
        """`given`, with a read of each variable that was mapped to where a value belongs."""
        if isinstance(given, tuple):
            return tuple(self._read(scope, name, op_def, arg, each) for each in given)
        if takes_reference(op_def, arg) or not given.is_reference:
            return given
        return self._add_input(scope, f"{name}/{arg.name}", *read_of(given.dtype), given)

    def _add_input(
        self, scope: Scope, name: str, op_def: OpDef, attrs: dict[str, Any], *inputs: Output[Any]
    ) -> Output[Any]:
        """The output of a node that the file does not have."""
        while name in self.taken or not self.graph._is_name_free(name):
            name += "_1"
        self.taken.add(name)
        return self._add(scope, name, op_def, Binding(inputs, attrs)).output(0)


def _sources(record: dict[str, Any]) -> list[str]:
    groups = (each if isinstance(each, list) else [each] for each in record["inputs"].values())
    names = [*(name for group in groups for name in group), *record["control_inputs"]]
    check(names, [str], f"the inputs of {record['name']!r}")
    return names


def _for_this_release(
    op_def: OpDef, inputs: dict[str, Any], attrs: dict[str, Any], forward: Operation | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a backward kernel reads now: anything of its forward node, or an incoming gradient."""
    if forward is not None:
        definition = forward.op_def
        names = [arg.name for arg in (*definition.inputs, *definition.outputs)]
        inputs = dict(zip(names, (*forward.inputs, *forward.outputs), strict=False)) | inputs
    return (
        {arg.name: inputs[arg.name] for arg in op_def.inputs if arg.name in inputs},
        {attr.name: attrs.get(attr.name) for attr in op_def.attrs},
    )
