"""The tutorial's last part installs a wheel, so tests/project/test_install.py runs it whole."""

import sys
from pathlib import Path

import pytest
from doc_blocks import run_blocks

from opwright.cli import main

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def test_the_readme(tmp_path):
    # Its shell blocks are the install and test commands themselves.
    assert run_blocks((ROOT / "README.md").read_text(), tmp_path, BIN, kinds=("python",)) >= 1


def test_the_tutorial_up_to_the_wheel(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text().partition("## A wheel")[0]
    assert run_blocks(text, tmp_path, BIN) == 3


@pytest.mark.parametrize("page", ["gradients.md", "optimizers.md"])
def test_a_page_runs(page, tmp_path):
    run_blocks((ROOT / "docs" / page).read_text(), tmp_path, BIN)


def test_the_specs_on_the_format_page_pass_their_tests(tmp_path):
    run_blocks((ROOT / "docs/spec.md").read_text(), tmp_path, BIN)
    assert len(list(tmp_path.glob("*.yaml"))) == 4
    assert main(["test", str(tmp_path)]) == 0
