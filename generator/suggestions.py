"""What a misspelled name was meant to be. A wrong guess is worse than none."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import count

_SHORTEST_RIGHT = 5  # the names of shorter functions lie a letter apart, as do cos and cot


def meant(name: str, known: Iterable[str], *, is_function: bool = False) -> str | None:
    """The one of `known` that `name` is a slip of the hand for.

    A function is guessed only where the guess cannot well be other math, as `tanh` is for `tan`.
    """
    typed, by_folded = _folded(name), {_folded(each): each for each in sorted(known)}
    for same in (typed, f"{typed}v2"):
        if same in by_folded:
            return by_folded[same]
    slips = (each for right, each in by_folded.items() if _is_slip(typed, right, is_function))
    return next(slips, None)


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _is_slip(typed: str, right: str, is_function: bool) -> bool:
    """One character is missing, extra or wrong, or two are swapped."""
    if sorted(re.findall(r"\d", typed)) != sorted(re.findall(r"\d", right)):
        return False  # as in log2 and float8
    if len(typed) == 1:
        return False
    start = next(k for k in count() if typed[k : k + 1] != right[k : k + 1])
    a, b = typed[start:], right[start:]
    if a[1:] == b:
        # A letter at either end often makes another thing, as in asin, sinh and uint.
        is_at_an_end = start == 0 or (not b and len(right) <= 4)
        return not is_at_an_end or a[0] == right[start - 1 : start]
    shortest = _SHORTEST_RIGHT if is_function else 0
    return (
        (a == b[1:] and len(right) >= shortest and (start > 0 or not is_function))  # not lgamma
        or (a[1:] == b[1:] and len(right) > shortest)
        or (a[:2] == b[1::-1] and a[2:] == b[2:])
    )
