"""`opwright import`."""

from __future__ import annotations

import sys
from pathlib import Path

from ..generator.output import OutputFolder
from ..tensorflow.op_list import import_op_list


def import_ops(file: Path, output: Path) -> bool:
    files, left_out = import_op_list(file)
    OutputFolder(output).update(files)
    for op_type, reason in left_out.items():
        print(f"left out {op_type}: {reason}", file=sys.stderr)
    print(f"{output}: imported {len(files):,} ops, left out {len(left_out):,}")
    return bool(files)
