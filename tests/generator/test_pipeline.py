"""What `generate` writes, skips, removes and refuses."""

import os
import shutil
import subprocess
import sys

import black
import pytest
from spec_helpers import ROOT, UPDATE, spec

from opwright.cli import main
from opwright.generator import pipeline
from opwright.generator.diagnostics import SpecError
from opwright.generator.emit import render
from opwright.generator.errors import OpwrightError
from opwright.generator.spec.files import read_specs


def generate(specs, folder):
    return pipeline.refresh(read_specs(specs), folder)


def outdated(specs, folder):
    return pipeline.outdated(read_specs(specs), folder)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in files
        if "__pycache__" not in path.parts
    }


@pytest.fixture
def specs(tmp_path):
    folder = tmp_path / "specs"
    folder.mkdir()
    (folder / "a.yaml").write_text(spec(kernel="y = 2 * x"))
    (folder / "b.yml").write_text(spec(UPDATE, op="Step", group="train", variants="[sparse]"))
    return folder


@pytest.fixture
def out(specs, tmp_path):
    generate(specs, tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def rendered_paths(monkeypatch):
    paths, real = [], render.render
    monkeypatch.setattr(
        render, "render", lambda page, *_, **__: paths.append(page.path) or real(page)
    )
    return paths


def test_an_emptied_folder_is_regenerated_byte_for_byte(tmp_path):
    """In a copy elsewhere, with nothing compiled and under another hash seed."""
    for name in ("generator", "templates", "opdefs", "opwright"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    shutil.copytree(ROOT / "runtime", tmp_path / "runtime", ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "generated").mkdir()
    subprocess.run(
        [sys.executable, "-m", "opwright", "generate", "opdefs", "-o", "generated"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONHASHSEED": "4242"},
        check=True,
    )
    assert contents(tmp_path / "generated") == contents(ROOT / "generated")


def test_the_order_of_records_does_not_matter(tmp_path):
    records = [spec(op=name, kernel="y = x + 1", group="g") for name in ("Aa", "Bb", "Cc")]
    for name, order in (("one", records), ("other", records[::-1])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "ops.yaml").write_text("---\n".join(order))
        generate(tmp_path / name, tmp_path / f"{name}_out")
    assert contents(tmp_path / "one_out") == contents(tmp_path / "other_out")


def test_unchanged_specs_are_not_rendered_nor_unchanged_code_formatted(
    specs, out, rendered_paths, monkeypatch
):
    assert generate(specs, out).written == ()
    assert rendered_paths == []
    untouched = (out / "train/_step.py").stat().st_mtime_ns
    codes, real = [], black.format_str
    monkeypatch.setattr(
        black, "format_str", lambda code, **k: codes.append(code) or real(code, **k)
    )
    (specs / "a.yaml").write_text(spec(kernel="y = 31 * x"))
    assert generate(specs, out).written == ("_ungrouped/_foo.py", "kernels/foo.c")
    assert ["class Foo" in code for code in codes] == [True]
    assert (out / "train/_step.py").stat().st_mtime_ns == untouched


def test_generating_needs_no_cache(specs, out, tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(specs / "a.yaml"))
    generate(specs, tmp_path / "again")
    assert contents(tmp_path / "again") == contents(out)


def test_checking_skips_nothing_and_writes_nothing(specs, out, rendered_paths):
    edited = out / "kernels/foo.c"
    edited.write_text("/* edited */")
    assert outdated(specs, out).written == ("kernels/foo.c",)
    assert {*rendered_paths, "MANIFEST"} == contents(out).keys()
    assert main(["generate", str(specs), "-o", str(out), "--check"]) == 1
    assert edited.read_text() == "/* edited */"


@pytest.mark.parametrize("damaged", ["kernels/foo.c", "MANIFEST"])
def test_damage_is_repaired(specs, out, damaged):
    before = contents(out)
    (out / damaged).write_text("" if damaged == "MANIFEST" else "[1]")
    generate(specs, out)
    assert contents(out) == before
    assert main(["generate", str(specs), "-o", str(out), "--check"]) == 0


def test_stale_files_go_and_others_stay(specs, out):
    (out / "notes.txt").write_text("mine")
    shutil.copy(out / "train/_step.py", out / "my_copy.py")
    (specs / "b.yml").unlink()
    assert "train/_step.py" in outdated(specs, out).removed
    generate(specs, out)
    assert not (out / "train").exists()
    assert not (out / "kernels/step.c").exists()
    assert {"notes.txt", "my_copy.py"} <= contents(out).keys()


def test_a_manifest_cannot_remove_files_outside(specs, out, tmp_path):
    (tmp_path / "precious").write_text("mine")
    with (out / "MANIFEST").open("a") as manifest:
        manifest.write(f"../precious\n{tmp_path / 'precious'}\n")
    generate(specs, out)
    assert (tmp_path / "precious").exists()


def test_a_file_of_the_users_is_not_replaced(specs, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/__init__.py").write_text("mine = 1")
    with pytest.raises(OpwrightError, match="did not write this file"):
        generate(specs, tmp_path / "out")
    assert contents(tmp_path / "out") == {"__init__.py": b"mine = 1"}


def test_a_mistake_changes_nothing(specs, out, capsys):
    before = contents(out)
    (specs / "a.yaml").write_text(spec(kernel="y = 3 * x"))
    (specs / "b.yml").write_text(spec(UPDATE, op="Step", kernel="w = nope"))
    assert main(["generate", str(specs), "-o", str(out)]) == 1
    assert f"{specs / 'b.yml'}:5:13: error: unknown name 'nope'" in capsys.readouterr().err
    assert contents(out) == before


def test_a_full_disk_changes_nothing(specs, out, monkeypatch):
    before, real, written = contents(out), type(out).write_bytes, []

    def write_one(path, data):
        if written:
            raise OSError("No space left on device")
        written.append(real(path, data))

    monkeypatch.setattr(type(out), "write_bytes", write_one)
    (specs / "a.yaml").write_text(spec(kernel="y = 3 * x"))
    with pytest.raises(OSError, match="No space"):
        generate(specs, out)
    assert contents(out) == before


def test_a_byte_order_mark_and_crlf_change_nothing(specs, out):
    for file in specs.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert outdated(specs, out).written == ()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"op: Foo\nsummary: caf\xe9\n", "a.yaml:2:13: error: the file is not UTF-8"),
        (b"#" * (2**20 + 1), "a.yaml:1:1: error: the file is larger than 1 MiB"),
    ],
    ids=["latin-1", "large"],
)
def test_unreadable_files(specs, tmp_path, data, message):
    (specs / "a.yaml").write_bytes(data)
    with pytest.raises(SpecError, match=message):
        generate(specs, tmp_path / "out")


def test_missing_specs(tmp_path):
    with pytest.raises(OpwrightError, match="no such file or folder"):
        generate(tmp_path / "absent", tmp_path / "out")
    with pytest.raises(OpwrightError, match=r"holds no \.yaml or \.yml file"):
        generate(tmp_path, tmp_path / "out")
