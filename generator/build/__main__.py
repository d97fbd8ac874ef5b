"""Compile the runtime and the generated kernels of a source checkout, in place."""

import argparse
import sys
import time
from pathlib import Path

from ..errors import OpwrightError
from .targets import build_library, check_warnings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m opwright.generator.build",
        description=__doc__,
        epilog="CC, CFLAGS, LDFLAGS and OPWRIGHT_CFLAGS are read: see docs/packs.md.",
    )
    parser.add_argument(
        "--strict",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="link nothing, and fail if -Wall -Wextra warn of the library or of a FILE",
    )
    arguments = parser.parse_args()
    start = time.perf_counter()
    try:
        if arguments.strict is not None:
            check_warnings(arguments.strict)
        elif compiled := build_library():
            units = f"{compiled} unit{'s' * (compiled > 1)}"
            print(f"Compiled {units} in {time.perf_counter() - start:.1f} s.")
    except OpwrightError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
