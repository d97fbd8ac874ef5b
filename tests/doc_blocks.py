"""Runs the code blocks of a Markdown page in order, as a reader would."""

import os
import re
import subprocess

_BLOCK = re.compile(r"(?P<before>.*?)^```(?P<kind>\w*)\n(?P<code>.*?)^```\n", re.S | re.M)


def run_blocks(markdown, folder, bin_folder, *, kinds=("yaml", "python", "sh")):
    """A YAML block is saved under the name that precedes it, and a `text` block is the output of
    the block before it. Returns how many outputs were compared."""
    env = {
        **os.environ,
        "PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}",
        "OPWRIGHT_CACHE_DIR": str(folder / ".cache"),
    }
    compared, printed = 0, None
    for block in _BLOCK.finditer(markdown):
        kind, code = block["kind"], block["code"]
        if kind == "text":
            assert printed == code
            compared += 1
        elif kind == "yaml":
            (folder / re.findall(r"`(\w+\.yaml)`", block["before"])[-1]).write_text(code)
        elif kind in kinds:
            command = [bin_folder / "python", "-c"] if kind == "python" else ["sh", "-ec"]
            result = subprocess.run(
                [*command, code], cwd=folder, env=env, capture_output=True, text=True
            )
            assert result.returncode == 0, code + result.stdout + result.stderr
            printed = result.stdout
    return compared
