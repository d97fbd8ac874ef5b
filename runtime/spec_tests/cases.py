"""Which cases an op gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from types import ModuleType

from ...generator.analysis import Family
from ...generator.lower.backward import Underivable
from ...generator.spec.model import IntrinsicBody
from .. import core
from ..core import calls, class_in
from .calls import Subject
from .examples import check_example
from .gradients import check_gradient
from .graphs import check_graph
from .kernels import check_kernel

_NO_INPUTS = "the op refused every input that was tried; add an example that it accepts"
_NO_VALUES = "no input was found that meets 'requires' and gives a finite result"
_NO_SLOPES = (
    "no point was found where the op is smooth and finite differences are accurate; add an "
    "example away from kinks, and allow float64"
)


class NothingComparedError(core.OpwrightError):
    """A case found nothing wrong only because it found nothing to compare."""


@dataclass(frozen=True)
class Case:
    op_type: str
    kind: str  # "example 1", "kernel", "graph" or "gradient of x"
    _check: Callable[[], int] = field(repr=False)
    _if_nothing: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.op_type}: {self.kind}"

    def run(self) -> int:
        """How many values were compared. Raises `CaseFailedError` or `NothingComparedError`."""
        isa = calls.get_isa()
        try:
            compared = self._check()
        finally:
            calls.set_isa(isa)
        if not compared:
            raise NothingComparedError(f"{self.name} compared nothing: {self._if_nothing}")
        return compared


def spec_cases(
    families: Iterable[Family], package: ModuleType, isas: Iterable[str] = ()
) -> Iterator[Case]:
    """The cases of every op that has code of its own. `package` was generated from `families`.

    Each runs on the instruction set now in use, or else on all of `isas`, which the package must
    be compiled for. Those are selected for the whole process while a case runs.
    """
    chosen = tuple(isas) or (calls.get_isa(),)
    pack: core.Pack = import_module(f"{package.__name__}._pack").PACK
    for family in families:
        if family.rule.body is not None and not isinstance(family.rule.body, IntrinsicBody):
            for op in family.ops:
                yield from _cases_of(Subject(family, op, class_in(pack, op.name), chosen))


def _cases_of(subject: Subject) -> Iterator[Case]:
    case = partial(Case, subject.op.name)
    for number, example in enumerate(subject.op.examples, 1):
        yield case(f"example {number}", partial(check_example, subject, example), _NO_VALUES)
    if subject.family.program:
        yield case("kernel", partial(check_kernel, subject), _NO_VALUES)
    yield case("graph", partial(check_graph, subject), _NO_INPUTS)
    for name, gradient in subject.family.gradients.items():
        if not isinstance(gradient, Underivable | None) and not subject.op.signature.refs:
            yield case(f"gradient of {name}", partial(check_gradient, subject, name), _NO_SLOPES)
