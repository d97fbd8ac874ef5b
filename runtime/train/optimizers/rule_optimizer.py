"""The optimizer that a `Rule` declares."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from reprlib import repr as brief
from threading import get_ident
from typing import Any, ClassVar

import numpy as np

from ...core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Scope,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.dtypes import DType
from ...core.operand import build
from ...state.variables.initializers import Constant
from ...state.variables.partitioned import parts_of
from ...transforms.autodiff import IndexedSlices
from .building import (
    FLOAT64,
    Gradient,
    Scalar,
    after,
    cast,
    checked_scalar,
    group,
    sub_scope,
)
from .optimizer import Iteration, Optimizer
from .rule import OpSpec, Rule, UpdateOp, update_op
from .schedules import FixedSchedule, ScheduleLike, scheduled


@dataclass
class Prepared:
    """What the updates of one step share."""

    scope: Scope
    state: Callable[[str], Variable[Any]]  # gives a non-slot variable
    values: dict[str, Any]  # the scalars and options
    arguments: dict[tuple[UpdateOp, DType], dict[str, Any]] = field(default_factory=dict)
    gathered: dict[Variable[Any], Any] = field(default_factory=dict)  # for the end of the step


class RuleOptimizer(Optimizer):
    """Applies the update op that a subclass declares as `rule`, with `defaults` for its scalars.

    Hyper-parameters are given by keyword, as numbers or scalar operands, and kept in
    `hyperparameters`. `decay` is a schedule for the learning rate. With `lazy`, a sparse gradient
    moves only its own rows even if the rule has an idle form.
    """

    rule: Rule
    defaults: ClassVar[Mapping[str, Any]] = {}
    lazy = False
    _bounds: ClassVar[Mapping[str, str]] = {}
    _is_guarded = False  # see `UpdateOp.arguments`
    _own_hyperparameters: Collection[str] = ()  # those that the rule does not take
    _counts_steps = False  # even if the rule has no `step`
    _supplied: Collection[str] = ()  # the rule's scalars that the optimizer computes

    def __init__(
        self,
        learning_rate: Scalar | None = None,
        *,
        decay: ScheduleLike | None = None,
        lazy: bool | None = None,
        use_locking: bool = False,
        ignore_duplicate_sparse_indices: bool = False,
        name: str | None = None,
        **hyperparameters: Any,
    ) -> None:
        super().__init__(
            name,
            use_locking=use_locking,
            ignore_duplicate_sparse_indices=ignore_duplicate_sparse_indices,
        )
        if learning_rate is not None:
            hyperparameters["learning_rate"] = learning_rate
        given = self._op.defaults | self._renamed(self.defaults) | self._renamed(hyperparameters)
        self._op.check_hyperparameters(self.name, given, self._own_hyperparameters, self._supplied)
        self.hyperparameters = given | {
            key: checked_scalar(value, f"{self.name}: {key}", self._bounds.get(key))
            for key, value in given.items()
            if key not in self._op.attrs
        }
        if decay is not None and not (callable(decay) and "learning_rate" in self._op.scalars):
            raise InvalidDataTypeError(
                f"{self.name}: decay must be a schedule for a learning_rate, but is {brief(decay)}"
            )
        self.decay = FixedSchedule() if decay is None else decay
        if lazy is not None:
            if self._op.idle is None:
                raise InvalidArgumentError(
                    f"{self.name} has one way to take a sparse step, so lazy cannot be set"
                )
            self.lazy = lazy
        self._steps: dict[tuple[ExecutionEnvironment, int], Prepared] = {}  # by thread too
        self._equipped: set[Variable[Any]] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": {}}  # a step under way is its thread's own

    def create_slots(self, variables: Sequence[Variable[Any]]) -> None:
        lacking = [each for each in parts_of(variables, self.name) if each not in self._equipped]
        if not lacking:
            return
        for variable in lacking:
            self._check_partitioning(variable)
        env = lacking[0].env
        with ledger_of(env).lock, env.current_scope.with_init_scope() as scope:
            if self._op.slots:
                self._name_in(env, lacking)  # chosen by all of them, since some may be new
            for variable in lacking:
                self._create_slots_of(variable)
            first = min(lacking, key=lambda variable: variable.name)
            for name, value in self._shared_state(scope).items():
                self._get_or_create_non_slot_variable(name, value, [first])
        self._equipped.update(lacking)

    def prepare(self, iteration: Iteration) -> None:
        scope = scope_of(iteration)
        state = partial(self._get_non_slot_variable, graph=scope.env)
        step = Prepared(scope, state, {**self.hyperparameters, "use_locking": self.use_locking})
        step.values |= self._computed_values(step, iteration)
        if "learning_rate" in step.values:
            step.values["learning_rate"] = self._rate(step, iteration)
        self._steps[scope.env, get_ident()] = step

    def apply_dense(
        self, gradient: Operand[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        return self._apply_rules(gradient, variable)

    def apply_sparse(
        self, gradient: IndexedSlices[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        return self._apply_rules(gradient, variable)

    def finish(self, update_ops: Sequence[Op], name_scope: str) -> Op:
        scope = scope_of(update_ops)
        step = self._prepared(scope.env)
        del self._steps[scope.env, get_ident()]
        advanced = self._advance(after(scope, update_ops), step)
        return group(scope, [*update_ops, *advanced], name_scope)

    @property
    def _op(self) -> UpdateOp:
        return update_op(self.rule)

    def _gradient_dtype(self, gradient: Gradient, variable: Variable[Any]) -> DType:
        if gradient.dtype == variable.dtype:  # the op widens it as it goes
            return variable.dtype
        return super()._gradient_dtype(gradient, variable)

    def _rules(self, variable: Variable[Any]) -> Sequence[Rule]:
        """The rules to apply to `variable`, in order."""
        return (self.rule,)

    def _check_partitioning(self, variable: Variable[Any]) -> None:
        info = variable.partition_info
        if info is None or info.split_axis is None:
            return
        for op in map(update_op, self._rules(variable)):
            if not op.can_split(info.split_axis, len(variable.shape)):
                raise InvalidArgumentError(
                    f"{self.name}: {info.full_name!r} is split along axis {info.split_axis}, but"
                    f" {op.op_type} may combine elements along that axis, so its step would depend"
                    " on the parts. Keep the variable whole, or use another optimizer. Give a `c` or"
                    " `python` rule that combines none `elementwise=True`"
                )

    def _create_slots_of(self, variable: Variable[Any]) -> None:
        scope, where = scope_of(variable), repr(variable.name)
        for op in map(update_op, self._rules(variable)):
            for name in op.slots:
                dtype, shape = op.describe_slot(name, variable.dtype, variable.shape, where)
                start = cast(scope, op.first_value(name, self.hyperparameters), dtype)
                self._get_or_create_slot(name, variable, dtype, Constant(start), shape, self.name)

    def _shared_state(self, scope: Scope) -> dict[str, object]:
        """The first values of the non-slot variables. They serve variables of every dtype."""
        bases = self._op.powers.items()
        state = {name: as_float64(scope, self.hyperparameters[base]) for name, base in bases}
        counts_steps = self._counts_steps or self._op.step
        return state | ({"step": np.array(1, np.int64)} if counts_steps else {})

    def _computed_values(self, step: Prepared, iteration: Iteration) -> dict[str, Any]:
        """The scalars and options that are not just the hyper-parameters, before the schedule."""
        counted = {self._op.step: step.state("step")} if self._op.step else {}
        return {name: step.state(name) for name in self._op.powers} | counted

    def _rate(self, step: Prepared, iteration: Iteration) -> Scalar:
        return scheduled(self.decay, step.values["learning_rate"], iteration)

    def _advance(self, scope: Scope, step: Prepared) -> list[Op]:
        """Move the non-slot variables on. `scope` waits for the updates."""
        ops = []
        for name, base in self._op.powers.items():
            beside = sub_scope(scope, "Power", power := step.state(name))
            factor = cast(beside, step.values[base], FLOAT64)
            ops.append(build(beside, "AssignMul", power, factor, use_locking=True))
        if self._counts_steps or self._op.step:
            beside = sub_scope(scope, "Step", count := step.state("step"))
            ops.append(build(beside, "AssignAddVariableOp", count, 1, use_locking=True))
        return ops

    def _apply_rules(self, gradient: Gradient, variable: Variable[Any]) -> Op:
        scope = variable.env.current_scope
        for op in map(update_op, self._rules(variable)):
            arguments = self._arguments(op, variable)
            state = [variable, *[self._slots[name][variable] for name in op.slots]]
            last = op.apply(scope, gradient, state, arguments, lazy=self.lazy)
            scope = after(scope, [last])
        return last

    def _arguments(self, op: UpdateOp, variable: Variable[Any]) -> dict[str, Any]:
        step, key = self._prepared(variable.env), (op, variable.dtype)
        if key not in step.arguments:
            step.arguments[key] = op.arguments(
                step.scope, step.values, variable.dtype, guarded=self._is_guarded
            )
        return step.arguments[key]

    def _prepared(self, env: ExecutionEnvironment) -> Prepared:
        step = self._steps.get((env, get_ident()))
        if step is None:
            raise FailedPreconditionError(f"{self.name}: prepare must come first in each step")
        return step

    def _renamed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The op's own name for a hyper-parameter will do, unless it has a value already."""
        keys = {name: self._op.key(name) for name in given}
        return {name if key in given else key: given[name] for name, key in keys.items()}


def from_op(
    op: OpSpec,
    *,
    names: Mapping[str, str] | None = None,
    initial: Mapping[str, float | str] | None = None,
    powers: Mapping[str, str] | None = None,
    step: str | None = None,
    idle: OpSpec | None = None,
    elementwise: bool = False,
    **defaults: Any,
) -> type[RuleOptimizer]:
    """The optimizer class of an update op. See `Rule` for the keywords; the rest are defaults."""
    rule = Rule(
        op,
        names=names,
        initial=initial,
        powers=powers,
        step=step,
        idle=idle,
        elementwise=elementwise,
    )
    return update_op(rule).optimizer_class(RuleOptimizer, defaults=defaults)


def as_float64(scope: Scope, value: Scalar) -> object:
    return cast(scope, value, FLOAT64) if isinstance(value, Operand) else np.array(value, FLOAT64)
