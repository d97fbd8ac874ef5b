import numpy as np
import pytest

from opwright import InvalidArgumentError, ShapeMismatchError
from opwright.runtime.core import ArgDef, AttrDef, Dim, Nest, OpDef, Pack, RowKernel, TensorInfo
from opwright.runtime.core.shape_rules import infer_shapes

PACK = Pack(__name__, {})
ROW = ("...", "n")


def define(inputs, outputs=(), body=None, attrs=(), **dims):
    dims = tuple((name, Dim(text)) for name, text in dims.items())
    return OpDef(
        PACK,
        "Op",
        class_name="Op",
        inputs=inputs,
        outputs=outputs,
        attrs=attrs,
        body=body,
        dims=dims,
    )


def kernel(**fields):
    return RowKernel("op", (), (), (), **fields)


def arg(name, shape=None, **fields):
    return ArgDef(name, "float32", shape, **fields)


def info(shape):
    return TensorInfo(np.dtype("float32"), shape)


def infer(op_def, *shapes, **attrs):
    inputs = [tuple(map(info, s)) if isinstance(s, list) else info(s) for s in shapes]
    return infer_shapes(op_def, inputs, attrs)


MAP = define((arg("x"), arg("y")), (arg("z"), arg("grad_y", shape_of="y")), kernel())
NORM = define(
    (arg("x", ROW), arg("gain", ("n",)), arg("mask")),
    (arg("y", ROW), arg("scale", ("...",))),
    kernel(axes=ROW),
)
STATE, OUT = arg("var", is_ref=True), arg("out", is_ref=True)
UPDATE = define((arg("lr", ()), arg("grad"), STATE), (OUT,), kernel())
SPARSE = define((STATE, arg("grad"), arg("ids")), (OUT,), kernel(indices="ids"))
ROW_WISE = define(
    (arg("var", ROW, is_ref=True), arg("sum", ("...",), is_ref=True), arg("grad", ROW), arg("ids")),
    body=kernel(axes=ROW, indices="ids"),
)
HOST = define(
    (arg("a", ("...", "m", 2)), arg("b", ("...", "m")), arg("free")),
    (arg("c", ("...", "m", "k")), arg("d")),
)


@pytest.mark.parametrize(
    ("x", "y", "z"),
    [
        ((2, 1), (3,), (2, 3)),
        ((), (), ()),
        ((0,), (1,), (0,)),
        ((None, 1), (5, None), (5, None)),
        ((None,), (1,), (None,)),
        ((1,), (None,), (None,)),
        ((4,), (None,), (4,)),
        (None, (3,), None),
    ],
)
def test_maps_broadcast(x, y, z):
    shapes = infer(MAP, x, y)
    assert shapes.outputs == (z, y)
    assert shapes.iteration == z


def test_named_axes_bind_while_leading_ones_broadcast():
    shapes = infer(NORM, (5, None), (4,), (3, 1, 1))
    assert shapes == (((3, 5, 4), (3, 5)), {"n": 4}, (3, 5, 4), (3, 5))
    assert infer(NORM, (4,), (4,), ()).outputs == ((4,), ())


def test_an_update_returns_its_state():
    assert infer(UPDATE, (), (None, 3), (2, 3)) == (((2, 3),), {}, (2, 3), (2, 3))


def test_a_sparse_update_iterates_over_its_ids():
    assert infer(SPARSE, (10, 3), (4, 3), (4,)) == (((10, 3),), {}, (4, 3), (4, 3))
    assert infer(SPARSE, (10,), (4,), (None,)).iteration == (4,)
    assert infer(SPARSE, (10, 3), None, None).iteration == (None, 3)
    assert infer(ROW_WISE, (10, 3), (10,), (4, 3), (4,)) == ((), {"n": 3}, (4, 3), (4,))


def test_other_bodies_leave_undeclared_shapes_free():
    assert infer(HOST, (None, 3, 2), (7, None), (9, 9)) == (
        ((7, 3, None), None),
        {"m": 3},
        None,
        (7,),
    )


