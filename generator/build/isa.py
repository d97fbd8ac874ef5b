"""The instruction sets that loops are compiled for."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    """One build of every loop. C sees `OW_ISA=<name>`, and `OW_HAVE_<NAME>` for each one built."""

    name: str
    machine: str | None  # how the compiler's target triple starts; None for any machine
    flags: tuple[str, ...]
    gcc_flags: tuple[str, ...] = ()


_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq")
# gcc would vectorise each loop again, at half the width, for its tail. That is slow to compile, and
# only AVX-512 needs it, where a row of eight floats is all tail.
_SCALAR_TAILS = ("--param", "vect-epilogues-nomask=0")

INSTRUCTION_SETS = (
    InstructionSet("baseline", None, (), _SCALAR_TAILS),
    InstructionSet("avx2", "x86_64", _AVX2, _SCALAR_TAILS),
    InstructionSet("avx512", "x86_64", (*_AVX512, "-mprefer-vector-width=512")),
)
