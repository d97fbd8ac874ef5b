"""A few kernels from the whole language. tests/properties/test_random_nests.py draws many."""

from properties.nest_trials import check_random_nests
from properties.plain_trials import check_meanings


def test_random_kernels_mean_what_they_say(tmp_path):
    check_meanings(tmp_path, "few", 20)


def test_random_nests_meet_the_evaluator_and_finite_differences(tmp_path):
    check_random_nests(tmp_path, "few", 2)
