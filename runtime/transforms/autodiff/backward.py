"""Runs the gradient functions of one operation, and checks what they give."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cache
from reprlib import repr as brief
from typing import Any, NamedTuple

from ...core import (
    ArgDef,
    BackwardKernel,
    CBody,
    Graph,
    InvalidArgumentError,
    InvalidDataTypeError,
    Nest,
    NotFoundError,
    OpDef,
    Operand,
    Operation,
    OpwrightError,
    Output,
    RawOp,
    RowKernel,
    Scope,
    ShapeMismatchError,
    class_in,
    ledger_of,
    op_class,
)
from ...core.binding import dtype_of
from ...core.conversion import check_dtype
from ...core.diversion import active_tracer
from ...core.dtypes import compute_dtype
from ...core.lookups import SplitCall, split_call
from ...core.operand import build_operand, grouped_inputs
from ...core.operation import spans
from ...core.shapes import Dims, is_compatible, plain, wrong_shape
from .casts import cast
from .slices import IndexedSlices, gathered
from .sums import Gradient, concatenated

_Gradients = dict[str, tuple[Gradient | None, ...]]


class BackwardView:
    """Implements `core.Backward`. `incoming` has the gradients of the outputs that got one."""

    def __init__(
        self, scope: Scope, operation: Operation, incoming: Mapping[Output[Any], Gradient]
    ) -> None:
        self._scope = scope
        self._operation = operation
        self._op_def, self._attrs = operation.op_def, operation.attrs
        # The same objects throughout, since a dict finds those far sooner than equal ones.
        given = {output.index: output for output in incoming}
        self._outputs = tuple(
            [given[k] if k in given else Output(operation, k) for k in range(operation.num_outputs)]
        )
        self._incoming = dict(incoming)
        names = (arg.name for arg in operation.op_def.inputs)
        self._inputs: dict[str, Any] = dict(zip(names, grouped_inputs(operation), strict=True))

    def __getitem__(self, name: str) -> Any:
        if (given := self._inputs.get(name)) is None:
            return self._attrs[name] if name in self._attrs else self._output(name)
        arg = next(arg for arg in self._op_def.inputs if arg.name == name)
        # A 16-bit kernel's scalar may be float32, which other ops would refuse.
        return given if arg.length_attr else cast(self._scope, given, dtype_of(arg, self._attrs))

    def grad(self, output: str, *, rounded: bool = True) -> Any:
        def of(tensor: Output[Any]) -> Any:
            gradient = self._dense(tensor)
            return cast(self._scope, gradient, tensor.dtype) if rounded else gradient

        found = self._output(output)
        return tuple(map(of, found)) if isinstance(found, tuple) else of(found)

    def call(self, op_type: str, /, *arguments: Any, **keywords: Any) -> Any:
        pack = self._operation.op_def.pack
        cls = class_in(pack, op_type) if op_type in pack.ops else op_class(op_type)
        return self._create(cls, arguments, keywords)

    def builtin(self, op_type: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self._create(op_class(op_type), arguments, keywords)

    def sum_like(self, gradient: Any, name: str) -> Any:
        if not isinstance(gradient, Operand):
            return gradient  # nothing to sum, or something that the check of the result refuses
        like = self[name]
        own, full = plain(like.symbolic_shape), plain(gradient.symbolic_shape)
        if own is not None and full is not None and not self._may_repeat(name, own):
            if (added := len(full) - len(own)) < 0:
                return gradient  # a wrong one, which the check of the result reports
            ones = (k for k, size in enumerate(own, added) if size == 1 and full[k] != 1)
            if not (axes := [*range(added), *ones]):
                return gradient
            if added in (0, len(axes)):
                return self.builtin("Sum", gradient, axes, keep_dims=not added)
        return self.builtin("SumLike", gradient, like)

    def _may_repeat(self, name: str, shape: Dims) -> bool:
        """Whether an unknown size of this input may be a 1 that was broadcast.

        Equal symbols do not rule that out, since any tensor may be fed with sizes of its own.
        """
        kernel, args = self._op_def.body, {arg.name: arg for arg in self._op_def.inputs}
        if None not in shape or name not in args:
            return False
        if not isinstance(kernel, RowKernel | Nest):
            return True
        if args[name].shape is None and kernel.axes != ("...",):  # it may repeat along those too
            return True
        own, others = self._leading(args.pop(name)) or (), map(self._leading, args.values())
        return any(
            other is None or any(a is None and b != 1 for a, b in zip(own, other, strict=False))
            for other in others
        )

    def _leading(self, arg: ArgDef) -> Dims | None:
        """The sizes that "..." stands for in a kernel's input, last first."""
        axes, shape = self._op_def.axes_of(arg), plain(self._inputs[arg.name].symbolic_shape)
        return shape and shape[::-1][len(axes) - 1 :] if "..." in axes else ()

    def gradients_of(self, names: Collection[str], *, splits: bool = True) -> _Gradients:
        """For each of these inputs, one gradient for each of its tensors.

        Unless it `splits` a kernel at its lookups, the tables of that get dense ones.
        """
        op_def = self._op_def
        if (
            splits
            and op_def.lookups
            and (call := split_call(op_def, [*self._inputs.values()], self._attrs))
        ):
            return self._by_rows(call, names)
        kernel = op_def.backward
        wanted = tuple([name for name in names if name in kernel.results]) if kernel else ()
        found = self._by_kernel(kernel, wanted) if kernel and wanted else {}
        return {name: found.get(name) or self._by_function(name) for name in names}

    def _by_rows(self, call: SplitCall, names: Collection[str]) -> _Gradients:
        """Differentiates the part that takes the rows, whose results are this operation's."""
        assert self._op_def.lookups
        tables, kernel = self._op_def.lookups.tables, call.rows_op.backward
        ids = call._replace(others=_unread_for_shape(call.ids_op, call.others)).ids(self._scope)
        lookups = list(zip(tables, ids, call.rows_op.inputs, strict=False))
        wanted = [name for name in names if name not in tables]
        wanted += [rows.name for table, _, rows in lookups if table in names]
        read = {name for each in wanted for name in kernel.reads.get(each, ())} if kernel else ()
        shaped = {(arg.type, arg.shape): arg.name for arg in call.rows_op.outputs}
        part = copy(self)
        part._op_def, part._attrs, part._inputs = call.rows_op, call.attrs, dict(self._inputs)
        part._inputs |= call.measured(self._scope)
        for table, own, rows in lookups:
            if rows.name not in read and (rows.type, rows.shape) in shaped:
                part._inputs[rows.name] = self[shaped[rows.type, rows.shape]]
            else:
                source = self[table] if rows.name in read else _for_shape(self[table])
                part._inputs[rows.name] = self.builtin("GatherV2", source, own, 0).as_output()
        found = part.gradients_of(wanted, splits=False)
        for name in filter(tables.__contains__, names):
            terms = [(own, *found.pop(rows.name)) for table, own, rows in lookups if table == name]
            slices = [gathered(self, self[name], *term) for term in terms]
            found[name] = (concatenated(self._scope, slices),)
        return found

    def _by_kernel(
        self, kernel: BackwardKernel, wanted: tuple[str, ...]
    ) -> dict[str, tuple[Output[Any]]]:
        op_def, forward, scope = kernel.op_def, self._operation, self._scope
        request = _request(self._op_def, wanted)
        attrs = {name: self._attrs[name] for name in request.attrs} | request.flags
        if kernel.needs_forward and scope.is_init == scope.env.is_initializer(forward):
            scope = scope.with_control_dependencies([forward])
            if tracer := active_tracer.get():  # which has no control dependencies
                tracer.always_run(forward)
        try:
            inputs = [self._kernel_input(kernel, x, x.name in request.reads) for x in op_def.inputs]
            backward = scope.apply(op_def, inputs, attrs)
        except Exception as error:
            self._blame(error, wanted)
            raise
        if isinstance(scope.env, Graph):
            ledger_of(scope.env).forward_of[backward] = forward
        return {name: (Output(backward, index),) for name, index in request.outputs.items()}

    def _kernel_input(self, kernel: BackwardKernel, arg: ArgDef, is_read: bool) -> Any:
        if arg.name not in kernel.seeds:
            given = self._inputs[arg.name] if arg.name in self._inputs else self._output(arg.name)
            return given if is_read else self._same_shaped(kernel, arg, given)
        output: Any = self._output(kernel.seeds[arg.name])
        is_given = output in self._incoming
        if not is_given and arg.default is not None:
            return None
        return (
            cast(self._scope, self._dense(output), output.dtype) if is_given or is_read else output
        )

    def _same_shaped(self, kernel: BackwardKernel, arg: ArgDef, like: Any) -> Any:
        """A seed in place of an input that only gives its shape, so that nothing need keep that."""
        for seed in kernel.op_def.inputs:
            if seed.name in kernel.seeds and (seed.type, seed.shape) == (arg.type, arg.shape):
                output: Any = self._output(kernel.seeds[seed.name])
                gradient = self._incoming.get(output)
                if not isinstance(gradient, Operand) or gradient.dtype != like.dtype:
                    continue
                shape = plain(like.symbolic_shape)
                is_same = shape is not None and shape == plain(output.symbolic_shape)
                if is_same and not self._may_repeat(arg.name, shape or ()):
                    return gradient
        return _for_shape(like)

    def _by_function(self, name: str) -> tuple[Gradient | None, ...]:
        op_def = self._op_def
        function: Any = op_def.gradients[name]
        try:
            with self._scope:  # for the operators that a host function uses
                function = op_def.pack.resolve(function) if isinstance(function, str) else function
                found = function(self)
        except Exception as error:
            self._blame(error, [name])
            raise
        tensors, where = self[name], self._where([name])
        if not isinstance(tensors, tuple):
            return (checked(found, tensors, where),)
        if found is None:
            return (None,) * len(tensors)
        results = list(found) if isinstance(found, Iterable) else None
        if results is None or len(results) != len(tensors):
            raise InvalidArgumentError(
                f"{where} must be a sequence of {len(tensors)}, but is {brief(found)}"
            )
        return tuple(checked(*pair, where) for pair in zip(results, tensors, strict=True))

    def _where(self, names: Sequence[str]) -> str:
        inputs = f"input {names[0]!r}" if len(names) == 1 else f"inputs {list(names)}"
        return f"the gradient of {self._operation} for its {inputs}"

    def _blame(self, error: Exception, names: Sequence[str]) -> None:
        if isinstance(error, OpwrightError):
            error.args = (f"{error} (in {self._where(names)})",)
        else:
            error.add_note(f"in {self._where(names)}")

    def _output(self, name: str) -> Output[Any] | tuple[Output[Any], ...]:
        operation = self._operation
        for arg, span in spans(operation.op_def.outputs, operation.attrs):
            if arg.name == name:
                return (
                    self._outputs[span.start : span.stop]
                    if arg.length_attr
                    else self._outputs[span.start]
                )
        raise NotFoundError(f"{operation} has no input, output or attribute {name!r} to give")

    def _dense(self, output: Output[Any]) -> Operand[Any]:
        gradient = self._incoming.get(output)
        if gradient is None:
            gradient = build_operand(self._scope, "ZerosLike", output)
        elif isinstance(gradient, IndexedSlices):
            gradient = gradient.to_dense(self._scope)
        self._incoming[output] = gradient
        return gradient

    def _create(self, cls: type[RawOp], arguments: tuple[Any, ...], keywords: Any) -> Any:
        given = _unread_for_shape(cls.DEFINITION, arguments)
        return cls.create(self._scope, *given, **keywords)  # type: ignore[attr-defined]