@pytest.mark.parametrize(
    ("op_def", "shapes", "message"),
    [
        (MAP, [(2,), (3,)], "y has shape (3,) and x has shape (2,), which do not broadcast"),
        (NORM, [(2, 4), (1,), ()], "gain has shape (1,), but x has shape (2, 4)"),
        (NORM, [(2, 1), (1,), (4,)], "n cannot be both 4 and 1"),
        (NORM, [(), (1,), ()], "x has shape (), but must have shape [..., n]"),
        (UPDATE, [(), (1,), (4,)], "grad has shape (1,), but var has shape (4,)"),
        (UPDATE, [(), (), (4,)], "grad has shape (), but var has shape (4,)"),
        (UPDATE, [(1,), (4,), (4,)], "lr has shape (1,), but must be a scalar"),
        (SPARSE, [(9, 3), (4, 2), (4,)], "grad has shape (4, 2), but var has shape (9, 3)"),
        (SPARSE, [(9, 3), (5, 3), (4,)], "(5, 3), but needs one row per index, and ids has"),
        (SPARSE, [(9,), (4,), (2, 2)], "ids has shape (2, 2), but must have rank 1"),
        (SPARSE, [(), (1,), (1,)], "var has shape (), but must have at least rank 1"),
        (ROW_WISE, [(9, 3), (8,), (4, 3), (4,)], "sum has shape (8,), but var has shape (9, 3)"),
        (ROW_WISE, [(3,), (), (3,), (3,)], "var has shape (3,), but must have at least rank 2"),
        (HOST, [(1, 3, 2), (7, 3), ()], "b has shape (7, 3), but a has shape (1, 3, 2)"),
        (HOST, [(3, 5), (3,), ()], "a has shape (3, 5), but must have shape [..., m, 2]"),
    ],
)
def test_a_mismatch_names_both_shapes(op_def, shapes, message):
    with pytest.raises(ShapeMismatchError, match=r"^Op: ") as caught:
        infer(op_def, *shapes)
    assert message in str(caught.value)


def test_each_tensor_of_a_list_is_checked():
    op_def = define((arg("xs", ("n",), length_attr="N"),), (arg("ys", ("n",), length_attr="N"),))
    assert infer(op_def, [(None,), (3,)], N=2).outputs == ((3,), (3,))
    with pytest.raises(ShapeMismatchError, match=r"xs\[1\] has shape \(3,\), but xs\[0\]"):
        infer(op_def, [(2,), (3,)], N=2)


def test_a_dimension_takes_the_value_of_an_attribute_or_scalar_input():
    op_def = define((ArgDef("n", "int32", ()), arg("x", ("k",))), (arg("y", ("n", "k")),))
    size = TensorInfo(np.dtype("int32"), (), np.array(5, np.int32))
    x = info((None,))
    assert infer_shapes(op_def, [size, x], {"k": 2}).outputs == ((5, 2),)
    assert size.value_was_read and not x.value_was_read
    unknown = TensorInfo(np.dtype("int32"), ())
    assert infer_shapes(op_def, [unknown, x], {"k": 2}).outputs == ((None, 2),)
    with pytest.raises(InvalidArgumentError, match=r"k is a size .* but is -1"):
        infer_shapes(op_def, [size, x], {"k": -1})


def repeated_shape(x, *, times):
    return [x.shape[0] * times]


def test_a_shape_function_gets_the_attributes_that_are_not_inferred():
    op_def = define(
        (arg("x"),),
        (arg("y", shape_function=f"{__name__}:repeated_shape"),),
        attrs=(AttrDef("times", "int", "required"), AttrDef("T", "type", "inferred")),
    )
    assert infer(op_def, (3,), times=2, T=None).outputs == ((6,),)
    with pytest.raises(ShapeMismatchError, match=r"gave \[-3\] as the shape of y"):
        infer(op_def, (3,), times=-1, T=None)


def nest(**fields):
    return Nest("op", (), (), (), **fields)


PRODUCT = define(
    (arg("a", ("...", "m", "k")), arg("b", ("...", "k", "n")), arg("bias", ("n",), default=0)),
    (arg("c", ("...", "m", "n")), arg("total", ())),
    nest(mixed_axes=("k",)),
)


@pytest.mark.parametrize(
    ("a", "b", "bias", "c"),
    [
        ((5, 1, 2, 3), (6, 3, 4), (4,), (5, 6, 2, 4)),
        ((2, 3), (3, 4), (), (2, 4)),
        ((None, 2, None), (3, None), (4,), (None, 2, 4)),
        ((2, 3), (3, None), (), (2, None)),
        ((2, 3), (3, 4), None, (2, 4)),
        (None, (3, 4), (), None),
    ],
)
def test_a_nest_broadcasts_its_leading_axes_and_an_optional_input_may_be_a_scalar(a, b, bias, c):
    shapes = infer(PRODUCT, a, b, bias)
    assert shapes.outputs == (c, ())
    assert shapes.leading == (c and c[:-2])


