"""Every built-in op that PyTorch can express, on its spec's first example."""

import numpy as np
import pytest
import torch
from specs.spec_packs import LIBRARY, families_of

import opwright as ow
import opwright.torch as owt
from opwright.runtime.spec_tests.calls import Subject
from opwright.runtime.spec_tests.examples import example_call, widest_types
from opwright.torch.schema import leaves

# The forms of an update rule differ too little to be worth the time of checking each.
SUBJECTS = {
    op.name: Subject(family, op, ow.op_class(op.name), ())
    for family in families_of(LIBRARY)
    for op in (family.ops[:1] + family.ops[1:][-1:])
    if op.examples
}
FAST_CHECKS = ("test_schema", "test_autograd_registration", "test_faketensor")
# Their gradients are host functions, which work with shapes.
TRACED = {"GatherV2", "Unique", "PartitionedGather", "WeightedEmbeddingBag"}
TRACED |= {"Pad", "Max", "BatchMatMulV2", "ConcatV2", "Unpack", "SparseApplyLion", "LayerNorm"}
TRACED |= {"Attention", "MaxPool2d", "TopKV2"}  # and a few nests


def example(subject):
    first = subject.op.examples[0]
    return example_call(subject, first, widest_types(subject, first))


def has_strings(subject):
    args = subject.cls.DEFINITION.inputs + subject.cls.DEFINITION.outputs
    return any(arg.type == "string" for arg in args)


def arguments(call):
    """Integers are Python numbers wherever they may be axes or shapes."""
    definition = call.subject.cls.DEFINITION
    has_rule = any(arg.shape_function for arg in definition.outputs)

    def convert(arg, array):
        if array is None:
            return None
        if isinstance(array, list):
            return [convert(arg, item) for item in array]
        if array.dtype.kind == "i" and arg.type != "T" and (has_rule or arg.shape == ()):
            return array.tolist()
        tensor = torch.from_numpy(array.copy())
        is_float = array.dtype.kind == "f"
        return tensor.requires_grad_(is_float and bool(definition.gradients.get(arg.name)))

    inputs = [convert(arg, call.inputs.get(arg.name)) for arg in definition.inputs]
    required = [call.attrs[attr.name] for attr in definition.attrs if attr.role == "required"]
    options = [attr.name for attr in definition.attrs if attr.role == "option"]
    return [*inputs, *required], {name: call.attrs[name] for name in options if name in call.attrs}


@pytest.mark.parametrize("name", [name for name in SUBJECTS if not has_strings(SUBJECTS[name])])
def test_an_op_passes_pytorchs_checks(name):
    call = example(SUBJECTS[name])
    definition = call.subject.cls.DEFINITION
    function = owt.op(name)

    given, options = arguments(call)
    results = function(*given, **options)
    if definition.is_update:
        results = [x for arg, x in zip(definition.inputs, given, strict=False) if arg.is_ref]
    for result, expected in zip(leaves(results), call.run().values(), strict=True):
        np.testing.assert_array_equal(result.detach().numpy(), expected)

    given, options = arguments(call)
    checks = FAST_CHECKS + ("test_aot_dispatch_dynamic",) * (name in TRACED)
    torch.library.opcheck(function.overload, function.pack(*given, **options), test_utils=checks)

    tracked = [x for x in leaves(given) if isinstance(x, torch.Tensor) and x.requires_grad]
    if tracked and name not in ("Range", "Unique"):  # a small change alters their outputs' sizes
        with torch.no_grad():  # away from infinities, ties and kinks
            for k, tensor in enumerate(tracked):
                noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(k))
                tensor.clamp_(-20, 20).add_(0.01 * noise)

        def float_outputs(*_):  # gradcheck miscounts where an integer output comes first
            return tuple(y for y in leaves(function(*given, **options)) if y.is_floating_point())

        torch.autograd.gradcheck(float_outputs, tracked)
