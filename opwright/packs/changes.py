"""The changes to the Python modules that two versions of a pack run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..generator.analysis import Family
from ..generator.compatibility import Change
from ..generator.spec.model import Op, PythonBody
from ..runtime.core.host_files import read_modules

_DOCUMENTED = (ast.Module, ast.FunctionDef, ast.ClassDef)


def module_changes(
    old: Sequence[Family], old_folder: Path, new: Sequence[Family], new_folder: Path
) -> Iterator[Change]:
    kept = {op.name: _modules(family, op) for family in new for op in family.ops}
    for family in old:
        for op in family.ops:
            named = sorted(_modules(family, op) & kept.get(op.name, set()))
            before, after = read_modules(named, old_folder), read_modules(named, new_folder)
            for name in sorted(before.keys() & after.keys()):
                if _differ(before[name].text, after[name].text):
                    yield Change(op.name, True, f"the Python module '{name}' has other code")


def _modules(family: Family, op: Op) -> set[str]:
    body = op.rule.body.target if isinstance(op.rule.body, PythonBody) else None
    shapes = (
        each for arg in op.signature.outputs for each in (arg.shape_function, arg.value_function)
    )
    targets = (body, *shapes, *family.gradients.values())
    return {target.partition(":")[0] for target in targets if isinstance(target, str)}


def _differ(old: bytes, new: bytes) -> bool:
    """In more than comments, layout, docstrings and new functions."""
    try:
        before, after = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError):
        return old != new
    for node in (*ast.walk(before), *ast.walk(after)):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
    words = ast.dump(before)
    after.body = [
        node
        for node in after.body
        if not isinstance(node, ast.FunctionDef) or repr(node.name) in words
    ]
    return ast.dump(after) != words
