"""Ops written once in YAML, run as typed Python classes and vectorised C kernels.

`__init__.pyi` lists the names. Each loads on first use, so the generator runs before anything has
been generated.
"""

import ast as _ast

from . import _start  # noqa: F401 (notes the time)

with open(f"{__path__[0]}/__init__.pyi", "rb") as _stub:
    _MODULES = {
        alias.name: statement.module
        for statement in _ast.parse(_stub.read()).body
        if isinstance(statement, _ast.ImportFrom)
        for alias in statement.names
    }
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if (module := _MODULES[name]) is None:  # `from . import name` would come back here
        return __import__(name, globals(), level=1)
    globals()[name] = getattr(__import__(module, globals(), fromlist=[name], level=1), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
