import sys
from pathlib import Path

from doc_blocks import run_blocks


def test_the_guide(tmp_path):
    text = (Path(__file__).parents[2] / "docs/training.md").read_text()
    assert run_blocks(text, tmp_path, Path(sys.executable).parent, kinds=("python",)) == 3
