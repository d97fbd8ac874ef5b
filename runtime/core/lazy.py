"""Packages whose names load on first use."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of `package`, given the module that holds each name.

    A name that is the last segment of its module stands for the module itself.
    """
    namespace = vars(sys.modules[package])

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(modules[name], package)
        is_module = modules[name].rpartition(".")[2] == name
        namespace[name] = module if is_module else getattr(module, name)
        return namespace[name]

    return load, lambda: sorted({*namespace, *modules})
