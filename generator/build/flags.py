"""Our compiler flags, and which of the environment's may join them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

FLAGS = (
    "-std=c11",
    "-O3",
    "-pipe",
    "-fPIC",
    "-fvisibility=hidden",
    # Without these two, loops that hold a sqrt or a comparison do not vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
    # A fused `ms - mg * mg` can go negative where the plain one is zero.
    "-ffp-contract=off",
    "-fwrapv",
    # Or a misspelt function in a `c` body would be noticed only by the linker.
    "-Werror=implicit-function-declaration",
)

# These families choose the optimisations, the arithmetic, the dialect and the processor,
_CHOOSES_CODE = re.compile(r"-O|-[fm]\w|--?std=|--?ansi$|-pie$|--fast-math$")
# all but these members.
_HARMLESS = re.compile(
    r"""
    -f(no-)?(
        sanitize | profile- | test-coverage | instrument-  # instruments
      | stack- | cf-protection | plt | omit-frame-pointer  # hardening
      | diagnostics- | max-errors | opt-info | \w+-prefix-map | (asynchronous-)?unwind-  # reports
      | use-ld | ramework | openmp | common | (function|data)-sections | exceptions  # linking
      | (un)?signed-char | ms-extensions | blocks | permissive  # what a `c` body may rely on
    )
    | -fno-strict-aliasing | -std=(c|gnu)(1[178]|2.)$  # likewise
    | -m(32$ | 64$ | abi= | llvm$ | macos | branch-protection | (no-)?omit-leaf-frame-pointer)
    """,
    re.VERBOSE,
)
_PASSES_NEXT_WORD_ON = re.compile(r"-X\w+$|-mllvm$")


def harmless(words: Sequence[str]) -> tuple[str, ...]:
    """Without the flags that would make kernels slower, unportable, or give other results.

    Conda and distributions export such flags for every build. Ours cannot simply come last:
    nothing undoes `-mavx512f`, and linking with `-Ofast` flushes the whole process's subnormals.
    """
    return tuple(
        word
        for before, word in pairwise(["", *words])
        if not _CHOOSES_CODE.match(word)
        or _HARMLESS.match(word)
        or _PASSES_NEXT_WORD_ON.match(before)
    )
