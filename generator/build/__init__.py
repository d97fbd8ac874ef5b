"""From C to shared libraries: the built-in extension modules, and users' packs.

Wheels are built with this package, so it needs only the standard library, cffi and NumPy, and
knows the runtime by its paths alone.
"""

from ..toolchain import BuildError
from .compiler import Compiler
from .isa import InstructionSet
from .targets import (
    EXTENSION_MODULES,
    build_library,
    build_pack,
    check_syntax,
    check_warnings,
    pack_inputs,
)

__all__ = [
    "EXTENSION_MODULES",
    "BuildError",
    "Compiler",
    "InstructionSet",
    "build_library",
    "build_pack",
    "check_syntax",
    "check_warnings",
    "pack_inputs",
]
