"""Many kernels from the whole language, with no C. tests/specs/test_drawn_kernels.py draws a few."""

from properties.plain_trials import check_meanings


def test_random_kernels_mean_what_they_say(tmp_path, seed, examples):
    check_meanings(tmp_path, seed, 8 * examples)
