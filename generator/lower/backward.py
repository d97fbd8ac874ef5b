"""The one kernel that gives the gradients of a kernel op's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..ir.arrays import identity, reduce, substitute
from ..ir.derive import Differentiator
from ..ir.dtypes import BOOL
from ..ir.elementwise import apply, select
from ..ir.guards import Term, nonzero, summed
from ..ir.nodes import (
    CONST,
    LEADING,
    READ,
    REDUCE,
    SELECT,
    Axis,
    Invalid,
    Node,
    names_read,
    reachable,
)
from ..names import avoiding
from ..spec.model import Arg, Attr, Signature
from .composite import Step
from .instances import dtype_of
from .layout import Layout, shape_of, tensors_of
from .program import Instance, Program, assemble
from .reuse import reusing
from .statements import Label


@dataclass(frozen=True)
class Backward:
    """Its inputs are forward inputs and outputs by name, and the gradients in `seeds`."""

    program: Program
    seeds: Mapping[str, str]  # the name of each gradient that it takes, and of its output
    results: Mapping[str, str]  # by forward input: the output that is its gradient
    needs_forward: bool  # to have run, since only that finds a position out of range

    def reads(self, name: str) -> tuple[str, ...]:
        """The inputs whose elements the gradient of the forward input `name` needs."""
        signature, result = self.program.signature, self.results[name]
        roots = (each.results[result] for each in self.program.instances)
        faults = (fault.happens for each in self.program.instances for fault in each.faults)
        read = names_read(reachable([*roots, *faults])) | signature.sizing_integers
        return tuple(arg.name for arg in signature.inputs if arg.name in read)


@dataclass(frozen=True)
class Underivable:
    """The op works, and says this to whoever asks for the gradient."""

    reason: str


def lower_backward(
    forward: Program, targets: Sequence[Arg]
) -> Mapping[str, Backward | Step | Underivable]:
    """The gradient of each of `targets`. One that only passes through is that seed, as a `Step`."""
    try:
        return _Lowering(forward, targets).gradients() if targets else {}
    except Invalid as error:
        if len(targets) == 1:
            return {targets[0].name: Underivable(str(error))}
    alone = {arg.name: lower_backward(forward, [arg])[arg.name] for arg in targets}
    rest = [arg for arg in targets if not isinstance(alone[arg.name], Underivable)]
    assert len(rest) < len(targets)
    return {**alone, **lower_backward(forward, rest)}


class _Lowering:
    def __init__(self, forward: Program, targets: Sequence[Arg]) -> None:
        self.forward, self.targets = forward, targets
        signature, layout = forward.signature, forward.layout
        self.taken = {item.name for item in signature.declarations}.union(signature.dims)
        # The gradient of an optional input may be a scalar, as that input may. So is the seed of
        # an output that was not wanted.
        defaults = {arg.name for arg in signature.inputs if arg.default is not None}
        self.outputs = [
            replace(
                arg,
                shape_of=None,
                wanted_by=None,
                default=0 if arg.wanted_by or arg.shape_of in defaults else None,
            )
            for arg in signature.outputs
            if signature.can_be_float(arg)
        ]
        self.seeds = {arg.name: replace(arg, name=self.fresh("grad", arg)) for arg in self.outputs}
        self.available = [*signature.inputs, *self.outputs, *self.seeds.values()]
        self.shapes = {arg.name: shape_of(arg, layout.axes) for arg in self.available}
        # A row kernel can sum only along a row. Its driver sums along the other axes.
        rows = () if forward.is_nest else layout.axes[: -1 if layout.row_axis is not None else None]
        self.unsummed = frozenset(map(str, rows))

    def fresh(self, prefix: str, arg: Arg) -> str:
        name = avoiding(self.taken, f"{prefix}_{arg.name}")
        self.taken.add(name)
        return name

    def gradients(self) -> dict[str, Backward | Step]:
        instances = [
            self.derived(instance)
            for instance in self.forward.instances
            if all(
                any(_is_float(a, instance) for a in args) for args in (self.targets, self.outputs)
            )
        ]
        passed = {a.name: step for a in self.targets if (step := self.passed(a, instances))}
        if len(passed) == len(self.targets):
            return {**passed}
        # A kernel that runs anyway can sum a gradient on its way.
        targets = [
            arg
            for arg in self.targets
            if arg.name not in passed or self.shapes[arg.name] != self.shapes[passed[arg.name].name]
        ]
        backward = self.assembled(targets, instances)
        return {**passed, **{arg.name: backward for arg in targets}}

    def read(self, arg: Arg, instance: Instance) -> Node:
        dtype = dtype_of(arg, instance.context.types).compute
        return instance.context.builder.read(arg.name, dtype, self.shapes[arg.name])

    def derived(self, instance: Instance) -> Instance:
        """Its results are the gradients, under the names of their inputs."""
        forward, builder = self.forward, instance.context.builder
        tensors = tensors_of(forward.signature, forward.layout)
        differentiator = Differentiator(builder, tensors, self.unsummed)
        seeds = [
            (self.as_wanted(arg.name, instance), self.seeded(arg, instance))
            for arg in self.outputs
            if _is_float(arg, instance)
        ]
        inputs = {arg.name: self.read(arg, instance) for arg in self.targets}
        own = [name for name in inputs if name not in instance.written]
        found = differentiator.gradients(seeds, [inputs[name] for name in own])
        gradients = dict(zip(own, found, strict=True))
        for name in (name for name in inputs if name in instance.written):
            given = instance.written[name].gradient
            extra = given.axes - inputs[name].axes - self.unsummed
            gradients[name] = summed(Term(given, given.axes), extra).value
        if not forward.is_nest:
            unmasked = substitute(gradients.values(), {}, _unmasked)
            gradients = dict(zip(gradients, unmasked, strict=True))
        if len(self.seeds) == 1 and not forward.is_nest:
            seed = seeds[0][1].value
            gradients = {k: self.zero_where_unused(g, seed) for k, g in gradients.items()}

        stored = {
            instance.results[arg.name]: self.read(arg, instance)
            for arg in forward.signature.outputs
            if arg.name in self.seeds and self.holds_result(arg, instance)
        }
        written = [gradients[name] for name in inputs if name not in own]
        results = reusing([gradients[name] for name in inputs], stored, written)
        labels = {
            gradient: Label(f"grad_{label.name}", f"the gradient of {label.name}")
            for gradient, node in differentiator.gradient_of.items()
            if (label := instance.labels.get(node))
        }
        results_by_input = dict(zip(inputs, results, strict=True))
        return replace(instance, results=results_by_input, labels=labels | {**instance.labels})

    def as_wanted(self, output: str, instance: Instance) -> Node:
        """A backward kernel's result without the test of its flag: one that is off has no seed."""
        flag = next(arg.wanted_by for arg in self.forward.signature.outputs if arg.name == output)
        node = instance.results[output]
        is_tested = flag and node.op == SELECT and node.args[0].value == flag
        return node.args[1] if is_tested else node

    def seeded(self, output: Arg, instance: Instance) -> Term:
        """One of several outputs may be unused. It gets zeros, and must not leak NaN to the others."""
        seed = self.read(self.seeds[output.name], instance)
        term = Term(seed, frozenset(self.forward.layout.shapes[output.name]))
        if len(self.seeds) == 1:
            return term
        if self.forward.is_nest:  # a test for each element would slow its contractions down
            size = Term(apply("abs", seed), seed.axes)
            seed = summed(size, seed.axes - {LEADING}).value
        return term.where(nonzero(seed))

    def zero_where_unused(self, gradient: Node, seed: Node) -> Node:
        """`select` sends zeros into the op that it did not choose, whose slope there may be NaN."""
        nodes = reachable([gradient])
        is_scaled = any(
            node.op in ("mul", "div") and all(arg.op != CONST for arg in node.args)
            for node in nodes
        )
        is_coarser = self.forward.layout.last_axis in seed.axes - gradient.axes
        if not is_scaled or is_coarser or any(node.op == REDUCE for node in nodes):
            return gradient
        return select(nonzero(seed), gradient, 0)

    def holds_result(self, output: Arg, instance: Instance) -> bool:
        """Whether the tensor is the result as it stands: there for sure, not spread and not summed."""
        spread = set(self.shapes[output.name]) - instance.results[output.name].axes
        is_spread = spread if self.forward.is_nest else self.forward.layout.last_axis in spread
        return not (is_spread or output.wanted_by or output.shape_of)

    def passed(self, target: Arg, instances: Sequence[Instance]) -> Step | None:
        """The seed that is the gradient of `target`, but for a sum over axes in front."""
        shape, results = self.shapes[target.name], [i.results[target.name] for i in instances]
        for output, seed in self.seeds.items():
            whole = self.shapes[seed.name]
            added = whole[: len(whole) - len(shape)]
            fits = whole == added + shape and self.unsummed.issuperset(added)
            is_seed = all((node.op, node.value) == (READ, seed.name) for node in results)
            if fits and is_seed and seed.type == target.type and self.may_pass(seed):
                return Step("seed", output)
        return None

    def may_pass(self, seed: Arg) -> bool:
        """In any other case the graphs of release 0.1 have a kernel, and so need one."""
        forward, axes = self.forward, self.forward.layout.axes
        if forward.is_backward:  # whose seeds may have been summed
            return False
        is_whole = seed.shape == (None if axes == (LEADING,) else axes)
        return forward.is_nest or (is_whole and all(a.name not in axes for a in self.available))

    def assembled(self, targets: Sequence[Arg], derived: Sequence[Instance]) -> Backward:
        forward = self.forward
        results = {
            arg.name: replace(
                arg,
                name=self.fresh("grad", arg),
                default=None,
                shape_of=arg.name if may_broadcast(forward, arg) or forward.is_nest else None,
                wanted_by=self.fresh("wants", arg) if len(targets) > 1 else None,
            )
            for arg in targets
        }
        instances = [self.finished(instance, results) for instance in derived]
        read = names_read(node for each in instances for node in each.nodes)
        inputs = self.inputs(read.union(arg.shape_of or "" for arg in results.values()))
        entries = forward.signature.dim_entries
        read.update(*(entry.size.names for entry in entries), instances[0].context.types)
        read.update(forward.mixed_axes, *(self.shapes[arg.name] for arg in self.available))
        attrs = [attr for attr in forward.signature.attrs if attr.name in read]
        attrs = [replace(attr, role="required", default=None) for attr in attrs]
        attrs += [
            Attr(a.wanted_by, "bool", "required", a.span) for a in results.values() if a.wanted_by
        ]
        signature = Signature(inputs, tuple(results.values()), tuple(attrs), entries)
        shapes = {arg.name: self.shapes[arg.name] for arg in inputs}
        shapes |= {result.name: self.result_shape(name) for name, result in results.items()}
        layout = Layout(forward.layout.axes, shapes)
        return Backward(
            assemble(
                f"{forward.name}Grad", forward.span, signature, layout, instances, forward=forward
            ),
            {seed.name: output for output, seed in self.seeds.items() if seed in inputs},
            {name: result.name for name, result in results.items()},
            forward.is_nest and bool(forward.faults or forward.is_backward),
        )

    def result_shape(self, target: str) -> tuple[Axis, ...]:
        """The axes of a gradient as the kernel makes it."""
        shape = self.shapes[target]
        if self.forward.is_nest:
            return shape
        return tuple(
            a for a in map(str, self.forward.layout.axes) if a in self.unsummed or a in shape
        )

    def finished(self, instance: Instance, outputs: Mapping[str, Arg]) -> Instance:
        """A nest skips the work for an unwanted output by itself, and a row kernel by a branch.

        A higher order computes all: its user waits for the compiler, and each branch doubles that.
        """
        builder, results, faults = instance.context.builder, {}, []
        labels = dict(instance.labels)
        for name, output in outputs.items():
            wanted = (
                builder.read(output.wanted_by, BOOL) if output.wanted_by else builder.const(True)
            )
            node = instance.results[name]
            labels.setdefault(node, Label(output.name, f"the gradient of {name}"))
            if node.op != CONST and not self.forward.is_nest and not self.forward.is_backward:
                node = select(wanted, node, 0)
            results[output.name] = node
            for fault in instance.written[name].faults if name in instance.written else ():
                faults.append(fault._replace(happens=apply("and", wanted, fault.happens)))
        return replace(instance, labels=labels).giving(results, faults)

    def inputs(self, read: set[str]) -> tuple[Arg, ...]:
        """The tensors that are read, and enough others to give every axis its size."""
        forward = self.forward.signature
        chosen = {arg.name for arg in self.available if arg.name in read}
        if self.forward.is_nest or self.forward.is_backward or forward.dim_entries:
            chosen.update(arg.name for arg in forward.inputs)
        if chosen.issubset(arg.name for arg in forward.inputs):
            chosen.add(self.seeds[self.outputs[0].name].name)
        for dim in dict.fromkeys(dim for arg in forward.args for dim in arg.shape or ()):
            sources = [arg for arg in self.available if arg.name == dim]
            sources = sources or [arg for arg in self.available if dim in (arg.shape or ())]
            if dim != LEADING and sources and not any(arg.name in chosen for arg in sources):
                chosen.add(sources[0].name)
        return tuple(arg for arg in self.available if arg.name in chosen)


def may_broadcast(program: Program, arg: Arg) -> bool:
    """An input that alone gives a kernel all its axes does not."""
    others = (each for each in program.signature.inputs if each.name != arg.name)
    shape = (LEADING,) if arg.shape is None else arg.shape
    return program.layout.axes != shape or not all(each.is_scalar for each in others)


def _unmasked(node: Node) -> Node:
    """A row kernel's reductions take no mask."""
    if node.op != REDUCE:
        return node
    (term, mask), (combine, over, _) = node.args, node.value
    kept = select(mask, term, identity(combine, term))
    return reduce(combine, kept, over)


def _is_float(arg: Arg, instance: Instance) -> bool:
    return dtype_of(arg, instance.context.types).kind == "float"
