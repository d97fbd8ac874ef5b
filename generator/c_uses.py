"""Which of its names a `c` body uses. It is given no others, so an oversight here cannot compile."""

from __future__ import annotations

import re
from collections.abc import Container

from .names import c_name
from .spec.model import CBody, CText, Signature

_PROSE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
_ALLOCATION = re.compile(r"\bALLOCATE(?:_SHAPE|_ITEM)?\s*\(\s*(\w+)")
_MEMBER = re.compile(r"(?:(?<!\.)\.|(?<!-)->)\s*[A-Za-z_]\w*")
# Macros that we cannot read may name anything: those that paste, and those of a header, unless
# it has our prefix and so our convention of naming nothing but its arguments.
_HIDDEN = re.compile(r'##|#\s*include(?!\s*"(\w+/)*ow_\w+\.h")')


class _Everything:
    def __contains__(self, name: object) -> bool:
        return True


def names_used(body: CBody, *parts: CText | None) -> Container[str]:
    """The names that some `parts` of a body may mention, other than to allocate an output."""
    if any(part and _HIDDEN.search(part.text) for part in (body.main, body.parallel, body.helpers)):
        return _Everything()
    code = _code(body, *parts)
    if "define" in code and "ALLOCATE" in code:  # perhaps of a macro's argument
        return _Everything()
    code = _ALLOCATION.sub(" ", code)
    return set(re.findall(r"\w+", _MEMBER.sub(" ", code)))


def allocations(body: CBody) -> list[str]:
    """The outputs that it allocates, as C names them."""
    return _ALLOCATION.findall(body.main.text)


def shape_only_inputs(signature: Signature, body: CBody) -> tuple[str, ...]:
    """The inputs whose elements the code never names."""
    words = set(re.findall(r"\w+", _code(body, body.main, body.parallel)))
    return tuple(
        arg.name
        for arg in signature.inputs
        if not arg.is_ref and words.isdisjoint({c_name(arg.name), f"{c_name(arg.name)}_tensor"})
    )


def types_used(signature: Signature, body: CBody) -> tuple[str, ...]:
    """The type variables that the code depends on: it names them, or a pointer to one."""
    used = names_used(body, body.main, body.parallel)
    unseen = shape_only_inputs(signature, body)
    pointers = (arg for arg in signature.args if not arg.length_attr and arg.name not in unseen)
    pointed_to = {arg.type for arg in pointers if c_name(arg.name) in used}
    return tuple(
        name
        for name in signature.type_attrs
        if name in pointed_to
        or any(c_name(name) + end in used for end in ("", "_compute", "_load", "_store"))
    )


def _code(body: CBody, *parts: CText | None) -> str:
    # Of the other parts, only a macro can see this one's names.
    every = (part for part in (body.main, body.parallel, body.helpers) if part)
    seen = (part.text for part in every if part in parts or "define" in part.text)
    return _PROSE.sub(" ", "\n".join(seen))
