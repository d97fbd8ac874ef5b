"""Generated classes under Python's protocols."""

import copy
import pickle

import numpy as np
import pytest

import opwright as ow

COPIERS = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def test_several_outputs_read_as_a_tuple():
    op = ow.ops.unique([4, 4, 7])
    values, positions = op
    assert (values.numpy().tolist(), positions.numpy().tolist()) == ([4, 7], [0, 0, 1])
    assert (len(op), op[-1].name) == (2, op.idx.name)


def test_several_outputs_show_their_values_when_they_have_any():
    op = ow.ops.unique([4, 4, 7])
    assert repr(op) == f"Unique({op.y!r}, {op.idx!r})"
    assert repr(ow.Ops.create(ow.Graph()).unique([4])) == "<Unique 'Unique'>"


@pytest.mark.parametrize("use", [np.mean, lambda op: np.ones(2) + op])
def test_several_outputs_never_pass_for_one_tensor(use):
    with pytest.raises(ow.OpwrightError, match="several outputs; choose one of y, idx"):
        use(ow.ops.unique([4, 7]))


def test_a_list_output_reads_as_a_tuple():
    parts = ow.ops.unstack([1, 2, 3], 3)
    assert (len(parts), int(parts[1]), [int(part) for part in parts[::-2]]) == (3, 2, [3, 1])


@pytest.mark.parametrize("duplicate", COPIERS)
def test_options_are_values(duplicate):
    options = ow.ops.Sum.keep_dims(True)
    twin = duplicate(options)
    assert twin == options and hash(twin) == hash(options)
    assert twin.keep_dims(False) != options
    assert repr(options) == "Sum.Options(keep_dims=True)"
    assert options != ow.ops.Max.keep_dims(True)


def test_options_compare_by_their_elements():
    dims, alpha = ow.ops.Squeeze.squeeze_dims, ow.ops.nn.LeakyRelu.alpha
    assert dims([0, 1]) == dims(np.arange(2)) != dims([0, 2])
    assert alpha(float("nan")) == alpha(float("nan"))


@pytest.mark.parametrize("duplicate", COPIERS)
def test_an_accessor_is_copied_with_its_scope(duplicate):
    math = ow.Ops.create().with_name("named").math
    assert duplicate(math).exp(0.0).op.name.startswith("named")
    assert float(duplicate(math.ops).math.exp(0.0)) == 1
