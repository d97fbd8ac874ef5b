"""The `opwright` command. A command's module is imported only when it runs."""

from __future__ import annotations

import argparse
import io
import math
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..generator.diagnostics import SpecError
from ..generator.errors import OpwrightError
from ..packs.builtin import SPECS

_EXIT_CODES = """exit codes:
  0  success
  1  a mistake in a spec, a failed test, stale output, a breaking change, or another error
  2  a mistake in the command line"""
_PACK_HELP = "a spec file, or a folder of them"
_MAX_RANK, _MAX_ELEMENTS = 8, 1 << 32  # of a benchmark's tensors


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr is: specs may say anything
    try:
        try:
            options = vars(command_parser().parse_args(arguments))
            module, _, function = options.pop("run").partition(":")
            return 0 if getattr(import_module(module, __name__), function)(**options) else 1
        finally:
            print(end="", flush=True)  # here, where a closed pipe is handled
    except SpecError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OpwrightError, OSError, MemoryError) as error:
        print(f"opwright: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata  # too slow to import for every command

        print(f"opwright {metadata.version('opwright')}")
        parser.exit()


def command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opwright",
        description="Turn ops written in YAML into typed Python classes and vectorised C kernels.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version and exit",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        added.set_defaults(run=run)
        return added

    def specs(added: argparse.ArgumentParser, *, optional: bool = False) -> None:
        if optional:
            note = f"{_PACK_HELP} (default: the built-in ops)"
            added.add_argument(
                "path", metavar="PATH", type=Path, nargs="?", default=SPECS, help=note
            )
        else:
            added.add_argument("path", metavar="PATH", type=Path, help=_PACK_HELP)

    def one_op(added: argparse.ArgumentParser) -> None:
        added.add_argument("name", metavar="OP", help="an op type, a class or a function")
        specs(added, optional=True)
        added.add_argument("--dtype", help="a dtype of the op's (default: float32 if it has that)")

    new = command("new", ".new:new", "create an installable project with an example op and tests")
    new.add_argument("folder", metavar="NAME", type=Path, help="the folder, and so the package")

    generate = command("generate", ".specs:generate", "render specs into a Python package and C")
    specs(generate)
    folder: dict[str, Any] = {"type": Path, "metavar": "DIR"}
    generate.add_argument("-o", "--output", required=True, help="the package's folder", **folder)
    generate.add_argument("--docs", help="also write a Markdown reference there", **folder)
    generate.add_argument("--templates", help="templates that override or add to ours", **folder)
    generate.add_argument("--check", action="store_true", help="write nothing; fail if out of date")

    specs(
        command("check", ".specs:check", "report the mistakes in specs, running none of their code")
    )

    test = command("test", ".running:test", "run the tests that follow from specs")
    specs(test)
    test.add_argument("-k", dest="keyword", metavar="TEXT", default="", help="only cases so named")

    specs(command("list", ".specs:list_ops", "list ops with their summaries"), optional=True)
    one_op(
        command("explain", ".explain:explain", "show an op's formula, gradient, loops, cost and C")
    )

    bench = command(
        "bench", ".running:bench", "time an op beside NumPy's evaluation of its formula"
    )
    one_op(bench)
    bench.add_argument(
        "--shape", type=_shape, default=(1024, 1024), help="of the tensors (default: 1024,1024)"
    )
    bench.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        dest="sizes",
        metavar="AXIS=N",
        help="the size of one named axis",
    )

    diff = command(
        "diff", ".specs:diff", "list the changes between two sets of specs; fail if any breaks"
    )
    diff.add_argument("old", metavar="OLD", type=Path, help=_PACK_HELP)
    diff.add_argument("new", metavar="NEW", type=Path, help=_PACK_HELP)

    imported = command("import", ".specs:import_ops", "turn a TensorFlow OpList into specs")
    imported.add_argument(
        "file", metavar="FILE", type=Path, help="ops.pbtxt, or the same as binary"
    )
    imported.add_argument("-o", "--output", required=True, help="the specs' folder", **folder)

    command("schema", ".specs:schema", "print the JSON Schema of spec files, for editors")
    return parser


def _size(text: str) -> tuple[str, int]:
    axis, _, size = text.partition("=")
    if not size.isdecimal() or not 0 < int(size) <= _MAX_ELEMENTS:
        raise argparse.ArgumentTypeError(f"expected an axis and its size, as n=64, found {text!r}")
    return axis, int(size)


def _shape(text: str) -> tuple[int, ...]:
    sizes = text.replace("x", ",").split(",")
    if not all(size.strip().isdecimal() and int(size) > 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"expected sizes such as 1024,64, found {text!r}")
    shape = tuple(map(int, sizes))
    if len(shape) > _MAX_RANK or math.prod(shape) > _MAX_ELEMENTS:
        raise argparse.ArgumentTypeError(f"at most {_MAX_RANK} axes and {_MAX_ELEMENTS:,} elements")
    return shape
