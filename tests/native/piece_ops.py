"""The records of the kernels in piece_kernels.c."""

from functools import cache

from opwright.runtime import core
from opwright.runtime.core import ArgDef, AttrDef
from opwright.runtime.core.eager import scope_of

ROW, LEADING = ("...", "n"), ("...",)
T = AttrDef("T", "type", "inferred")


def apply(op_def, *inputs, **attrs):
    """The outputs: arrays, unless the inputs are in a graph."""
    scope = scope_of(*inputs)
    outputs = scope.apply(op_def, inputs, attrs).outputs
    return [output.numpy() for output in outputs] if scope.env.is_eager else outputs


def _op(pack, name, inputs, outputs, body, attrs=()):
    return core.OpDef(
        pack, name, class_name=name, inputs=inputs, outputs=outputs, attrs=(T, *attrs), body=body
    )


def _backward(pack, name, inputs, seed, body):
    outputs = tuple(
        ArgDef(f"d{arg.name}", "T", arg.shape, shape_of=arg.name, wanted_by=f"wants_{arg.name}")
        for arg in inputs
    )
    flags = [AttrDef(arg.wanted_by, "bool", "option", True) for arg in outputs]
    return _op(pack, name, (*inputs, ArgDef("g", "T", seed)), outputs, body, flags)


_FACTORS = (ArgDef("a", "T", ROW), ArgDef("b", "T", ROW))
_WEIGHT = ArgDef("w", "T", ("n",), default=1)


@cache
def dot(pack, mixed_axes=("n",)):
    outputs = (ArgDef("y", "T", LEADING), ArgDef("seen", "int64", ("...", 2)))
    nest = core.Nest("dot", ("T",), ROW, ("a", "b", "w"), ROW, mixed_axes)
    return _op(pack, "Dot", (*_FACTORS, _WEIGHT), outputs, nest)


@cache
def dot_grad(pack):
    nest = core.Nest("dot_grad", ("T",), ROW, ("a", "b", "w", "g"), ROW)
    return _backward(pack, "DotGrad", (*_FACTORS, _WEIGHT), LEADING, nest)


@cache
def step(pack, *, is_sparse=False, rows="..."):
    """Its inputs are in another order than the rule's."""
    row = (rows, "n")
    inputs = [ArgDef("var", "T", row, is_ref=True), ArgDef("rate", "T", ())]
    inputs += [ArgDef("step", "T", row), ArgDef("tally", "T", (rows,), is_ref=True)]
    inputs += [ArgDef("indices", "Tindices")] * is_sparse
    nest = core.Nest(
        "step",
        ("T",),
        (*row, "rate"),
        ("var", "tally", "step"),
        row,
        ("n",),
        inputs=("var", "tally", "step", "rate"),
        indices="indices" if is_sparse else None,
    )
    attrs = [AttrDef("use_locking", "bool", "option", False)]
    attrs += [AttrDef("Tindices", "type", "inferred")] * is_sparse
    return _op(pack, "Step", tuple(inputs), (), nest, attrs)


@cache
def product_grad(pack):
    kernel = core.RowKernel("product_grad", ("T",), (), ("a", "b", "g", "da", "db"))
    return _backward(pack, "ProductGrad", (ArgDef("a", "T"), ArgDef("b", "T")), None, kernel)


@cache
def row_grad(pack):
    operands = ("a", "b", "g", "da", "db", "dshift")
    kernel = core.RowKernel(
        "row_grad", ("T",), (), operands, ROW, whole_rows=True, row_operands=("g", "dshift")
    )
    inputs = (ArgDef("a", "T", ROW), ArgDef("b", "T"), ArgDef("shift", "T", LEADING, default=0))
    return _backward(pack, "RowGrad", inputs, LEADING, kernel)
