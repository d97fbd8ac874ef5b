"""The fused kernel that gives the gradient of one input of a kernel op."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..diagnostics import mistake
from ..ir import arrays
from ..ir.builder import Builder, Invalid
from ..ir.nodes import CONST, READ, REDUCE, Axis, Node, names_read, reachable
from ..ir.primitives import cost_of
from ..loops.levels import Level, level_of, tensor_levels
from ..names import avoiding, pascal_case
from ..spec.code import Code
from ..spec.model import LEADING, Arg, Signature
from .derive import Seed, derive, gradient_level
from .instances import dtype_of
from .layout import Layout, shape_of
from .program import Instance, Program, assemble
from .statements import Label

_WORTH_READING = 4  # an output that costs less is computed again, not read from memory


@dataclass(frozen=True)
class Backward:
    """Its inputs are forward inputs and outputs by name, and the gradients in `seeds`."""

    program: Program
    seeds: Mapping[str, str]  # the name of each gradient that it takes, and of its output
    summed_axes: tuple[int, ...]  # named axes of its result that the input lacks, from the end

    @property
    def passes_through(self) -> str | None:
        """The output whose gradient is the result as it stands, so that no kernel is needed."""
        results = [node for each in self.program.instances for node in each.results.values()]
        signature = self.program.signature
        if len(signature.inputs) == 1 and all(node.op == READ for node in results):
            (seed,), (result,) = signature.inputs, signature.outputs
            if (seed.type, seed.shape) == (result.type, result.shape):
                return self.seeds.get(seed.name)
        return None


def lower_backward(forward: Program, target: Arg, written: Code | None) -> Backward:
    """Derives the gradient of `target`, unless the spec has `written` it."""
    signature, axes = forward.signature, forward.layout.axes
    taken = {item.name for item in signature.declarations}.union(signature.dims)
    outputs = [arg for arg in signature.outputs if signature.can_be_float(arg)]
    seeds = {arg.name: replace(arg, name=avoiding(taken, f"grad_{arg.name}")) for arg in outputs}
    level = gradient_level(forward.instances[0].context, tensor_levels(forward)[target.name])
    result = replace(
        target,
        name=avoiding(taken | {seed.name for seed in seeds.values()}, f"grad_{target.name}"),
        shape=axes[:-1] if level is Level.ROW else None if axes == (LEADING,) else axes,
    )
    available = [*signature.inputs, *outputs, *seeds.values()]
    shapes = {arg.name: shape_of(arg, axes) for arg in (*available, result)}

    try:
        instances = [
            _instance(forward, instance, target, seeds, shapes, result, written)
            for instance in forward.instances
            if _is_float(target, instance) and any(_is_float(arg, instance) for arg in outputs)
        ]
    except Invalid as error:
        raise mistake(
            target.span, f"the gradient of '{target.name}' cannot be derived: {error}"
        ) from None

    read = names_read(node for each in instances for node in each.nodes)
    inputs = _with_shape_sources(read, available, signature, seeds[outputs[0].name])
    dims = {dim for arg in (*inputs, result) for dim in arg.shape or ()}
    attrs = tuple(
        replace(attr, role="required", default=None)
        for attr in signature.attrs
        if attr.name in read or attr.name in dims or attr.name in instances[0].context.types
    )
    program = assemble(
        f"{forward.name}Grad{pascal_case(target.name)}",
        forward.span,
        Signature(inputs, (result,), attrs),
        Layout(axes, shapes),
        instances,
    )
    kept = result.shape or ()
    lacking = [k - len(kept) for k, dim in enumerate(kept) if dim not in (target.shape or kept)]
    return Backward(
        program,
        {seed.name: output for output, seed in seeds.items()},
        tuple(axis for axis in lacking if kept[axis] != LEADING),
    )


def _is_float(arg: Arg, instance: Instance) -> bool:
    return dtype_of(arg, instance.context.types).kind == "float"


def _instance(
    forward: Program,
    instance: Instance,
    target: Arg,
    seeds: Mapping[str, Arg],
    shapes: Mapping[str, tuple[Axis, ...]],
    result: Arg,
    written: Code | None,
) -> Instance:
    context = instance.context
    builder, axis = context.builder, forward.layout.last_axis

    def read(arg: Arg) -> Node:
        return builder.read(arg.name, dtype_of(arg, context.types).compute, shapes[arg.name])

    if written:
        gradient = instance.written[target.name].gradient
        if axis and axis in gradient.axes and axis not in shapes[result.name]:
            gradient = arrays.reduce(builder, "sum", gradient, [axis])
    else:
        sources = (
            Seed(instance.results[name], tensor_levels(forward)[name], read(seed))
            for name, seed in seeds.items()
        )
        gradient = derive(context, sources, read(target))
    if len(seeds) == 1:  # `derive` guards each of several by itself
        gradient = _zero_where_unused(builder, gradient, read(*seeds.values()), axis)

    # A stored output may have been rounded to 16 bits, and would then miss the element it equals.
    exact = set(reachable(filter(_finds_ties, reachable([gradient]))))
    saved = {
        instance.results[arg.name]: read(arg)
        for arg in forward.signature.outputs
        if arg.name in seeds
        and instance.results[arg.name] not in exact
        and level_of(instance.results[arg.name], axis) is tensor_levels(forward)[arg.name]
        and _cost(instance.results[arg.name]) >= _WORTH_READING
    }
    twins = _substituted(builder, gradient, saved)
    labels = {twins[node]: label for node, label in instance.labels.items() if node in twins}
    labels[twins[gradient]] = Label(result.name, f"the gradient of {target.name}")
    labels = {node: label for node, label in labels.items() if node.op != READ}
    faults = instance.written[target.name].faults if written else ()
    return Instance(context, {result.name: twins[gradient]}, labels, faults)


def _zero_where_unused(builder: Builder, gradient: Node, seed: Node, axis: Axis | None) -> Node:
    """`select` sends zeros into the op that it did not choose, whose slope there may be NaN."""
    nodes = reachable([gradient])
    is_scaled = any(
        node.op in ("mul", "div") and all(arg.op != CONST for arg in node.args) for node in nodes
    )
    if (
        not is_scaled
        or level_of(seed, axis) > level_of(gradient, axis)
        or any(node.op == REDUCE for node in nodes)
    ):
        return gradient
    zero = builder.const(0)
    return builder.select(builder.apply("ne", seed, zero), gradient, zero)


def _finds_ties(node: Node) -> bool:
    return node.op in ("eq", "ne") and all(arg.op != CONST for arg in node.args)


def _cost(node: Node) -> int:
    return sum(cost_of(each.op) for each in reachable([node]) if each.args)


def _substituted(builder: Builder, root: Node, saved: Mapping[Node, Node]) -> dict[Node, Node]:
    twins: dict[Node, Node] = {}
    for node in reachable([root], saved.__contains__):
        twins[node] = saved.get(node) or builder.with_args(node, [twins[arg] for arg in node.args])
    return twins


def _with_shape_sources(
    read: set[str], available: list[Arg], forward: Signature, seed: Arg
) -> tuple[Arg, ...]:
    """The tensors that are read, and enough others to give every axis its size."""
    chosen = {arg.name for arg in available if arg.name in read}
    if not any(arg.name in chosen and arg not in forward.inputs for arg in available):
        chosen.add(seed.name)
    for dim in dict.fromkeys(dim for arg in forward.args for dim in arg.shape or ()):
        sources = [arg for arg in available if arg.name == dim]
        sources = sources or [arg for arg in available if dim in (arg.shape or ())]
        if dim != LEADING and not any(arg.name in chosen for arg in sources):
            chosen.add(sources[0].name)
    return tuple(arg for arg in available if arg.name in chosen)