@pytest.mark.parametrize(
    "shapes", [[(2, 1), (3, 4), ()], [(2, 3), (3, 4), (1,)], [(2, 2, 3), (3, 3, 4), ()]]
)
def test_the_named_axes_of_a_nest_do_not_broadcast(shapes):
    with pytest.raises(ShapeMismatchError):
        infer(PRODUCT, *shapes)


def test_nothing_broadcasts_in_a_nest_that_updates():
    whole = define((STATE, arg("grad"), arg("mask", default=1)), (), nest(mixed_axes=("...",)))
    assert infer(whole, (2, 3), (2, None), ()).leading == (2, 3)
    with pytest.raises(ShapeMismatchError, match=r"grad has shape \(1, 3\)"):
        infer(whole, (2, 3), (1, 3), ())
    axes = ("r", "c")
    factored = define((arg("var", axes, is_ref=True), arg("grad")), (), nest(axes=axes))
    assert infer(factored, (2, 3), (2, 3)).leading == ()
    sparse = define((STATE, arg("grad"), arg("ids")), (), nest(axes=ROW, indices="ids"))
    assert infer(sparse, (9, 2, 3), (4, 2, 3), (4,)).leading == (4, 2)


def test_an_output_that_is_not_wanted_is_empty():
    output = arg("grad_x", ROW, shape_of="x", wanted_by="wants_x")
    op_def = define((arg("x", ROW), arg("grad", ROW)), (output,), nest())
    assert infer(op_def, (3,), (2, 3), wants_x=True).outputs == ((3,),)
    assert infer(op_def, (3,), (2, 3), wants_x=False).outputs == ((0,),)


@pytest.mark.parametrize("body", [nest(), kernel(axes=("n",)), None])
def test_dims_follow_from_sizes_attributes_and_earlier_dims(body):
    op_def = define(
        (arg("x", ("n",)),), (arg("y", ("m", "twice")),), body, m="(n + pad) // step", twice="2 * m"
    )
    assert infer(op_def, (9,), pad=-1, step=2).outputs == ((4, 8),)
    assert infer(op_def, (None,), pad=-1, step=2).outputs == ((None, None),)
    given = r"the size m = \(n \+ pad\) // step with n = 9, pad = \S+, step = \d"
    with pytest.raises(ShapeMismatchError, match=f"{given} is -1, but must be at least 0"):
        infer(op_def, (9,), pad=-10, step=2)
    with pytest.raises(InvalidArgumentError, match=f"{given} divides by zero"):
        infer(op_def, (9,), pad=0, step=0)
    with pytest.raises(InvalidArgumentError, match=f"{given} does not fit in int64"):
        infer(op_def, (9,), pad=2**63 - 1, step=2)


def test_a_dim_that_an_input_has_too_is_a_check():
    op_def = define((arg("w", ("e", "d")),), (arg("y", ("e",)),), nest(), e="d")
    assert infer(op_def, (None, 3)).outputs == infer(op_def, (3, None)).outputs == ((3,),)
    with pytest.raises(ShapeMismatchError, match=r"\(2, 3\), but e must be d, which is 3"):
        infer(op_def, (2, 3))


def test_a_dim_may_follow_from_the_value_of_a_scalar_input():
    op_def = define((ArgDef("radius", "int8", ()),), (arg("y", ("k",)),), k="2 * radius + 1")
    radius = TensorInfo(np.dtype("int8"), (), np.array(100, np.int8))
    assert infer_shapes(op_def, [radius], {}).outputs == ((201,),)
    assert radius.value_was_read
    assert infer_shapes(op_def, [TensorInfo(np.dtype("int8"), ())], {}).outputs == ((None,),)


@pytest.mark.parametrize(("k", "message"), [(-1, "at least 0"), (2**32 + 1, "at most 4294967296")])
def test_an_axis_that_only_the_kernel_has_is_bounded(k, message):
    op_def = define((arg("x"),), (arg("y"),), nest(mixed_axes=("k",)))
    assert infer(op_def, (2,), k=3).dims == {"k": 3}
    with pytest.raises(InvalidArgumentError, match=message):
        infer(op_def, (2,), k=k)
