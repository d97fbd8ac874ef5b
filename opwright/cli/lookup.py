"""Finding the op and the dtypes that a command line means."""

from __future__ import annotations

from pathlib import Path

from ..generator.analysis import Family, analyse_op
from ..generator.diagnostics import unknown
from ..generator.errors import OpwrightError
from ..generator.spec.files import read_specs
from ..generator.spec.load import load_checked_ops
from ..generator.spec.model import Op
from ..packs.builtin import builtin_ops


def find_op(name: str, path: Path) -> tuple[Family, Op]:
    """An op type comes before a class of the same name."""
    ops = load_checked_ops(read_specs(path))
    known = {op.function_name: op for op in ops} | {op.function_path: op for op in ops if op.group}
    known |= {op.class_name: op for op in ops} | {op.name: op for op in ops}
    if name not in known:
        raise OpwrightError(
            unknown("op", name, [op.name for op in ops] if name[:1].isupper() else known)
        )
    return analyse_op(known[name], ops, builtin_ops), known[name]


def chosen_types(op: Op, dtype: str | None) -> dict[str, str]:
    """`dtype` for each type variable that has it; for the others, their default or first."""
    attrs, choices = op.signature.type_attrs, op.signature.type_choices
    if dtype and not any(dtype in names for names in choices.values()):
        every = dict.fromkeys(name for names in choices.values() for name in names)
        raise OpwrightError(
            f"{op.name} has no dtype {dtype!r}; it has {', '.join(every) or 'none to choose'}"
        )
    return {
        name: dtype if dtype and dtype in names else attrs[name].default or names[0]
        for name, names in choices.items()
    }
