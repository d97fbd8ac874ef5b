"""Lets another process unpickle a loaded pack's modules, classes and functions.

pickle stores a class or a function as the name of its module, which no other process can import.
So that name is a `str` that pickles as the pack, and unpickles as the name that the module has
once the pack is loaded there. Protocols before 4 write the name as plain text.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import import_module
from types import FunctionType, ModuleType

from ..runtime.core import Pack


class _ModuleName(str):
    pack: Pack

    def __reduce__(self) -> tuple[object, ...]:
        return _name_here, (self.pack, self.removeprefix(self.pack.package))


class _Module(ModuleType):
    _opwright_name: _ModuleName

    def __reduce__(self) -> tuple[object, ...]:
        return import_module, (self._opwright_name,)


def make_picklable(pack: Pack) -> None:
    for text, module in list(sys.modules.items()):
        if text.partition(".")[0] == pack.package:
            name = _ModuleName(text)
            name.pack = pack
            _rename(vars(module).values(), name)
            module.__class__ = _Module
            vars(module)["_opwright_name"] = name


def _rename(members: Iterable[object], name: _ModuleName) -> None:
    for member in list(members):
        member = member.__func__ if isinstance(member, staticmethod) else member
        if isinstance(member, type | FunctionType) and member.__module__ == name:
            if member.__module__ is name:  # an `Inputs` leads back to its op's class
                continue
            member.__module__ = name
            _rename(vars(member).values(), name)


def _name_here(pack: Pack, suffix: str) -> str:
    return pack.package + suffix
