"""One call of an op: making it through the generated class, and describing it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...generator.analysis import Family
from ...generator.emit.py_class import output_member
from ...generator.ir.evaluate import Array
from ...generator.spec.model import Arg, Op
from .. import core
from ..core import calls

# By label: a tensor's name, or `name[k]` for one of a list.
Tensors: TypeAlias = dict[str, Array]


class CaseFailedError(core.OpwrightError, AssertionError):
    """An op does not do what its spec says."""


class Accessor(core.OpsBase):
    """Constants, variables and placeholders, whatever the pack."""


@dataclass(frozen=True)
class Subject:
    """An op under test."""

    family: Family
    op: Op
    cls: Any  # its generated class
    isas: tuple[str, ...]

    def each_isa(self) -> Iterator[str]:
        """Selects each instruction set in turn. Whoever runs a case restores the setting."""
        for isa in self.isas:
            if isa != calls.get_isa():
                calls.set_isa(isa)
            yield isa


@dataclass(frozen=True)
class Call:
    subject: Subject
    inputs: Mapping[str, Any]  # an array each, or a list of them; an optional one may be missing
    attrs: Mapping[str, Any]  # those that are not inferred

    @property
    def args(self) -> list[Arg]:
        """The inputs that it gives."""
        return [arg for arg in self.subject.op.signature.inputs if arg.name in self.inputs]

    @property
    def tensors(self) -> Tensors:
        return labelled(self.inputs)

    def mapped(self, function: Callable[[str, Array], Any]) -> Call:
        """The same call, with `function(label, array)` for each input tensor."""
        inputs = {
            name: (
                [function(f"{name}[{k}]", item) for k, item in enumerate(value)]
                if isinstance(value, list)
                else function(name, value)
            )
            for name, value in self.inputs.items()
        }
        return replace(self, inputs=inputs)

    def each_tensor(self, function: Callable[[Array], Any]) -> Call:
        return self.mapped(lambda _, array: function(array))

    def with_variables(self, ops: Accessor) -> Call:
        refs = {ref.name for ref in self.subject.op.signature.refs}
        return self.mapped(lambda label, value: ops.variable(value) if label in refs else value)

    def builder(self, ops: Accessor) -> Callable[[], Any]:
        """A function that makes this call and nothing else."""
        signature = self.subject.op.signature
        return partial(
            self.subject.cls.create,
            ops.scope,
            *(self.inputs.get(arg.name) for arg in signature.inputs),
            *(self.attrs[attr.name] for attr in signature.required),
            **{a.name: self.attrs[a.name] for a in signature.options if a.name in self.attrs},
        )

    def build(self, ops: Accessor) -> tuple[Any, dict[str, Any]]:
        """The op, and by label its outputs, or for an update its variables."""
        op = self.subject.op
        signature = op.signature
        built = self.builder(ops)()
        if signature.refs:
            return built, {ref.name: self.inputs[ref.name] for ref in signature.refs}
        outputs = {a.name: getattr(built, output_member(op, a.name)) for a in signature.outputs}
        return built, labelled(outputs)

    def run(self) -> Tensors:
        """Eagerly. An update works on copies, which a refused call must leave as they were."""
        ops = Accessor.create()
        call = self.with_variables(ops)
        try:
            return {label: np.array(value) for label, value in call.build(ops)[1].items()}
        except core.OpwrightError as error:
            for ref in self.subject.op.signature.refs:
                before, after = self.inputs[ref.name], call.inputs[ref.name].numpy()
                if before.tobytes() != after.tobytes():
                    problem = f"the call was refused ({error}), but changed {ref.name}"
                    raise self.failure(problem, got=after, expected=before) from error
            raise

    def run_unless_refused(self) -> Tensors | None:
        with self.succeeding():
            try:
                return self.run()
            except (core.InvalidArgumentError, core.ShapeMismatchError):
                return None

    @contextmanager
    def succeeding(self, what: str = "the call") -> Iterator[None]:
        """Whatever goes wrong inside is reported with this call's arguments."""
        try:
            yield
        except CaseFailedError:
            raise
        except Exception as error:
            raise self.failure(f"{what} raised {type(error).__name__}: {error}") from error

    def check_form(self, label: str, got: Array, dtype: np.dtype[Any], shape: object) -> None:
        if got.dtype != dtype or got.shape != shape:
            problem = f"{label} is {got.dtype} of shape {got.shape}, not {dtype} of shape {shape}"
            raise self.failure(problem, got=got)

    def check_elements(
        self,
        label: str,
        got: Array,
        is_right: Any,
        source: str,
        expected: Callable[[Any], str],
    ) -> None:
        """Fails at the first wrong element. `expected` words what belongs at an index."""
        if np.all(is_right):
            return
        wrong = np.argwhere(~np.asarray(is_right))
        index = tuple(wrong[0])
        due = f"{expected(index)} from {source} ({len(wrong)} of {got.size} elements differ)"
        raise self.wrong_element(label, got, index, due)

    def check_same(self, label: str, got: Array, expected: Array, source: str) -> None:
        self.check_elements(label, got, is_same(got, expected), source, lambda i: f"{expected[i]}")

    def wrong_element(
        self, label: str, got: Array, index: Iterable[Any], due: str, /, **others: Array
    ) -> CaseFailedError:
        place = tuple(map(int, index))
        # A long input is shown abridged, so the element that most likely matters is added.
        beside = {
            f"{name}{list(place[: value.ndim])}": value[place[: value.ndim]]
            for name, value in (self.tensors | others).items()
            if value.ndim and value.shape == got.shape[: value.ndim]
        }
        problem = f"got {label}{list(place) or ''} = {got[place]}, expected {due}"
        return self.failure(problem, **beside | others)

    def failure(self, problem: str, /, **shown: object) -> CaseFailedError:
        op = self.subject.op
        lines = [f"{op.name} ({op.span.source.name}), on {calls.get_isa()}: {problem}"]
        for name, value in (*shown.items(), *self.tensors.items(), *self.attrs.items()):
            lines.append(f"  {name} = {_shown(value)}")
        return CaseFailedError("\n".join(lines))


def labelled(values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list | tuple):
            found |= {f"{name}[{k}]": item for k, item in enumerate(value)}
        else:
            found[name] = value
    return found


def float_outputs(call: Call) -> Tensors:
    """Empty if the op refuses these inputs."""
    return {k: value for k, value in (call.run_unless_refused() or {}).items() if is_float(value)}


def is_same(a: Array, b: Array) -> Any:
    """By element, with any NaN like another."""
    return a.shape == b.shape and (a == b) | ((a != a) & (b != b))


def finite_sizes(array: Array) -> Array:
    """Absolute values, with 0 for what is not finite."""
    return np.asarray(np.abs(np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)))


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"


def _shown(value: object) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    items = np.array2string(value, 10_000, separator=", ", threshold=24, floatmode="unique")
    strides = "" if value.flags.c_contiguous else f", strides {value.strides}"
    return f"{' '.join(items.split())} ({value.dtype}, shape {value.shape}{strides})"
