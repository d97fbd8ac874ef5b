"""The runtime asks an op for its facts, and never for its name. It may build an op by name."""

import ast
from pathlib import Path

import pytest

from opwright.runtime.core.registry import builtin_pack

RUNTIME = Path(__file__).resolve().parents[2] / "runtime"


def names_tested(source):
    """The built-in op types that it compares with, or keeps a table of."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare() | ast.MatchValue() | ast.Set():
                parts, most = ast.walk(node), 0
            case ast.Dict(keys=parts):
                most = 0
            case ast.Tuple(elts=parts):
                most = 1
            case _:
                continue
        texts = [part.value for part in parts if isinstance(part, ast.Constant)]
        names = [text for text in texts if text in builtin_pack().ops]
        yield from names if len(names) > most else ()


def test_no_pass_of_the_runtime_knows_an_op_by_its_name():
    found = {path: list(names_tested(path.read_text())) for path in RUNTIME.rglob("*.py")}
    assert len(found) > 100 and not {path: names for path, names in found.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        'node.type == "Sum"',
        'node.type in ["Sum"]',
        'op_def is op_class("Sum").DEFINITION',
        'RULES = {"Sum": rule}',
        'TOTALS = ("Sum", "Mean")',
        'match node.type:\n    case "Sum": pass',
    ],
)
def test_each_way_to_know_one_is_found(source):
    assert "Sum" in names_tested(source)
    assert not list(names_tested('build_operand(scope, "Sum", x)'))
