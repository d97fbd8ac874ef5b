"""Every case that the built-in specs give, on every instruction set."""

import numpy as np
import pytest
from spec_packs import LIBRARY, families_of

from opwright import ops
from opwright.generator.lower.evaluate import evaluate
from opwright.generator.spec.model import IntrinsicBody
from opwright.runtime.core import calls
from opwright.runtime.spec_tests import spec_cases
from opwright.runtime.spec_tests.calls import Subject
from opwright.runtime.spec_tests.examples import example_call, widest_types

FAMILIES = families_of(LIBRARY)
CASES = list(spec_cases(FAMILIES, ops, calls.available_isas()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    assert case.run() > 0


def test_every_op_has_a_case_that_checks_its_values():
    checked = {case.op_type for case in CASES if case.kind.startswith(("example", "kernel"))}
    in_a_graph = {case.op_type for case in CASES if case.kind == "graph"}
    for family in FAMILIES:
        for op in family.ops:
            if not isinstance(family.rule.body, IntrinsicBody):
                assert op.name in in_a_graph
                assert op.name in checked or op.group == "random", op.name


def test_the_evaluator_gives_the_examples():
    """The cases use its intervals; this is the plain form, which benchmarks time."""
    examples = [(f, op, e) for f in FAMILIES if f.program for op in f.ops for e in op.examples]
    assert examples
    for family, op, example in examples:
        subject = Subject(family, op, None, ())
        call = example_call(subject, example, widest_types(subject, example))
        results = evaluate(family, op, call.inputs, call.attrs)
        for name, expected in example.outputs:
            assert results[name].shape == np.shape(expected), op.name
            got = results[name].astype(float)
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, err_msg=op.name)
