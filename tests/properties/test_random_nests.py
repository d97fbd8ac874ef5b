"""Many kernels from the whole language. tests/specs/test_drawn_kernels.py draws a few."""

from pathlib import Path

import pytest
from properties.nest_trials import check_random_nests, check_sizes, load_strictly

from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests import spec_cases

RARE = Path(__file__).with_name("rare_nests.yaml")


@pytest.mark.parametrize("part", range(4))
def test_random_nests_meet_the_evaluator_and_finite_differences(tmp_path, seed, examples, part):
    check_random_nests(tmp_path, f"{seed} {part}", max(4, examples // 8))


@pytest.mark.parametrize("family", analyse(read_specs(RARE)), ids=lambda family: family.rule.name)
def test_rare_nests_meet_the_evaluator(family):
    assert check_sizes(family, load_strictly(RARE))


def test_slopes_are_compared_beside_an_infinite_output():
    cases = spec_cases(analyse(read_specs(RARE)), load_strictly(RARE))
    assert next(case for case in cases if case.name == "SegmentMax: gradient of x").run() > 5
