"""Carries gradients from `ys` back to `xs`, one operation at a time."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from enum import Enum
from reprlib import repr as brief
from typing import Any, Protocol, TypedDict, TypeVar, Unpack, overload

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Operand,
    Operation,
    Output,
    Scope,
    SeveralOutputs,
    definition_of,
)
from ...core.composite import Composite
from ...core.conversion import to_array
from ...core.dtypes import dtype_name
from ...core.operand import T, build_operand
from ...core.operation import intrinsic_kind
from .backward import BackwardView, check_shape, checked
from .casts import cast
from .paths import Edge, find_paths, is_float, key_of
from .records import Differentiation, differentiations
from .slices import IndexedSlices
from .sums import Aggregation, Gradient, GradientSum

_Choice = TypeVar("_Choice", bound=Enum)
Operands = Operand[Any] | Iterable[Operand[Any]]
_Ys = Gradient | Iterable[Gradient]

_LEAST_TABLE = 1000  # elements; a dense step on fewer costs no more than a sparse one


class Gating(Enum):
    """What a gradient in a graph waits for before anything may use it."""

    NONE = "none"
    OP = "op"  # the other input gradients of the same operation
    GRAPH = "graph"  # the gradients of all of `xs`


class _Partitioned(Protocol):
    @property
    def partitions(self) -> tuple[int, ...]: ...


class _Keywords(TypedDict, total=False):
    output_gradients: object
    gating: Gating
    aggregation: Aggregation
    colocate: bool
    rounded: bool


@overload
def gradients(
    ys: _Ys, xs: _Partitioned, **keywords: Unpack[_Keywords]
) -> Sequence[Gradient | None]: ...
@overload
def gradients(
    ys: _Ys, xs: Operand[T], **keywords: Unpack[_Keywords]
) -> Operand[T] | IndexedSlices[T] | None: ...
@overload
def gradients(
    ys: _Ys, xs: Iterable[Operand[Any]], **keywords: Unpack[_Keywords]
) -> Sequence[Gradient | None]: ...
def gradients(
    ys: _Ys,
    xs: Operands | _Partitioned,
    *,
    output_gradients: object = None,
    gating: Gating = Gating.NONE,
    aggregation: Aggregation = Aggregation.ADD,
    colocate: bool = False,
    rounded: bool = True,
) -> object:
    """The gradient of the sum of `ys` for each of `xs`: None where they are unconnected.

    `output_gradients` is laid out as `ys` and weights their elements; `None` stands for ones.
    `colocate` puts each gradient op with its forward op. Eager `ys` must have been computed
    inside `with env.record():`, and so must this call be if its result is to have a gradient.
    A partitioned variable gets a list, with an entry for each part.
    Unless `rounded`, the slices of a 16-bit tensor stay float32 where they were summed so.
    """
    wanted = _listed(xs)
    parts = [part for x in wanted for part in (x if _is_partitioned(x) else [x])]
    wholes = _listed(ys)
    y_list = _float_outputs([y.values if isinstance(y, IndexedSlices) else y for y in wholes], "ys")
    x_list = _float_outputs(parts, "xs")
    if not y_list:
        raise InvalidArgumentError("gradients: ys is empty")
    env = y_list[0].env
    for tensor in (*y_list, *x_list):
        env.check_input(tensor)
    is_one = isinstance(ys, Operand | IndexedSlices)
    seeds = _seeds([output_gradients] if is_one else output_gradients, wholes, y_list)
    gating, aggregation = _member(Gating, gating), _member(Aggregation, aggregation)
    steps = find_paths(y_list, x_list)

    scope = env.current_scope.with_name_as_sub_scope("gradients")
    for k, (y, seed) in enumerate(zip(wholes, seeds, strict=True)):
        if isinstance(y, IndexedSlices) and seed is not None:
            dense = seed.to_dense(scope) if isinstance(seed, IndexedSlices) else seed
            seeds[k] = build_operand(scope, "GatherV2", dense, y.indices, 0)
    traversal = _Traversal(scope, x_list, gating, aggregation, colocate)
    found = traversal.run(zip(y_list, seeds, strict=True), steps)
    if rounded:
        found = [_rounded(scope, *pair) for pair in zip(found, x_list, strict=True)]
    if env.is_graph:
        given = [seed.as_output() if isinstance(seed, Operand) else None for seed in seeds]
        differentiations(env).append(Differentiation(y_list, given, x_list, found))
    flat = iter(found)
    results = [[next(flat) for _ in x] if _is_partitioned(x) else next(flat) for x in wanted]
    if isinstance(xs, Operand):
        return results[0]
    return tuple(results) if isinstance(xs, tuple) else results


class _Traversal:
    def __init__(
        self,
        scope: Scope,
        xs: list[Output[Any]],
        gating: Gating,
        aggregation: Aggregation,
        colocate: bool,
    ) -> None:
        self.scope = scope
        self.xs = xs
        self.gating = gating if scope.env.is_graph else Gating.NONE
        self.aggregation = aggregation
        self.colocate = colocate
        self.sums: dict[Hashable, GradientSum] = {}
        self.results: dict[Hashable, Gradient | None] = dict.fromkeys(map(key_of, xs))

    def run(
        self, seeds: Iterable[tuple[Output[Any], Any]], steps: list[tuple[Operation, list[Edge]]]
    ) -> list[Gradient | None]:
        on_paths = {operation for operation, _ in steps}
        for y, seed in seeds:
            if y.op in on_paths or key_of(y) in self.results:
                scope = self.placed(self.scope, y.op)
                self.credit(scope, y, _built_seed(scope, y, seed))
        for operation, edges in steps:
            self.differentiate(operation, edges)
        for x in self.xs:
            self.take(self.placed(self.scope, x.op), x)
        results = [self.results[key_of(x)] for x in self.xs]
        return _gated(self.scope, results) if self.gating is Gating.GRAPH else results

    def differentiate(self, operation: Operation, edges: list[Edge]) -> None:
        scope = self.placed(self.scope, operation)
        if scope.env.is_graph:
            scope = scope.with_sub_scope(f"{operation.name.rpartition('/')[2]}_grad")
        totals = ((output, self.take(scope, output)) for output in operation.outputs)
        incoming = {output: total for output, total in totals if total is not None}
        if not incoming:
            return
        terms: Sequence[Gradient | None]
        if intrinsic_kind(operation.op_def) == "read":
            terms = list(incoming.values())
        else:
            view = BackwardView(scope, operation, incoming)
            by_name = view.gradients_of(dict.fromkeys(edge.arg.name for edge in edges))
            terms = [by_name[edge.arg.name][edge.position] for edge in edges]
        if self.gating is Gating.OP:
            terms = _gated(scope, terms)
        for edge, term in zip(edges, terms, strict=True):
            if term is not None:
                self.credit(scope, edge.tensor, term)

    def credit(self, scope: Scope, tensor: Output[Any], term: Gradient) -> None:
        terms = self.sums.setdefault(key_of(tensor), GradientSum(tensor.dtype, self.aggregation))
        terms.add(scope, term)

    def take(self, scope: Scope, tensor: Output[Any]) -> Gradient | None:
        """The total of a tensor that has all its terms. They are let go, to free their memory."""
        key = key_of(tensor)
        if (terms := self.sums.pop(key, None)) is None:
            return None
        if terms.is_mixed:
            _warn_of_dense_table(tensor)
            if tensor.is_reference:  # or a worker would build a table's worth of rows
                scope = scope.colocate_with([tensor])
        total = terms.total(scope)
        if key in self.results:
            self.results[key] = total
        return total

    def placed(self, scope: Scope, operation: Operation) -> Scope:
        return scope.colocate_with([operation]) if self.colocate else scope


def _rounded(scope: Scope, gradient: Gradient | None, x: Output[Any]) -> Gradient | None:
    if not isinstance(gradient, IndexedSlices) or gradient.dtype == x.dtype:
        return gradient
    return replace(gradient, values=cast(scope, gradient.values, x.dtype))


def _warn_of_dense_table(tensor: Output[Any]) -> None:
    if intrinsic_kind(tensor.op.op_def) == "read":
        tensor = tensor.op.inputs[0]
    if tensor.is_reference and (tensor.size or 0) >= _LEAST_TABLE:
        table = re.sub(r"/part_\d+$", "", tensor.op.name)  # one warning for all its parts
        warnings.warn(
            f"the gradient of {table!r} is dense, so each step will cost the whole table: besides its"
            " lookups the loss uses all of it, as a regularizer does. To keep it sparse, penalize"
            " the rows that are looked up, or use an optimizer's own penalty",
            RuntimeWarning,
            stacklevel=5,
        )


def _gated(scope: Scope, terms: Sequence[Gradient | None]) -> list[Gradient | None]:
    """`terms`, of which none is ready before all are."""
    dense = [term.values if isinstance(term, IndexedSlices) else term for term in terms]
    producers = list(dict.fromkeys(each.op for each in dense if each is not None))
    if len(producers) < 2:
        return list(terms)
    barrier = scope.with_control_dependencies(producers).with_name("gate")
    after = scope.with_control_dependencies([barrier.apply(definition_of("NoOp"), (), {})])

    def release(term: Gradient) -> Gradient:
        if isinstance(term, IndexedSlices):
            return replace(term, values=build_operand(after, "Identity", term.values))
        return build_operand(after, "Identity", term)

    return [None if term is None else release(term) for term in terms]


def _listed(given: Any) -> list[Any]:
    is_sequence = isinstance(given, Iterable) and not hasattr(given, "__array__")
    # An op's several outputs are not all meant, and are refused as no operand.
    return list(given) if is_sequence and not isinstance(given, SeveralOutputs) else [given]


def _is_partitioned(x: object) -> bool:
    return isinstance(x, Operand) and isinstance(x, Composite)


def _float_outputs(given: list[Any], name: str) -> list[Output[Any]]:
    outputs = []
    for operand in given:
        if not isinstance(operand, Operand):
            raise InvalidArgumentError(f"gradients: {name} takes operands, not {brief(operand)}")
        outputs.append(operand.as_output())
        if not is_float(outputs[-1]):
            raise InvalidDataTypeError(
                f"gradients: {name} must be floats, but {outputs[-1].name!r} has dtype"
                f" {dtype_name(operand.dtype)}"
            )
    return outputs


def _member(choices: type[_Choice], given: object) -> _Choice:
    if not isinstance(given, choices):
        names = ", ".join(map(str, choices))
        raise InvalidArgumentError(
            f"gradients: {choices.__name__.lower()} must be one of {names}, but is {brief(given)}"
        )
    return given


def _seeds(given: object, wholes: list[Gradient], ys: list[Output[Any]]) -> list[Any]:
    """For each of `ys` a checked gradient, an array or None. Builds nothing."""
    if given is None:
        return [None] * len(ys)
    if not isinstance(given, list | tuple) or len(given) != len(ys):
        raise InvalidArgumentError(
            f"gradients: output_gradients needs an entry for each of the {len(ys)} ys,"
            f" but is {brief(given)}"
        )
    seeds: list[Any] = []
    for seed, whole, y in zip(given, wholes, ys, strict=True):
        where = f"gradients: the output gradient of {y.name!r}"
        like = whole if isinstance(whole, IndexedSlices) else y
        if seed is None or isinstance(seed, Operand | IndexedSlices):
            seeds.append(checked(seed, like, where))
        else:
            seeds.append(to_array(seed, y.dtype, where, copy=False))
            check_shape(seeds[-1].shape, like, where)
    return seeds


def _built_seed(scope: Scope, y: Output[Any], seed: Any) -> Gradient:
    if isinstance(seed, Operand) and seed.as_output().is_reference:
        return build_operand(scope, "ReadVariableOp", seed)
    if isinstance(seed, Operand | IndexedSlices):
        return seed
    if seed is None and y.rank != 0:
        return build_operand(scope, "OnesLike", y)
    return build_operand(scope, "Const", value=1 if seed is None else seed, dtype=y.dtype)
