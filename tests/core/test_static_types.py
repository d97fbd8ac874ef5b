import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_mypy_accepts_ordinary_calls_and_rejects_wrong_ones():
    source = Path(__file__).with_name("typed_calls.py.txt").read_text(encoding="utf-8")
    # Silent imports: the package itself is checked by `make lint`.
    options = ["--follow-imports=silent", "--cache-dir=.mypy_cache/calls"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "-c", source],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    faulted = {int(line) for line in re.findall(r"^<string>:(\d+): error", result.stdout, re.M)}
    lines = enumerate(source.splitlines(), start=1)
    rejected = {number for number, line in lines if line.endswith("# rejected")}
    assert faulted == rejected, result.stdout + result.stderr
