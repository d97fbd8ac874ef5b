"""From a kernel to its loop nest, as a list of passes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..ir.nodes import Node
from ..ir.subscripts import push_subscripts
from ..lower.program import Instance, Program
from .kernel import Kernel, kernel_of
from .layouts import choose_layouts
from .memory import Memory, View, is_given, tensor_buffer, whole
from .nest import Buffer, Nest
from .rewrites import simplify_reductions
from .stages import Stage, choose_stages
from .tasks import TaskWriter
from .values import Value, Values, choose_values, dependencies, reads_of


def plan_nest(program: Program, instance: Instance) -> Nest:
    kernel = kernel_of(program, instance)
    origins: dict[Node, Node] = {}
    kernel = _rewritten(
        kernel, push_subscripts(kernel.builder, _roots(kernel), kernel.shapes), origins
    )
    kernel = _rewritten(kernel, simplify_reductions(kernel.builder, _roots(kernel)), origins)
    values = choose_values(kernel)
    choose_layouts(kernel, values)
    stages = choose_stages(kernel, values)

    tensors = {name: tensor_buffer(kernel.builder, each) for name, each in kernel.tensors.items()}
    views = _lasting(kernel, values, stages, tensors)
    wanted = _wanted(kernel, values, tensors)
    tasks = tuple(
        TaskWriter(Memory(kernel, values, tensors, dict(views)), stage, wanted, origins).task()
        for stage in stages
    )
    checking = (k + 1 for k, stage in enumerate(stages) if set(stage.roots) & set(values.checks))
    return Nest(
        tuple(view.buffer for view in views.values() if view.buffer.place == "stored"),
        tasks,
        tuple(views[check].buffer for check in values.checks),
        max(checking, default=0),
        origins,
    )


def _roots(kernel: Kernel) -> list[Node]:
    return [*kernel.results.values(), *kernel.checks]


def _rewritten(kernel: Kernel, twins: Mapping[Node, Node], origins: dict[Node, Node]) -> Kernel:
    origins.update({new: old for old, new in twins.items() if new is not old})
    labels = {twins[node]: label for node, label in kernel.labels.items() if node in twins}
    return replace(
        kernel,
        results={name: twins[node] for name, node in kernel.results.items()},
        checks=tuple(twins[node] for node in kernel.checks),
        labels={**labels, **kernel.labels},
    )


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
            wanted[value] = builder.apply("or", wanted.get(value, own), own)
            wanted.update(dict.fromkeys(value.parts[1:], builder.const(True)))
    return wanted
