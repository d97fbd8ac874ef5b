"""Building on machines unlike a developer's."""

import errno
import fcntl
import os
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest
from pack_helpers import saved, scale

import opwright as ow
from opwright.generator.build.cache import entry
from opwright.generator.build.compiler import Compiler

KEY = "0" * 32


def fill(folder):
    (folder / "file").write_text("whole")


@pytest.fixture
def bare_file_system(tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path / "my cäche"))
    for name in ("chmod", "fchmod", "link", "symlink", "utime"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(fcntl, "flock", refuse)


@pytest.mark.usefixtures("bare_file_system")
def test_a_file_system_with_only_the_basic_calls(tmp_path):
    assert float(ow.load(saved(tmp_path, scale(21), "a späce.yaml")).scale(np.float32(1))) == 21


@pytest.mark.usefixtures("bare_file_system")
def test_builders_without_locks_leave_each_other_alone():
    both_began, found = threading.Barrier(2, timeout=60), []

    def build(folder):
        both_began.wait()
        fill(folder)

    other = threading.Thread(target=lambda: found.append(entry(KEY, build)))
    other.start()
    found.append(entry(KEY, build))
    other.join()
    assert [(folder / "file").read_text() for folder in found] == ["whole"] * 2


def test_a_build_may_use_other_entries():
    def build(folder):
        (folder / "file").write_text((entry("0 inner", fill) / "file").read_text())

    assert (entry("0 outer", build) / "file").read_text() == "whole"


def test_the_temporary_folder_serves_where_home_cannot(tmp_path, monkeypatch):
    monkeypatch.delenv("OPWRIGHT_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(saved(tmp_path, "", "not a folder")))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache = entry(KEY, fill).parent
    assert (cache.parent, cache.stat().st_mode & 0o077) == (tmp_path, 0)
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", "~/chosen")
    with pytest.raises(ow.FailedPreconditionError, match=r"chosen.* cannot be used \(Not a dir"):
        entry(KEY, fill)


FORK_IN_A_BUILD = """
import fcntl, os, sys, threading
from opwright.generator.build.cache import entry

def build(folder):
    began.set()
    go_on.wait()
    (folder / "file").touch()
    if sys.argv[1] == "die":
        os._exit(0)

began, go_on = threading.Event(), threading.Event()
builder = threading.Thread(target=lambda: print((entry("0", build) / "file").exists()))
builder.start()
began.wait()
if os.fork() == 0:
    if sys.argv[1] == "die":
        print(entry("0", lambda folder: (folder / "file").touch()).is_dir())
    sys.exit()
if sys.argv[1] != "die":
    os.wait()
go_on.set()
"""


@pytest.mark.parametrize("parent", ["die", "go on"])
def test_a_fork_during_a_build_neither_holds_the_lock_nor_spoils_the_build(tmp_path, parent):
    command = [sys.executable, "-u", "-c", FORK_IN_A_BUILD, parent]
    environment = os.environ | {"OPWRIGHT_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.stdout == "True\n", result.stderr


def test_the_environments_flags_choose_no_code(monkeypatch):
    harmful = "-O2 -Ofast -ffast-math -ffp-contract=fast -fno-tree-vectorize -march=native"
    harmful += " -mavx512f -mfpmath=387 -std=c99 -ansi -ftrapv"
    kept = "-g -DA=1 -isystem /x -fstack-protector-strong -fsanitize=address -Xclang -fanything"
    kept += " -std=gnu11 -fno-strict-aliasing -fopt-info-vec -mmacosx-version-min=11.0"
    monkeypatch.delenv("OPWRIGHT_CFLAGS", raising=False)
    monkeypatch.setenv("CFLAGS", kept)
    monkeypatch.setenv("LDFLAGS", "-Wl,-O2 -framework Accelerate")
    plain = Compiler.find()
    assert " ".join(plain.link_flags) == f"{kept} -Wl,-O2 -framework Accelerate"
    monkeypatch.setenv("CC", f"{' '.join(plain.command)} -march=native")
    for name in ("CFLAGS", "LDFLAGS"):
        monkeypatch.setenv(name, f"{harmful} {os.environ[name]}")
    assert Compiler.find()._replace(variables=plain.variables) == plain
    monkeypatch.setenv("OPWRIGHT_CFLAGS", "-O1")
    assert Compiler.find().compile_flags[-1] == "-O1"


def test_commands_in_the_c_locale_and_into_a_closed_pipe(tmp_path):
    spec = saved(tmp_path / "päck", scale(summary="Times \N{GREEK SMALL LETTER ALPHA}."), "é.yaml")
    code = """if 1:
        import sys
        from opwright.cli import main
        spec, out = sys.argv[1:]
        for words in ("list {}", "explain Scale {}", "check {}", "generate {} -o {}/a --docs {}/b"):
            words = [word.format(out if "/" in word else spec) for word in words.split()]
            assert main(words) == 0
    """
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", code, spec, spec.parent]
    result = subprocess.run(command, env=os.environ | ascii_only, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert rb"Times \u03b1." in result.stdout

    reader, writer = os.pipe()
    os.close(reader)
    command, buffered = [sys.executable, "-m", "opwright", "--help"], {"PYTHONUNBUFFERED": ""}
    result = subprocess.run(
        command, env=os.environ | buffered, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
