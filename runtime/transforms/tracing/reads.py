"""What a function's bytecode reads besides its arguments."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_FILLERS = ("EXTENDED_ARG", "PUSH_NULL")
_CALLS = ("PRECALL", "CALL")
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF", "STORE_GLOBAL")


class Item(NamedTuple):
    """A constant subscript, as a link of a path. An attribute is just its name."""

    key: Any


Link: TypeAlias = str | Item | None
LENGTH = None  # the link that `len` takes


class Path(NamedTuple):
    """An expression such as `self.config["rate"]`."""

    root: str
    is_global: bool
    links: tuple[Link, ...]


class Reads(NamedTuple):
    paths: frozenset[Path]
    attributes: frozenset[str] = frozenset()  # of something unknown, such as a loop's variable
    imports: frozenset[str] = frozenset()  # the modules that the code imports for itself


@lru_cache(1024)
def reads_of(code: CodeType, known: frozenset[str]) -> Reads:
    """The paths that start at a global or at one of the `known` names, in nested code too."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]
    # What an assignment loads on the way to its target, as `self.calls += 1` does, decides nothing.
    targets = {_start(each) for each in instructions if each.opname in _STORES} - {None}
    paths: list[Path] = []
    attributes, imports, end = set(), set(), 0
    for at, instruction in enumerate(instructions):
        if at < end or _start(instruction) in targets:
            continue
        is_global = instruction.opname == "LOAD_GLOBAL"
        names = _names_loaded(instruction, code)
        paths += [Path(name, False, ()) for name in names[:-1] if name in known]
        if names and (is_global or names[-1] in known):
            links, end = _links(instructions, at + 1)
            before = instructions[at - 1]
            is_argument = before.opname == "LOAD_GLOBAL" and not instruction.is_jump_target
            if len(names) == 1 and is_argument and paths[-1:] == [Path(before.argval, True, ())]:
                taken = _taken_by(before.argval, instructions[end : end + 3])
                if taken:
                    links += taken
                    paths.pop()  # the builtin reads nothing else
            if instructions[end].opname != "STORE_ATTR":
                paths.append(Path(names[-1], is_global, links))
        elif instruction.opname == "IMPORT_NAME":
            name = "." * instructions[at - 2].argval + instruction.argval
            imports |= {name, name.partition(".")[0] or name}
        elif instruction.opname in _ATTRIBUTES:
            attributes.add(instruction.argval)
    if Path("globals", True, ()) in paths:
        paths += [Path(name, True, ()) for name in code.co_consts if isinstance(name, str)]
    for nested in _nested(code):
        inner = reads_of(nested, known.intersection(nested.co_freevars))
        paths += inner.paths
        attributes |= inner.attributes
        imports |= inner.imports
    return Reads(frozenset(paths), frozenset(attributes), frozenset(imports))


def _taken_by(builtin: str, following: Sequence[dis.Instruction]) -> tuple[Link, ...]:
    """The link that `len(path)`, or `getattr(path, "name")` and the like, adds to a path."""
    given = list(takewhile(lambda each: each.opname == "LOAD_CONST", following[:-1]))
    if following[len(given)].opname not in _CALLS or following[len(given)].arg != len(given) + 1:
        return ()
    if builtin == "len" and not given:
        return (LENGTH,)
    return (given[0].argval,) if builtin in ("getattr", "hasattr") and given else ()


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    place = instruction.positions
    return None if place is None or place.col_offset is None else (place.lineno, place.col_offset)


def _names_loaded(instruction: dis.Instruction, code: CodeType) -> Sequence[str]:
    if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
        return [instruction.argval]
    if "LOAD_FAST" not in instruction.opname:
        return []
    # From Python 3.13, one instruction may stand for two, and cells are loaded this way too.
    names = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
    loaded = names[1:] if instruction.opname.startswith("STORE") else names
    return [name for name in loaded if name not in code.co_cellvars + code.co_freevars]


def _links(instructions: Sequence[dis.Instruction], at: int) -> tuple[tuple[Link, ...], int]:
    """The attributes and constant subscripts that begin at `at`, and where they end."""
    links: list[Link] = []
    while True:
        first = instructions[at]
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD") and not first.is_jump_target:
            links.append(first.argval)
            at += 1
        elif first.opname == "LOAD_CONST" and instructions[at + 1].opname == "BINARY_SUBSCR":
            if first.is_jump_target or instructions[at + 1].is_jump_target:
                return tuple(links), at
            links.append(Item(first.argval))
            at += 2
        else:
            return tuple(links), at


def _nested(code: CodeType) -> Iterator[CodeType]:
    return (each for each in code.co_consts if isinstance(each, CodeType))
