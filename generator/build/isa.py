"""The instruction sets that loops are compiled for."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    """One build of every loop. C sees `OW_ISA=<name>`, and `OW_HAVE_<NAME>` for each one built."""

    name: str
    machine: str | None  # how the compiler's target triple starts; None for any machine
    flags: tuple[str, ...]


INSTRUCTION_SETS = (
    InstructionSet("baseline", None, ()),
    InstructionSet("avx2", "x86_64", ("-mavx2", "-mfma", "-mf16c")),
)
