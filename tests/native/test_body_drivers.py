"""REDUCE and COPY, as the `c` body of a user's pack calls them."""

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core import InvalidArgumentError

SPEC = """
- op: Strided
  summary: Every `step`-th element, as many as `like` has.
  attrs: {start: {type: int}, step: {type: int}}
  inputs: {like: int32, x: int32}
  outputs: {y: int32}
  c: |
    /* like is named here, "like" so, and nowhere else. */
    const int64_t one = 1;
    COPY(1, &like_size, VIEW(y_tensor, 0, &one), VIEW(x_tensor, start, &step));

- op: Peaks
  summary: The maxima along the axes whose bits are set.
  attrs: {axes: {type: int}}
  inputs: {x: "int32[m, n]"}
  outputs: {y: "int32[n]"}
  c: REDUCE(OW_MAX, x_tensor, axes, y_tensor);
"""
X = np.arange(10, dtype=np.int32)


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    (folder / "drivers.yaml").write_text(SPEC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(folder / "cache"))
        return ow.load(folder / "drivers.yaml")


def test_a_view_may_reach_the_last_element(ops):
    assert ops.strided(X[:3], X, 1, 4).numpy().tolist() == [1, 5, 9]


@pytest.mark.parametrize("start, step", [(2, 4), (-1, 1), (0, -1), (0, 2**62), (2**63 - 1, 1)])
def test_a_view_that_leaves_its_tensor_is_refused(ops, start, step):
    with pytest.raises(InvalidArgumentError, match="Strided: a copy reaches outside"):
        ops.strided(X[:3], X, start, step)


def test_a_reduction_must_fill_its_output_exactly(ops):
    assert ops.peaks(X.reshape(2, 5), 0b01).numpy().tolist() == [5, 6, 7, 8, 9]
    with pytest.raises(InvalidArgumentError, match="leaves 2 values, but its output has 5"):
        ops.peaks(X.reshape(2, 5), 0b10)


def test_a_name_in_a_comment_is_no_use_of_the_elements(ops):
    assert ops.Strided.DEFINITION.body.shape_only == ("like",)
