"""Prints the public API, one line for each name. .ci/public_api.txt is its output.

Generated ops are left to `opwright diff`, and so are the methods of `Ops` that build them.
"""

from __future__ import annotations

import argparse
import enum
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from opwright.cli import command_parser
from opwright.generator.spec import schema

# These load an extra when they are imported, and are not attributes of `opwright`.
_EXTRAS = ("opwright.ray", "opwright.tensorflow", "opwright.torch")


def lines() -> Iterator[str]:
    for name in ("opwright", *_EXTRAS):
        yield from _module(name, import_module(name))
    yield from _commands()
    for part, keys in {
        "op": schema.RECORD,
        "c": schema.C,
        "example": schema.EXAMPLE,
        "option": schema.OPTION,
        "input": schema.INPUT,
        "output": schema.OUTPUT,
        "variant": schema.VARIANT,
    }.items():
        yield f"spec {part}: {', '.join(sorted(keys))}"


def _module(path: str, module: ModuleType) -> Iterator[str]:
    for name in sorted(module.__all__):
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            if value.__name__ != "opwright.ops":
                yield from _module(f"{path}.{name}", value)
        elif isinstance(value, type):
            yield from _class(f"{path}.{name}", value)
        else:
            yield f"{path}.{name}{_parameters(value)}"


def _class(path: str, cls: type) -> Iterator[str]:
    is_plain = not issubclass(cls, enum.Enum | BaseException)
    yield f"{path}{_parameters(cls) if is_plain else ''}"
    owners = [base for base in cls.__mro__ if re.match(r"opwright\.(?!ops\b)", base.__module__)]
    names = {name for base in owners for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        yield f"{path}.{name}{_parameters(member) if inspect.isroutine(member) else ''}"


def _parameters(value: object) -> str:
    """Without annotations, which Python versions print differently."""
    if not isinstance(value, type) and not inspect.isroutine(value):
        return ""
    found = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return re.sub(r" at 0x\w+", "", text)


def _commands() -> Iterator[str]:
    (commands,) = (
        a for a in command_parser()._actions if isinstance(a, argparse._SubParsersAction)
    )
    for name, parser in commands.choices.items():
        words = ("/".join(each.option_strings) or str(each.metavar) for each in parser._actions)
        yield f"$ opwright {name} {' '.join(words)}"


if __name__ == "__main__":
    print("\n".join(lines()))
