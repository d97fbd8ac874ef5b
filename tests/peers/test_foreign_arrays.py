"""Arrays of other libraries are read right or refused, and never written through."""

import numpy as np
import pytest

import opwright as ow

BIG = 2**60 + 1  # float64 has no such number


def read(value):
    return ow.ops.identity(value).numpy().tolist()


def check_refused(value, problem):
    with pytest.raises(ow.OpwrightError, match=f"Identity: input.*{problem}"):
        read(value)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    assert read(torch.tensor([1 + 2j]).conj().imag) == [-2]
    assert read(torch.tensor([[1, 2]], dtype=torch.bfloat16).T) == [[1], [2]]
    check_refused(torch.ones(2, requires_grad=True), "detach")
    freed = torch.ones(1000)
    read(freed)
    freed.untyped_storage().resize_(0)
    check_refused(freed, "no memory")
    fake = torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2))
    for value in (fake, torch.eye(2).to_sparse(), torch.ones(2, device="meta")):
        check_refused(value, "cannot be read")


def test_torch_tensors_as_state():
    torch = pytest.importorskip("torch")
    tensor = torch.ones(2)
    ow.Ops.create().variable(tensor, copy=False).assign_add([1, 2])
    assert tensor.tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(10**6)
    with pytest.raises(ow.InvalidArgumentError, match="is state"):
        ow.ops.assign(torch.tensor([1 + 2j]).conj().imag, [0.0])


def test_torch_writes_a_variable_and_no_result():
    torch = pytest.importorskip("torch")
    tf = ow.Ops.create()
    constant, w = tf.constant([1.0]), tf.variable([1.0])
    backwards = tf.variable(np.float32([1, 2])[::-1], copy=False)
    for operand in (constant, w):
        torch.from_dlpack(operand).zero_()
    assert (float(constant), float(w), torch.from_dlpack(backwards).tolist()) == (1, 0, [2, 1])


def test_tensorflow_strings():
    tensorflow = pytest.importorskip("tensorflow")
    ids = [
        ow.ops.sparse.string_hash_bucket(words, 1000).numpy().tolist()
        for words in (["a", "é"], tensorflow.constant(["a", "é"]))
    ]
    assert ids[0] == ids[1]
    with pytest.raises(ow.OpwrightError):
        ow.ops.assign(tensorflow.constant(["a"]), ["b"])


@pytest.mark.parametrize(
    ("module", "make"), [("tensorflow", "constant"), ("jax.numpy", "array"), ("pyarrow", "array")]
)
def test_immutable_arrays_are_no_state(module, make):
    value = getattr(pytest.importorskip(module), make)(np.float32([1, 2]))
    with pytest.raises(ow.InvalidArgumentError):
        ow.ops.assign(value, [0, 0])
    with pytest.raises(ow.InvalidArgumentError):
        ow.Ops.create().variable(value, copy=False)
    assert read(value) == [1, 2]


def test_arrow_columns():
    pa = pytest.importorskip("pyarrow")
    ids = pa.array([None, BIG, 2])
    for column in (ids[1:], ids[1:].dictionary_encode(), pa.chunked_array([[BIG], [2]])):
        assert read(column) == [BIG, 2]
    assert read(pa.array([True, False, True])[1:]) == [False, True]
    np.testing.assert_array_equal(read(pa.array([1.0, None])), [1, np.nan])
    for column in (ids, pa.array([True, None]), pa.array(["a", None])):
        encoded = pa.chunked_array([column.dictionary_encode()])
        for value in (column, pa.chunked_array([column]), encoded):
            check_refused(value, "null")
    check_refused(pa.table({"id": ids}), "null")


def test_pandas_columns():
    pd = pytest.importorskip("pandas")
    for dtype in ("Int64", "category"):
        assert read(pd.Series([BIG, 2], dtype=dtype)) == [BIG, 2]
        check_refused(pd.Series([BIG, None], dtype=object).astype(dtype), "null")
    assert read(pd.DataFrame({"count": [3], "price": [0.5]})) == [[3, 0.5]]
    check_refused(pd.DataFrame({"id": [BIG], "price": [0.5]}), "rounded")
    assert isinstance(pd.Series([1.0]) * ow.ops.identity(np.ones(1)), ow.Operand)
