"""The sequence of a training step, with hooks for the rule that it applies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from reprlib import repr as brief
from typing import Any, TypeAlias

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Scope,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.diversion import lock_runs_of
from ...core.dtypes import DType, compute_dtype, dtype_name
from ...core.operand import build
from ...state.collections import Keys
from ...state.variables.partitioned import parts_of
from ...transforms.autodiff import Aggregation, Gating, IndexedSlices, gradients
from .building import Gradient, after, cast, group, merged, sub_scope
from .pairs import Trained, checked_pairs, is_float, pairs_by_part
from .state import StateOwner

Iteration: TypeAlias = Variable[Any] | None


class Optimizer(StateOwner, ABC):
    """Updates variables from their gradients, eagerly or in a graph.

    A subclass supplies `apply_dense` and `apply_sparse`. Hooks build in the current scope. The
    gradient of a 16-bit variable reaches them as float32, like its slots.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        use_locking: bool = False,
        ignore_duplicate_sparse_indices: bool = False,
    ) -> None:
        super().__init__(type(self).__name__.lstrip("_") if name is None else name)
        self.use_locking = use_locking
        self.ignore_duplicate_sparse_indices = ignore_duplicate_sparse_indices

    def minimize(
        self,
        loss: Operand[Any],
        *,
        loss_gradients: object = None,
        variables: Trained | Iterable[Trained] | None = None,
        gating: Gating = Gating.OP,
        aggregation: Aggregation = Aggregation.ADD,
        colocate_gradients_with_ops: bool = False,
        iteration: Iteration = None,
        name: str = "Minimize",
    ) -> Op:
        """`compute_gradients`, then `apply_gradients`."""
        pairs = self.compute_gradients(
            loss,
            loss_gradients=loss_gradients,
            variables=variables,
            gating=gating,
            aggregation=aggregation,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        return self.apply_gradients(pairs, iteration=iteration, name=name)

    def compute_gradients(
        self,
        loss: Operand[Any],
        *,
        loss_gradients: object = None,
        variables: Trained | Iterable[Trained] | None = None,
        gating: Gating = Gating.OP,
        aggregation: Aggregation = Aggregation.ADD,
        colocate_gradients_with_ops: bool = False,
    ) -> list[tuple[Gradient | None, Variable[Any]]]:
        """A pair for each of `variables`, by default the trainable ones, and each streaming port.

        An eager `loss` must have been computed inside `with env.record():`.
        """
        if not isinstance(loss, Operand):
            raise InvalidArgumentError(f"{self.name}: loss must be an operand, not {brief(loss)}")
        if dtype_name(loss.dtype) not in ("float32", "float64"):
            raise InvalidDataTypeError(
                f"{self.name}: loss must be float32 or float64, but is {dtype_name(loss.dtype)}"
            )
        if variables is None:
            listed = list(filter(is_float, loss.env.get_collection(Keys.TRAINABLE_VARIABLES)))
        else:
            listed = parts_of(variables, self.name)
        if ports := loss.env.get_collection(Keys.STREAMING_MODEL_PORTS):
            listed += [port for port in ports if port not in listed]
        if not listed:
            raise InvalidArgumentError(f"{self.name}: there are no variables to optimize")
        found = gradients(
            loss,
            listed,
            output_gradients=loss_gradients,
            gating=gating,
            aggregation=aggregation,
            colocate=colocate_gradients_with_ops,
            rounded=False,
        )
        return list(zip(found, listed, strict=True))

    def apply_gradients(
        self,
        gradients_and_variables: Iterable[tuple[Any, Trained]],
        *,
        iteration: Iteration = None,
        name: str | None = None,
    ) -> Op:
        """Update each variable that has a gradient, and then add one to `iteration`."""
        pairs = checked_pairs(gradients_and_variables, self.name)
        env = pairs[0][1].env
        if iteration is not None:
            self._check_iteration(iteration)
            env.check_input(iteration)
        scope = sub_scope(env.current_scope, self.name if name is None else name)
        with ledger_of(env).step(is_locked=self.use_locking):
            last = self._take_step(scope, pairs, iteration)
        if self.use_locking:
            lock_runs_of(last)
        if env.is_graph:
            env.add_to_collection(Keys.TRAIN_OP, last)
        return last

    def create_slots(self, variables: Sequence[Variable[Any]]) -> None:
        """Hook: make whatever state `variables` lack. Call it to restore state before a step."""

    def prepare(self, iteration: Iteration) -> None:
        """Hook: build what all the updates of one step share. `iteration` has not advanced yet."""

    @abstractmethod
    def apply_dense(
        self, gradient: Operand[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        """The op that updates one variable."""

    @abstractmethod
    def apply_sparse(
        self, gradient: IndexedSlices[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        """The same for a sparse gradient. No index repeats, unless that is to be ignored."""

    def apply_sparse_duplicate_indices(
        self, gradient: IndexedSlices[Any], variable: Variable[Any], iteration: Iteration
    ) -> Op:
        """Sum the rows of equal indices, and pass them to `apply_sparse`."""
        if not self.ignore_duplicate_sparse_indices:
            gradient = merged(variable.env.current_scope, gradient)
        return self.apply_sparse(gradient, variable, iteration)

    def finish(self, update_ops: Sequence[Op], name_scope: str) -> Op:
        """Hook: the op that completes the step. Shared state advances after `update_ops`."""
        return group(scope_of(update_ops), update_ops, name_scope)

    def _take_step(self, scope: Scope, pairs: list[tuple[Any, Any]], iteration: Iteration) -> Op:
        ports = set(scope.env.get_collection(Keys.STREAMING_MODEL_PORTS))
        trained = parts_of([variable for _, variable in pairs], self.name)
        if trained := [variable for variable in trained if variable not in ports]:
            with scope.with_init_scope():
                self.create_slots(trained)
        with scope:
            if trained:
                self.prepare(iteration)
            updates: list[Op] = []
            for gradient, variable in pairs_by_part(scope, pairs):
                if variable in ports:
                    updates += _operands_of(gradient)
                    continue
                with sub_scope(scope, f"Update/{variable.name}", beside=variable):
                    updates.append(self._update(gradient, variable, iteration))
            last = self.finish(updates, "Finish") if trained else group(scope, updates, "Finish")
        if iteration is not None:
            counting = sub_scope(after(scope, [last]), "Iteration", beside=iteration)
            last = build(counting, "AssignAddVariableOp", iteration, 1, use_locking=True)
        return last

    def _update(self, gradient: Gradient, variable: Variable[Any], iteration: Iteration) -> Op:
        scope, dtype = variable.env.current_scope, self._gradient_dtype(gradient, variable)
        if not isinstance(gradient, IndexedSlices):
            return self.apply_dense(cast(scope, gradient, dtype), variable, iteration)
        if gradient.dtype != dtype:
            gradient = replace(gradient, values=cast(scope, gradient.values, dtype))
        return self.apply_sparse_duplicate_indices(gradient, variable, iteration)

    def _gradient_dtype(self, gradient: Gradient, variable: Variable[Any]) -> DType:
        return compute_dtype(variable.dtype)

    def _check_iteration(self, iteration: object) -> None:
        if not (
            isinstance(iteration, Variable)
            and iteration.shape == ()
            and dtype_name(iteration.dtype) in ("int32", "int64")
        ):
            raise InvalidArgumentError(
                f"{self.name}: iteration must be a scalar int32 or int64 Variable,"
                f" but is {iteration!r}"
            )


def _operands_of(gradient: Gradient) -> list[Op]:
    tensors = [gradient]
    if isinstance(gradient, IndexedSlices):
        tensors = [gradient.values, gradient.indices]
    return [tensor for tensor in tensors if isinstance(tensor, Op)]
