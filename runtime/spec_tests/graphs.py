"""An op in a graph against the same op run eagerly, and its static shapes against real ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...generator.ir.evaluate import Array
from .. import core
from ..core.shapes import is_compatible
from ..execution.session import Session
from .calls import Accessor, Call, Subject, Tensors, is_same
from .examples import example_call, widest_types
from .inputs import Inputs, Scenario, generator_for

_SCENARIOS = (
    Scenario((2, 3), "positive"),
    Scenario((2, 1, 5), "positive", broadcasts=True, omits=True),
)
# For a body without examples. A short vector may also be a shape, a seed or a list of ids.
_GUESSES = (Scenario((2,), "positive"), *_SCENARIOS)

# What a placeholder tells of the shape that it will be fed. None: the input is a constant.
_KNOWLEDGE: dict[str, Callable[[tuple[int, ...]], core.Shape] | None] = {
    "constants": None,
    "placeholders": lambda shape: shape,
    "placeholders of unknown first size": lambda shape: (None, *shape[1:]) if shape else (),
    "placeholders of unknown sizes": lambda shape: (None,) * len(shape),
    "placeholders of unknown rank": lambda _: None,
}


def check_graph(subject: Subject) -> int:
    compared = 0
    for call in _calls(subject):
        if (eager := call.run_unless_refused()) is None:
            continue  # a guess, or an example, whose own case reports it
        with call.succeeding():
            is_repeatable = all(np.all(is_same(eager[k], v)) for k, v in call.run().items())
        for knowledge in _KNOWLEDGE:
            with call.succeeding(f"a graph of {knowledge}"):
                results = _run_in_graph(call, knowledge, eager)
            for label, expected in eager.items():
                got = results[label]
                call.check_form(f"in a graph, {label}", got, expected.dtype, expected.shape)
                if is_repeatable:
                    call.check_same(label, got, expected, f"eager execution, with {knowledge}")
                compared += max(1, got.size) if is_repeatable else 1
    return compared


def _calls(subject: Subject) -> Iterator[Call]:
    examples = subject.op.examples
    typed = [(example, widest_types(subject, example)) for example in examples]
    calls = [example_call(subject, each, types) for each, types in typed if types is not None]
    yield from calls
    if subject.family.program or not examples:
        inputs = Inputs(subject, generator_for(subject.op.name, "graph"))
        types = {
            name: attr.default or (attr.choices or ("float32",))[0]
            for name, attr in subject.op.signature.type_attrs.items()
        }
        for scenario in _SCENARIOS[bool(calls) :] if subject.family.program else _GUESSES:
            yield inputs.draw(types, scenario)
    elif calls:
        # No formula says what a body does with nothing, but it must refuse or keep to its shapes.
        call, first = calls[0], list(calls[0].tensors)[:1]
        yield call.each_tensor(_emptied)
        yield call.mapped(lambda label, array: _emptied(array) if label in first else array)


def _emptied(array: Array) -> Array:
    return array[:0] if array.ndim else array


def _run_in_graph(call: Call, knowledge: str, eager: Tensors) -> Tensors:
    graph = core.Graph()
    ops, known_shape = Accessor.create(graph), _KNOWLEDGE[knowledge]
    feeds = {}

    def as_input(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if known_shape is None:
            return ops.constant(value)
        placeholder = ops.placeholder(value.dtype, known_shape(value.shape))
        feeds[placeholder] = value
        return placeholder

    built, outputs = call.with_variables(ops).each_tensor(as_input).build(ops)
    for label, output in outputs.items():
        real = eager[label]
        must_be_known = known_shape is None and call.subject.family.program is not None
        fits = (
            output.shape == real.shape if must_be_known else is_compatible(output.shape, real.shape)
        )
        if output.dtype != real.dtype or not fits:
            raise call.failure(
                f"in a graph of {knowledge}, {label} is said to be {output.dtype} of shape "
                f"{output.shape}, but is {real.dtype} of shape {real.shape}"
            )
    with Session(graph) as session:
        results: Tensors = session.run(outputs, feeds, [built])
        return {label: np.array(value) for label, value in results.items()}
