"""From a kernel to its loop nest, as a list of passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..ir.arrays import any_of, compares_floats
from ..ir.elementwise import apply
from ..ir.nodes import Node, reachable
from ..lower.program import Instance, Program
from .bands import choose_bands
from .kernel import Kernel, kernel_of
from .layouts import choose_layouts
from .memory import Memory, View, is_given, tensor_buffer, whole
from .nest import Buffer, LoopNest, labels_for
from .stages import Stage, choose_stages
from .tiles import TileWriter
from .values import Value, Values, choose_values, dependencies, parts_of, reads_of


def plan_nest(program: Program, instance: Instance) -> LoopNest:
    """If there are faults, its one check says whether any may happen."""
    suspicions = [fault.may_happen for fault in instance.faults]
    checks = [any_of(instance.context.builder, suspicions)] if suspicions else []
    return _planned(kernel_of(program, instance, instance.results, checks))


def plan_faults(program: Program, instance: Instance) -> LoopNest:
    """Its checks are, for each fault in turn, whether it happens and then its values."""
    checks = [node for fault in instance.faults for node in (fault.happens, *fault.values)]
    return _planned(kernel_of(program, instance, {}, checks))


def _planned(kernel: Kernel) -> LoopNest:
    origins: dict[Node, Node] = {}
    values = choose_values(kernel)
    choose_layouts(kernel, values)
    stages = choose_stages(kernel, values)
    bands = [choose_bands(kernel, values, stage) for stage in stages]
    computed = parts_of(member for stage in stages for member in stage.members)
    computed += [member for each in bands for band in each.values() for member in band.members]
    _mark_repeated(values, computed)

    tensors = {name: tensor_buffer(kernel.builder, each) for name, each in kernel.tensors.items()}
    views = _lasting(kernel, values, stages, tensors)
    wanted = _wanted(kernel, values, tensors)
    memories = (Memory(kernel, values, tensors, origins, dict(views)) for _ in stages)
    writers = (TileWriter(*each, wanted) for each in zip(memories, stages, bands, strict=True))
    tiled = tuple(writer.tiled_stage() for writer in writers)
    checking = (k + 1 for k, stage in enumerate(stages) if set(stage.roots) & set(values.checks))
    return LoopNest(
        tuple(view.buffer for view in views.values() if view.buffer.place == "stored"),
        tiled,
        tuple(views[check].buffer for check in values.checks),
        max(checking, default=0),
        labels_for(kernel.named, origins),
    )


def _mark_repeated(values: Values, computed: list[Value]) -> None:
    """A value may be compared with its own maximum, so it must have the same bits each time."""
    nodes = reachable(value.node for value in values.by_node.values())
    compared = set(reachable(filter(compares_floats, nodes)))
    for value, count in Counter(computed).items():
        value.is_repeated = count > 1 and value.node in compared


def _lasting(
    kernel: Kernel, values: Values, stages: list[Stage], tensors: Mapping[str, Buffer]
) -> dict[Value, View]:
    """The values that outlast their stage."""
    lasting = set(values.checks)
    for stage in stages:
        lasting.update(stage.totals)
        lasting.update(r for m in stage.members for r in reads_of(m) if r not in stage.members)
    views = {}
    for root in (root for stage in stages for root in stage.roots):
        if root.tensor:
            views[root] = View(tensors[root.tensor.name])
        elif root in lasting:
            dimensions = whole(kernel.builder, root.layout)
            views[root] = View(Buffer(root.name, root.node.type, "stored", dimensions))
    return views


def _wanted(kernel: Kernel, values: Values, tensors: Mapping[str, Buffer]) -> dict[Value, Node]:
    """For each value, whether an output that needs it is wanted."""
    builder = kernel.builder
    wanted: dict[Value, Node] = {}
    for root in (*values.checks, *values.results):
        is_optional = root.tensor and root.tensor.is_optional
        own = is_given(builder, tensors[root.name]) if is_optional else builder.const(True)
        for value in dependencies([root]):
            wanted[value] = apply("or", wanted.get(value, own), own)
            wanted.update(dict.fromkeys(value.parts[1:], builder.const(True)))
    return wanted