class _Request(NamedTuple):
    """What is the same for each call of a backward kernel that wants the same gradients."""

    flags: dict[str, bool]
    attrs: tuple[str, ...]  # the others, which are the forward op's
    reads: frozenset[str]
    outputs: dict[str, int]  # by forward input


@cache
def _request(forward: OpDef, wanted: tuple[str, ...]) -> _Request:
    kernel = forward.backward
    assert kernel is not None
    flags, outputs = kernel.flags(wanted), [arg.name for arg in kernel.op_def.outputs]
    return _Request(
        flags,
        tuple(attr.name for attr in kernel.op_def.attrs if attr.name not in flags),
        frozenset(name for each in wanted for name in kernel.reads[each]),
        {name: outputs.index(kernel.results[name]) for name in wanted},
    )


def checked(gradient: object, tensor: Gradient, where: str) -> Gradient | None:
    """`gradient`, which must be None or fit `tensor`. Slices of a 16-bit one may be float32."""
    if gradient is None:
        return None
    parts = (gradient.values, gradient.indices) if isinstance(gradient, IndexedSlices) else ()
    for part in parts or (gradient,):
        if not isinstance(part, Operand):
            raise InvalidDataTypeError(
                f"{where} must be an operand or IndexedSlices of operands, but has {brief(part)}"
            )
        (tensor.values if isinstance(tensor, IndexedSlices) else tensor).env.check_input(part)
    assert isinstance(gradient, Operand | IndexedSlices)
    if not (parts and gradient.dtype == compute_dtype(tensor.dtype)):
        check_dtype(gradient.dtype, tensor.dtype, where)
    check_shape(gradient.symbolic_shape, tensor, where)
    if isinstance(gradient, IndexedSlices):
        _check_slices(gradient, where)
    return gradient


