"""Reads the backward kernels of release 0.1, which had one for each input.

Such a kernel's result had all of the op's axes, and later nodes summed it. Those nodes stay as they
are, since today's kernel gives that result too if its output is declared so.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

from ...core import OpDef, RowKernel


@cache
def unsummed_kernel(forward: OpDef, name: str, op_type: str) -> OpDef | None:
    """The op `op_type`, whose first output is the gradient of the input `name` before any sum."""
    kernel = forward.backward
    if kernel is None or name not in kernel.results:
        return None
    whole, body = kernel.op_def, kernel.op_def.body
    if not isinstance(body, RowKernel):
        return None
    result, *others = sorted(whole.outputs, key=lambda arg: arg.name != kernel.results[name])
    axes = None if body.axes == ("...",) else body.axes
    shape = body.axes[:-1] if result.name in body.row_operands else axes
    reads = kernel.reads[name]
    op_def = OpDef(
        whole.pack,
        op_type,
        class_name=op_type,
        inputs=tuple(arg if arg.name in reads else arg._replace(default=0) for arg in whole.inputs),
        outputs=(result._replace(shape=shape, shape_of=None), *others),
        attrs=whole.attrs,
        body=body,
        math=kernel.maths[name],
    )
    op_def.forward = forward
    return op_def


def needless_inputs(op_def: OpDef, given: Collection[str]) -> list[str]:
    """Those that only other gradients read, and that tell no size beyond what the `given` do."""
    known = {dim for arg in op_def.inputs if arg.name in given for dim in arg.shape or ()}
    known.update(given, (attr.name for attr in op_def.attrs))
    return [
        arg.name
        for arg in op_def.inputs
        if arg.name not in given
        and arg.default is not None
        and known.issuperset(
            dim for dim in arg.shape or () if isinstance(dim, str) and dim != "..."
        )
    ]
