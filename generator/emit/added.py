"""The pages of templates that a user adds."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..analysis import Family
from ..errors import OpwrightError
from ..names import snake_case
from ..output import MANIFEST
from ..spec.model import Arg, Op
from . import prose
from .page import Page
from .render import TEMPLATES

_EACH_OP = "{op}"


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
    for file in sorted(folder.rglob("*.j2")):
        template = file.relative_to(folder).as_posix()
        is_partial = file.name.startswith("_") and not file.name.startswith("__")
        if is_partial or (TEMPLATES / template).exists():
            continue
        path = template.removesuffix(".j2")
        added = [Page(path, template, {"ops": ops})]
        if _EACH_OP in path:
            added = [Page(path.replace(_EACH_OP, snake_case(op.name)), template, op) for op in ops]
        for page in added:
            if by_path.setdefault(page.path, page) is not page or page.path == MANIFEST:
                raise OpwrightError(f"{file}: would write {page.path}, which is generated already")
    return list(by_path.values())


def _view(op: Op) -> OpView:
    def tensors(args: tuple[Arg, ...]) -> tuple[Item, ...]:
        return tuple(Item(arg.name, arg.spelled_type, arg.doc) for arg in args)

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
