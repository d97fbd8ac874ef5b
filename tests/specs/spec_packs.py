"""The packs that the tests of this folder run, and their analyses."""

from functools import cache
from pathlib import Path

from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.packs.builtin import builtin_ops

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1] / "opdefs"
LANGUAGE = HERE / "language_ops.yaml"
WRONG = HERE / "wrong_ops.yaml"


@cache
def families_of(path):
    return analyse(read_specs(path), builtin_ops)


def find(families, op_type):
    return next((family, op) for family in families for op in family.ops if op.name == op_type)
