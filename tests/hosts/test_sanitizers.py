"""`make sanitize` can fail. Each of these is skipped unless its sanitizer is in CFLAGS."""

import os
import re
from pathlib import Path

import pytest
from native.native_helpers import run_script

SPEC = str(Path(__file__).with_name("faulty_ops.yaml"))
OVERRUN = "AddressSanitizer: heap-buffer-overflow"
X = "np.ones(70_001, 'int8')"  # a size that the spare buffers and the arena would round up


@pytest.mark.parametrize(
    ("sanitizer", "call", "report"),
    [
        ("address", f"pack.overrun({X})", OVERRUN),
        ("address", f"ow.function(lambda x: ops.sum(pack.overrun(x), 0))({X})", OVERRUN),
        ("undefined", "pack.shift(40)", "shift exponent 40"),
        ("thread", "for _ in range(500): pack.race(np.ones(1 << 18, 'float32'))", "data race"),
    ],
    ids=["output", "intermediate", "shift", "race"],
)
def test_a_deliberate_fault_ends_the_process(sanitizer, call, report):
    if not re.search(rf"-fsanitize=\S*{sanitizer}", os.environ.get("CFLAGS", "")):
        pytest.skip("runs in `make sanitize`")
    settings = {"OPWRIGHT_NUM_THREADS": "2", "OPWRIGHT_CACHE_DIR": os.environ["OPWRIGHT_CACHE_DIR"]}
    with pytest.raises(AssertionError, match=report):
        run_script(f"pack = ow.load({SPEC!r})\n{call}", **settings)
