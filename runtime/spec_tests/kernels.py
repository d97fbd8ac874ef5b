"""A compiled kernel against the evaluator."""

from __future__ import annotations

from itertools import cycle

from ...generator.ir.evaluate import Array
from ...generator.lower.evaluate import InDoubtError, RefusedError, evaluate
from .bounds import Bounds, admits, count_informative
from .calls import Call, Subject
from .inputs import Inputs, Scenario, combinations, generator_for, option_choices

_MAX_TYPES = 200
_MAX_OPTIONS = 8

# Every instance meets this one. No vector width divides its rows, so each has a tail.
_SPECIAL = Scenario((4, 67), "special")
# The instances take turns at these, since the drivers that they exercise serve all alike.
_SCENARIOS = (
    Scenario((2, 33), "positive"),
    Scenario((3, 2, 9), broadcasts=True, omits=True),
    Scenario((0,)),
    Scenario((3, 17), "positive", "stepped"),
    Scenario((), "positive"),
    Scenario((5, 7), layout="transposed"),
    Scenario((2, 1031), "positive"),
    Scenario((0, 3)),
    Scenario((3, 15), layout="reversed", broadcasts=True),
    Scenario((4, 1), meets_requires=False),
    Scenario((3, 0)),
    Scenario((2, 3, 31), "positive", "stepped", broadcasts=True),
    Scenario((2, 16), omits=True),
)


def check_kernel(subject: Subject) -> int:
    random = generator_for(subject.op.name, "kernel")
    inputs = Inputs(subject, random)
    types = combinations(subject.op.signature.type_choices, _MAX_TYPES, random)
    options = combinations(option_choices(subject), _MAX_OPTIONS, random)
    pairs = combinations({"t": range(len(types)), "o": range(len(options))}, _MAX_TYPES, random)
    settings = [types[pair["t"]] | options[pair["o"]] for pair in pairs]
    trials = [(setting, _SPECIAL) for setting in settings]
    turns = range(max(len(settings), len(_SCENARIOS)))
    trials += [(a, b) for _, a, b in zip(turns, cycle(settings), cycle(_SCENARIOS))]
    op, forms = subject.op, subject.family.ops
    if op is not next(each for each in forms if each.form.is_sparse == op.form.is_sparse):
        trials = trials[::3]  # an earlier form runs the very same loops
    compared = 0
    for setting, scenario in trials:
        for call in inputs.attempts(setting, scenario):
            if (count := check_against_evaluator(call)) is not None:
                compared += count
                break
    return compared


def check_against_evaluator(call: Call) -> int | None:
    """How many values were compared, or None if the spec refuses the call, as the kernel must."""
    subject = call.subject
    assert subject.family.program
    try:
        bounds = Bounds(subject.family.program)
        expected = evaluate(subject.family, subject.op, call.inputs, call.attrs, bounds)
    except InDoubtError:
        return None
    except RefusedError as refusal:
        for _ in subject.each_isa():
            if (results := call.run_unless_refused()) is not None:
                problem = f"the call succeeded, but should be an error ({refusal})"
                raise call.failure(problem, **{f"got {k}": v for k, v in results.items()}) from None
        return None
    for _ in subject.each_isa():
        with call.succeeding():
            results = call.run()
        for label, within in expected.items():
            _check_within(call, label, results[label], within)
    return sum(map(count_informative, expected.values()))


def _check_within(call: Call, label: str, got: Array, bounds: Array) -> None:
    def expected(index: tuple[int, ...]) -> str:
        low, high = (str(bounds[end][index]) for end in ("low", "high"))
        return low if low == high else f"{low} to {high}"

    call.check_form(label, got, bounds.dtype["low"], bounds.shape)
    call.check_elements(label, got, admits(bounds, got), "the formula", expected)