def check_shape(shape: Dims | None, tensor: Gradient, where: str) -> None:
    if not is_compatible(shape, expected := tensor.symbolic_shape):
        raise wrong_shape(where, shape, expected)


def _check_slices(slices: IndexedSlices[Any], where: str) -> None:
    values, indices, dense = (x.symbolic_shape for x in (slices.values, slices.indices, slices))
    count = indices[0] if indices else None
    expected = None if dense is None else (count, *dense[1:])
    if not is_compatible(indices, (count,)) or not is_compatible(values, expected):
        raise ShapeMismatchError(
            f"{where} needs a vector of indices and one row of {dense} for each, but its indices"
            f" have shape {indices} and its values {values}"
        )


def shape_only_inputs(op_def: OpDef, attrs: Mapping[str, Any]) -> set[str]:
    """Those whose elements a call ignores. Shape rules and `requires` may read any integer."""
    body, kernel = op_def.body, op_def.forward and op_def.forward.backward
    floats = [arg for arg in op_def.inputs if _can_be_float(op_def, arg)]
    if kernel:
        read = {name for wanted in kernel.wanted(attrs) for name in kernel.reads[wanted]}
        return {arg.name for arg in floats if arg.name not in read}
    tensors = {arg.name for arg in floats if arg.shape != ()}  # and any scalar
    if isinstance(body, RowKernel | Nest):
        return tensors.difference(body.operands)
    return tensors.intersection(body.shape_only if isinstance(body, CBody) else ())


def _can_be_float(op_def: OpDef, arg: ArgDef) -> bool:
    dtypes = next((attr.choices for attr in op_def.attrs if attr.name == arg.type), (arg.type,))
    return any("float" in name for name in dtypes or ())


def _unread_for_shape(op_def: OpDef, arguments: Sequence[Any]) -> list[Any]:
    unread = _unread_positions(op_def)
    return [_for_shape(each) if i in unread else each for i, each in enumerate(arguments)]


@cache
def _unread_positions(op_def: OpDef) -> list[int]:
    return [i for i, arg in enumerate(op_def.inputs) if arg.name in shape_only_inputs(op_def, {})]


def _for_shape(tensor: Any) -> Any:
    """A stale read has lost its value, but its variable still has the shape."""
    if isinstance(tensor, tuple):
        return tuple(map(_for_shape, tensor))
    return tensor.op.inputs[0] if isinstance(tensor, Output) and tensor.op.is_stale else tensor
