"""`ow.load` and its cache."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pack_helpers import saved, scale

import opwright as ow

ONE = np.float32([1])
USE = "import sys, numpy as np, opwright as ow; print(float(ow.load(sys.argv[1]).scale(np.float32(3))))"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / f"packs-{os.getuid()}"


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """A compiler that logs each link, and that waits there while the file `hold` exists."""
    script = tmp_path / "cc.sh"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*|*-dynamiclib*) echo link >> {tmp_path}/links\n'
        f'while [ -e {tmp_path}/hold ]; do sleep 0.05; done;; esac\nexec cc "$@"\n'
    )
    script.chmod(0o700)
    (tmp_path / "links").touch()
    monkeypatch.setenv("CC", str(script))
    return lambda: len((tmp_path / "links").read_text().split())


def start(spec, code=USE):
    command = [sys.executable, "-c", code, spec]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)


def in_new_process(spec):
    return start(spec).communicate(timeout=120)[0]


def entries(cache):
    return sorted(cache.glob("[!.]*"))


def test_an_edit_gives_a_new_op_and_leaves_old_graphs_working(tmp_path):
    spec = saved(tmp_path, scale(2))
    old = ow.load(spec)
    assert ow.load(str(spec)) is old
    graph = ow.Graph()
    x = ow.Ops.create(graph).placeholder(np.float32)
    doubled = old.scale(x)
    new = ow.load(saved(tmp_path, scale(5)))
    both = new.scale(doubled) + 1
    with ow.Session(graph) as session:
        assert session.run([doubled, both, ow.gradients(both, x)], feeds={x: ONE}) == [2, 11, 10]


def test_code_that_nobody_reads_is_not_formatted(tmp_path):
    code = f"{USE}; print('black' in sys.modules)"
    assert start(saved(tmp_path, scale(11)), code).communicate(timeout=120)[0] == "33.0\nFalse\n"


def test_two_packs_may_use_a_name_and_that_of_a_built_in(tmp_path):
    a, b = (ow.load(saved(tmp_path / str(k), scale(k, "Exp")).parent) for k in (3, 4))
    assert [float(a.exp(ONE)), float(b.Ops.create().exp(ONE))] == [3, 4]
    assert float(ow.Ops.create().math.exp(np.float32(0))) == 1
    with pytest.raises(ow.InvalidArgumentError, match=r"Exp of 3.*of 4"):
        a.Exp(b.exp(ONE).op)


def test_eight_processes_build_once(tmp_path, cache, compiler):
    spec = saved(tmp_path, scale())
    processes = [start(spec) for _ in range(8)]
    assert [process.communicate(timeout=120)[0] for process in processes] == ["6.0\n"] * 8
    assert compiler() == 1
    assert len(entries(cache)) == 1


def test_a_kill_halfway_leaves_nothing_in_the_way(tmp_path, cache, compiler):
    spec = saved(tmp_path, scale())
    (tmp_path / "hold").touch()
    victim = start(spec)
    deadline = time.monotonic() + 120
    while not compiler() and victim.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    assert ["partial" in entry.name for entry in entries(cache)] == [True]
    (tmp_path / "hold").unlink()
    assert in_new_process(spec) == "6.0\n"
    assert ["partial" in entry.name for entry in entries(cache)] == [False]


def test_a_damaged_entry_is_built_again(tmp_path, cache, compiler):
    spec = saved(tmp_path, scale())
    assert in_new_process(spec) == in_new_process(spec) == "6.0\n"
    assert compiler() == 1
    (entry,) = entries(cache)
    for builds, pattern in enumerate(["_kernels.so", "**/_scale.*.pyc", "CHECKSUMS"], 2):
        (file,) = entry.glob(pattern)
        file.write_bytes(file.read_bytes()[:150])
        assert in_new_process(spec) == "6.0\n"
        assert compiler() == builds


def test_the_key_holds_the_compiler_and_the_instruction_set(tmp_path, cache, monkeypatch, set_isa):
    spec = saved(tmp_path, scale(7))
    isas = ow.runtime.core.calls.available_isas()
    for isa in isas:
        set_isa(isa)
        assert float(ow.load(spec).scale(ONE)) == 7
    monkeypatch.setenv("CFLAGS", "-O1")
    ow.load(spec)
    assert len(entries(cache)) == len(isas) + 1


def test_a_pack_outlives_its_cache_and_old_entries_go(tmp_path, cache):
    first = ow.load(saved(tmp_path, scale(8)))
    (old,) = entries(cache)
    for each in cache.iterdir():
        os.utime(each, (0, 0))
    ow.load(saved(tmp_path, scale(9)))
    assert old not in entries(cache)
    shutil.rmtree(cache)
    assert float(first.Ops.create().scale(ONE)) == 8


def total(factor, name="Total"):
    """A nest, since it reduces the first of two axes."""
    keys = {"attrs": "{T: [float32, float64]}", "inputs": '{x: "T[m, n]"}'}
    return scale(name=name, outputs='{y: "T[n]"}', kernel=f"y = sum({factor} * x * x, m)", **keys)


def test_a_nest_is_compiled_once_for_each_dtype_and_gradient_that_is_used(tmp_path, compiler):
    pack = ow.load(saved(tmp_path, total(2)))
    assert compiler() == 1
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda rows: float(pack.total(np.ones((rows, 1), "float32"))), range(1, 5))
    assert (list(sums), compiler()) == ([2, 4, 6, 8], 2)
    assert (float(pack.total(np.float64([[3]]))), compiler()) == (18, 3)
    graph = ow.Graph()
    x = ow.Ops.create(graph).placeholder(np.float32, [1, 1])
    with ow.Session(graph) as session:
        assert session.run(ow.gradients(pack.total(x), x), {x: [[3]]}) == 12
    assert compiler() == 4


def test_processes_share_a_nest_and_an_edit_of_another_op_keeps_it(tmp_path, cache, compiler):
    code = USE.replace("scale(np.float32(3))", "total(np.float32([[3]]))")
    spec = saved(tmp_path / "specs", total(3))
    processes = [start(spec, code) for _ in range(3)]
    assert [process.communicate(timeout=120)[0] for process in processes] == ["27.0\n"] * 3
    assert compiler() == 2
    saved(spec.parent, total(1, "Other"), "other.yaml")
    assert float(ow.load(spec.parent).total(np.float32([[3]]))) == 27
    assert compiler() == 3


def test_a_nest_needs_nothing_that_it_was_loaded_from(tmp_path, cache, monkeypatch):
    pack = ow.load(saved(tmp_path, total(4)))
    saved(tmp_path, total(5))
    shutil.rmtree(cache)
    cache.touch()
    monkeypatch.setenv("CC", "false")
    monkeypatch.setenv("OPWRIGHT_CFLAGS", "--no-such-flag")
    assert float(pack.total(np.float32([[3]]))) == 36


def test_a_nest_is_not_compiled_with_the_headers_of_another_version(tmp_path, monkeypatch):
    pack = ow.load(saved(tmp_path, total(6)))
    with monkeypatch.context() as patch:
        patch.setattr("opwright.generator.build.deferred.generator_digest", lambda: "upgraded")
        with pytest.raises(
            ow.OpwrightError, match=r"of ops .*changed since it was loaded.*restart"
        ):
            pack.total(np.float32([[1]]))
    assert float(pack.total(np.float32([[1]]))) == 6


def test_a_cache_that_others_can_write_to_is_refused(tmp_path, cache):
    ow.load(saved(tmp_path, scale(10)))
    assert cache.stat().st_mode & 0o777 == 0o700
    cache.chmod(0o777)
    with pytest.raises(ow.FailedPreconditionError, match="nobody else can write"):
        ow.load(saved(tmp_path, scale(11)))


def test_no_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(
        ow.OpwrightError, match=r"^[^\n.]*needs a C compiler[^\n.]*install[^\n.]*\.$"
    ):
        ow.load(saved(tmp_path, scale()))


@pytest.mark.parametrize(
    ("line", "marked"),
    [("y[0] = missing;", "missing"), ("y[0] = sqirt(x[0]);", "sqirt"), ("ALLOCATE(z, 1);", "z")],
)
def test_an_error_in_c_points_at_its_line(tmp_path, cache, line, marked):
    spec = saved(tmp_path, scale(kernel=None, c=f"|\n  /* first */\n  {line}"))
    with pytest.raises(ow.SpecError) as caught:
        ow.load(spec)
    spans = [found.span for found in caught.value.diagnostics]
    assert {(span.source.path, span.line) for span in spans} == {(str(spec), 8)}
    assert marked in [span.source.text[span.start : span.end] for span in spans]
    assert entries(cache) == []


def test_each_pack_finds_the_modules_beside_it(tmp_path):
    def load(folder, term):
        saved(folder, f"def shift(x):\n    return x + {term}\n", "neighbour.py")
        return ow.load(saved(folder, scale(kernel=None, python="neighbour:shift")))

    first, second = load(tmp_path / "a", 1), load(tmp_path / "b", 2)
    assert [float(first.scale(ONE)), float(second.scale(ONE))] == [2, 3]
    assert [float(load(tmp_path / "a", 30).scale(ONE)), float(first.scale(ONE))] == [31, 2]
    assert "neighbour" not in sys.modules


def test_a_pack_of_another_abi_is_refused_on_import(tmp_path, monkeypatch):
    from opwright.cli import main

    main(["generate", str(saved(tmp_path, scale())), "-o", str(tmp_path / "aged_pack")])
    record = tmp_path / "aged_pack/_pack.py"
    record.write_text(re.sub(r"abi_version=\d+", "abi_version=1", record.read_text()))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(
        ow.FailedPreconditionError,
        match=r"aged_pack was generated for ABI version 1.*build it again",
    ):
        __import__("aged_pack")


def test_an_option_never_wraps_to_fit_an_integer(tmp_path):
    keys = {"attrs": "{T: [int8, uint64]}", "options": "{k: {type: int, default: 0}}"}
    limit = ow.load(saved(tmp_path, scale(kernel="y = min(x, k)", **keys))).scale
    assert limit(np.int8([5, 120]), k=100).numpy().tolist() == [5, 100]
    for x, k in ((np.int8([5]), 200), (np.uint64([5]), -1)):
        with pytest.raises(ow.InvalidArgumentError, match=f"does not fit {x.dtype}"):
            limit(x, k=k)
