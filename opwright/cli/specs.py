"""The commands that read or write specs, and run none of their code."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ..generator import pipeline
from ..generator.output import OutputFolder
from ..generator.spec.files import read_specs
from ..packs.builtin import builtin_ops, pack_folder


def generate(
    path: Path, output: Path, docs: Path | None, templates: Path | None, check: bool
) -> bool:
    settings = pipeline.Settings(docs, templates, os.cpu_count() or 1, builtin_ops)
    changes = (pipeline.outdated if check else pipeline.refresh)(read_specs(path), output, settings)
    if not changes.written and not changes.removed:
        print(f"{output} is up to date")
    elif check:
        for files, state in (
            (changes.written, "out of date"),
            (changes.removed, "no longer generated"),
        ):
            for file in files:
                print(f"{os.path.normpath(output / file)}: {state}", file=sys.stderr)
        return False
    else:
        print(f"{output}: wrote {len(changes.written)} files, removed {len(changes.removed)}")
    return True


def check(path: Path) -> bool:
    from ..generator.analysis import analyse
    from ..generator.c_errors import check_c_bodies
    from ..generator.emit.pages import pack_pages
    from ..generator.unused import unused

    specs = read_specs(path)
    families = analyse(specs, builtin_ops)
    warnings = unused(families)
    for warning in warnings:
        print(warning, file=sys.stderr)
    if not check_c_bodies(specs, pack_pages(families), pack_folder(path)):
        print("opwright: warning: with no C compiler, 'c' bodies went unchecked", file=sys.stderr)
    count = sum(len(family.ops) for family in families)
    warned = f", but {len(warnings)} warning{'s' * (len(warnings) != 1)}" if warnings else ""
    print(f"{path}: no mistakes in {count} op{'s' * (count != 1)}{warned}")
    return True


def list_ops(path: Path) -> bool:
    from ..generator.spec.load import load_checked_ops

    ops = sorted(load_checked_ops(read_specs(path)), key=lambda op: (op.group or "", op.class_name))
    rows = [(op.name, op.function_path, op.summary) for op in ops]
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    for op_type, function, summary in rows:
        print(f"{op_type:{widths[0]}}  {function:{widths[1]}}  {summary}")
    return True


def diff(old: Path, new: Path) -> bool:
    from ..generator.analysis import analyse
    from ..generator.compatibility import compare
    from ..packs.changes import module_changes

    before, after = (analyse(read_specs(path), builtin_ops) for path in (old, new))
    changes = compare(before, after)
    changes += module_changes(before, pack_folder(old), after, pack_folder(new))
    for change in changes:
        print(f"{'breaking' if change.breaks else 'compatible'}: {change.op_type}: {change.text}")
    breaking = sum(change.breaks for change in changes)
    print(f"{breaking or 'no'} breaking change{'s' * (breaking != 1)}")
    return not breaking


def import_ops(file: Path, output: Path) -> bool:
    from ..tensorflow.op_list import import_op_list

    files, left_out = import_op_list(file)
    OutputFolder(output).update(files)
    for op_type, reason in left_out.items():
        print(f"left out {op_type}: {reason}", file=sys.stderr)
    print(f"{output}: imported {len(files):,} ops, left out {len(left_out):,}")
    return bool(files)


def schema() -> bool:
    from ..generator.spec.schema import schema_text

    print(schema_text(), end="")
    return True
