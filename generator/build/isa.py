"""The instruction sets that loops are compiled for."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    """One build of every loop. C sees `OW_ISA=<name>`, and `OW_HAVE_<NAME>` for each one built."""

    name: str
    flags: tuple[str, ...]


_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq")

# gcc would unroll each loop's scalar tail, which takes a fifth of its time and gains nothing.
_ROLLED_TAILS = ("--param", "max-peel-branches=1")
# It would also vectorise each tail at half the width. Only AVX-512 needs that, for rows of 8 floats.
_SCALAR_TAILS = (*_ROLLED_TAILS, "--param", "vect-epilogues-nomask=0")
# These passes take a third of its time for a few percent, and few processors lack AVX2.
_QUICKLY = (
    *("-fno-gcse", "-fno-tree-pre", "-fno-code-hoisting", "-fno-rerun-cse-after-loop"),
    *("-fno-schedule-insns2", "-fira-region=one"),
)


def instruction_sets(target: str, *, is_gcc: bool) -> tuple[InstructionSet, ...]:
    """Those of the machine that a compiler's target triple names, slowest first."""

    def built(name: str, flags: tuple[str, ...], for_gcc: tuple[str, ...]) -> InstructionSet:
        return InstructionSet(name, flags + for_gcc if is_gcc else flags)

    if not target.startswith("x86_64"):
        return (built("baseline", (), _SCALAR_TAILS),)
    return (
        built("baseline", (), _SCALAR_TAILS + _QUICKLY),
        built("avx2", _AVX2, _SCALAR_TAILS),
        built("avx512", (*_AVX512, "-mprefer-vector-width=512"), _ROLLED_TAILS),
    )
