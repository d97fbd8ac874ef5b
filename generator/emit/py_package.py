"""The Python files of a pack: a module for each op, and those that gather them."""

from __future__ import annotations

from dataclasses import dataclass

from .. import abi
from ..names import pascal_case
from .page import Page, notice
from .py_class import CallView, ClassView
from .py_types import NAMED_DTYPES, TypeVariable

# Ops without a group get a sub-package too, through which `Ops` can reach them lazily.
_UNGROUPED = "_ungrouped"


@dataclass(frozen=True)
class Export:
    module: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class PackageView:
    notice: str
    doc: str
    groups: tuple[str, ...]
    exports: tuple[Export, ...]
    is_root: bool = False


@dataclass(frozen=True)
class Method:
    call: CallView
    cls: str


@dataclass(frozen=True)
class Group:
    name: str
    accessor: str
    methods: tuple[Method, ...]


@dataclass(frozen=True)
class AccessorView:
    notice: str
    packages: tuple[tuple[str, str], ...]  # each with the name that it is imported under
    methods: tuple[Method, ...]
    groups: tuple[Group, ...]
    variables: tuple[TypeVariable, ...]


def python_pages(classes: list[ClassView]) -> list[Page]:
    packages: dict[str, list[ClassView]] = {}
    for view in sorted(classes, key=lambda view: (view.group or _UNGROUPED, view.module)):
        packages.setdefault(view.group or _UNGROUPED, []).append(view)
    pages = []
    for package, members in packages.items():
        pages += [Page(f"{package}/{view.module}.py", "python/op.py.j2", view) for view in members]
        doc = "The ops without a group." if package == _UNGROUPED else f"The `{package}` ops."
        index = PackageView(notice(), doc, (), _exports(members))
        pages.append(Page(f"{package}/__init__.py", "python/package.py.j2", index))

    groups = tuple(package for package in packages if package != _UNGROUPED)
    ungrouped = packages.get(_UNGROUPED, [])
    root = PackageView(
        notice(),
        "A class and a function for each op, loaded on first use.",
        groups,
        (Export("_ops", ("Ops",)), *_exports(ungrouped, f"{_UNGROUPED}.")),
        is_root=True,
    )
    variables = tuple(sorted({variable for view in classes for variable in view.variables}))
    accessors = AccessorView(
        notice(),
        tuple((name, _alias(name)) for name, members in packages.items() if _methods(members)),
        _methods(ungrouped),
        tuple(Group(name, f"{pascal_case(name)}Ops", _methods(packages[name])) for name in groups),
        variables,
    )
    paths = {
        view.op_type: f"{view.group}.{view.name}" if view.group else view.name
        for view in sorted(classes, key=lambda view: view.op_type)
    }
    return [
        *pages,
        Page("__init__.py", "python/package.py.j2", root),
        Page("_ops.py", "python/accessors.py.j2", accessors),
        Page(
            "_pack.py",
            "python/pack.py.j2",
            {"notice": notice(), "paths": paths, "abi": abi.VERSION},
        ),
        Page(
            "_types.py",
            "python/types.py.j2",
            {"notice": notice(), "variables": variables, "sets": NAMED_DTYPES},
        ),
    ]


def _alias(package: str) -> str:
    """A name that no parameter or method can hide."""
    return "_" + package.removeprefix("_")


def _exports(classes: list[ClassView], prefix: str = "") -> tuple[Export, ...]:
    return tuple(
        Export(prefix + view.module, (view.name, view.call.function)[: 1 + view.has_function])
        for view in classes
    )


def _methods(classes: list[ClassView]) -> tuple[Method, ...]:
    return tuple(
        Method(view.call, f"{_alias(view.group or _UNGROUPED)}.{view.name}")
        for view in classes
        if view.has_function
    )
