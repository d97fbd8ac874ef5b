"""The `opwright` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .generator.diagnostics import SpecError
from .generator.errors import OpwrightError
from .generator.pipeline import Settings, generate, outdated
from .generator.spec.files import read_specs


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="opwright", description="Generate ops from YAML specs.")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("generate", help="render specs into a Python package and C")
    command.add_argument("path", type=Path, help="a spec file, or a folder of them")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    command.add_argument("--docs", type=Path, metavar="DIR", help="also write a Markdown reference")
    command.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    options = parser.parse_args(arguments)
    try:
        return _generate(options.path, options.output, options.docs, check=options.check)
    except SpecError as error:
        print(error, file=sys.stderr)
    except (OpwrightError, OSError) as error:
        print(f"opwright: error: {error}", file=sys.stderr)
    return 1


def _generate(specs: Path, folder: Path, docs: Path | None, *, check: bool) -> int:
    changes = (outdated if check else generate)(
        read_specs(specs), folder, Settings(docs, jobs=os.cpu_count() or 1)
    )
    if not changes.written and not changes.removed:
        print(f"{folder} is up to date")
    elif check:
        for path in changes.written:
            print(f"{os.path.normpath(folder / path)}: out of date", file=sys.stderr)
        for path in changes.removed:
            print(f"{os.path.normpath(folder / path)}: no longer generated", file=sys.stderr)
        return 1
    else:
        print(f"{folder}: wrote {len(changes.written)} files, removed {len(changes.removed)}")
    return 0
