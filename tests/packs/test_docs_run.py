"""The tutorial's last part installs a wheel, so tests/project/test_install.py runs it whole."""

import sys
from pathlib import Path

from doc_blocks import run_blocks

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def test_the_readme(tmp_path):
    # Its shell blocks are the install and test commands themselves.
    assert run_blocks((ROOT / "README.md").read_text(), tmp_path, BIN, kinds=("python",)) >= 1


def test_the_tutorial_up_to_the_wheel(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text().partition("## A wheel")[0]
    assert run_blocks(text, tmp_path, BIN) == 3
