"""An `OpDef` gives its math as IR, on demand."""

import subprocess
import sys

import opwright as ow
from opwright.generator.ir.nodes import names_read
from opwright.runtime.core import OpDef, Pack


def reads(program):
    return names_read(program.instances[0].nodes)


def test_an_op_and_its_backward_op_give_their_kernels():
    op_def = ow.ops.math.Mul.DEFINITION
    assert reads(op_def.lowered.program) == {"x", "y"}
    assert op_def.lowered is op_def.lowered
    kernel = op_def.backward
    assert reads(kernel.op_def.lowered.program) >= {"x", "y", *kernel.seeds}


def test_a_variant_gives_its_rule_under_its_own_names():
    op_def = ow.ops.train.ResourceSparseApplyFtrl.DEFINITION
    program, renames, check = op_def.lowered
    own = {each.name for each in (*op_def.inputs, *op_def.attrs)}
    assert {renames.get(name, name) for name in reads(program)} <= own
    assert len(check.conditions) == len(op_def.requires.conditions)


def test_an_op_without_a_kernel_or_a_spec_has_none():
    assert ow.ops.Gather.DEFINITION.lowered.program is None
    assert OpDef(Pack("json", {}), "Mul", class_name="Mul").lowered is None


def test_no_spec_is_read_until_then():
    code = (
        "import sys, opwright as ow\n"
        "op_def = ow.ops.math.Mul.DEFINITION\n"
        "print('opwright.generator.spec' in sys.modules)\n"
        "op_def.lowered\n"
        "print('opwright.generator.spec' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"True"]
