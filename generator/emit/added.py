"""The pages of templates that a user adds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..analysis import Family
from ..digests import files_under
from ..errors import OpwrightError
from ..names import snake_case
from ..output import MANIFEST
from ..spec.model import Arg, Op
from . import prose
from .page import Page
from .reference import UNGROUPED
from .render import TEMPLATES

_PLACEHOLDER = re.compile(r"\{+[^/}]*\}*|\}")
_OF_AN_OP, _GROUP = {"{op}", "{class_name}"}, "{group}"


@dataclass(frozen=True)
class Item:
    """An input, an output or an attribute."""

    name: str
    type: str
    doc: str
    default: Any = None


@dataclass(frozen=True)
class OpView:
    """What docs/packs.md promises to added templates."""

    name: str
    class_name: str
    group: str | None
    summary: str
    description: str
    formula: str
    inputs: tuple[Item, ...]
    outputs: tuple[Item, ...]
    attrs: tuple[Item, ...]
    options: tuple[Item, ...]


def with_added_pages(pages: list[Page], families: list[Family], folder: Path | None) -> list[Page]:
    if folder is None:
        return pages
    ops = sorted((_view(op) for family in families for op in family.ops), key=lambda op: op.name)
    by_path = {page.path: page for page in pages}
    for file in map(Path, files_under(folder)):
        template = file.relative_to(folder).as_posix()
        is_partial = file.name.startswith("_") and not file.name.startswith("__")
        if file.suffix != ".j2" or is_partial or (TEMPLATES / template).exists():
            continue
        for page in _pages(file, template, ops):
            if by_path.setdefault(page.path, page) is not page or page.path == MANIFEST:
                raise OpwrightError(f"{file}: would write {page.path}, which is generated already")
    return list(by_path.values())


def _pages(file: Path, template: str, ops: list[OpView]) -> Iterator[Page]:
    """One for each op, one for each group, or just one: the path's placeholders decide."""
    path = template.removesuffix(".j2")
    used = set(_PLACEHOLDER.findall(path))
    if unknown := used - {*_OF_AN_OP, _GROUP}:
        raise OpwrightError(
            f"{file}: unknown placeholder {min(unknown)}; a path may hold {{op}}, {{class_name}} "
            "and {group}"
        )
    if used & _OF_AN_OP:
        for op in ops:
            names = {"op": snake_case(op.name), "class_name": op.class_name}
            yield Page(path.format(**names, group=op.group or UNGROUPED), template, op)
    elif used:
        for group in dict.fromkeys(op.group for op in ops):
            view = {"group": group, "ops": [op for op in ops if op.group == group]}
            yield Page(path.format(group=group or UNGROUPED), template, view)
    else:
        yield Page(path, template, {"ops": ops})


def _view(op: Op) -> OpView:
    def tensors(args: tuple[Arg, ...]) -> tuple[Item, ...]:
        return tuple(Item(arg.name, arg.spelled_type, arg.doc, arg.default) for arg in args)

    signature = op.signature
    attrs = [attr for attr in signature.attrs if attr.role != "option"]
    return OpView(
        op.name,
        op.class_name,
        op.group,
        op.summary,
        op.description,
        prose.formula(op),
        tensors(signature.inputs),
        tensors(signature.outputs),
        tuple(Item(attr.name, attr.kind, attr.doc) for attr in attrs),
        tuple(Item(attr.name, attr.kind, attr.doc, attr.default) for attr in signature.options),
    )
