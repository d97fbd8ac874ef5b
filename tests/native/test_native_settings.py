"""Thread counts and instruction sets: their defaults, overrides and errors."""

import os

import numpy as np
import pytest
from native_helpers import run_script

import opwright as ow
from opwright.runtime.core import calls
from opwright.runtime.core.calls.cpus import usable_cpus

REPORT = """
    try:
        print(calls.get_isa(), calls.get_num_threads())
    except ow.OpwrightError as error:
        print(error)
"""


def test_defaults_and_overrides():
    assert run_script(REPORT) == f"{calls.available_isas()[-1]} {usable_cpus()}"
    assert run_script(REPORT, OPWRIGHT_ISA="baseline", OPWRIGHT_NUM_THREADS="5") == "baseline 5"


@pytest.mark.parametrize(
    ("name", "value"),
    [("OPWRIGHT_ISA", "mmx"), ("OPWRIGHT_NUM_THREADS", "0"), ("OPWRIGHT_NUM_THREADS", "two")],
)
def test_a_bad_variable_is_named(name, value):
    assert run_script(REPORT, **{name: value}).replace("'", "").startswith(f"{name} is {value}, ")


@pytest.mark.parametrize("count", [0, -1, 257, 2.0, True, "2", None])
def test_a_bad_thread_count_changes_nothing(set_num_threads, count):
    set_num_threads(3)
    with pytest.raises(ow.OpwrightError, match="from 1 to 256"):
        ow.set_num_threads(count)
    assert calls.get_num_threads() == 3


def test_an_unknown_instruction_set_lists_the_known_ones():
    with pytest.raises(ow.OpwrightError, match=r"'mmx'.*baseline"):
        calls.set_isa("mmx")


def test_missing_extensions_say_how_to_build_them():
    script = """
        import sys

        sys.modules["opwright.runtime.native._native"] = None
        try:
            ops.assign(np.zeros(1), np.ones(1))
        except ow.OpwrightError as error:
            print(error)
    """
    assert run_script(script).endswith("run `make generate`")


V1 = {"cpu/a/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, 16),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n"}, 16),
        ("0::/a/b\n", {"a/b/cpu.max": "350000 100000\n"}, 3),
        ("0::/a/b\n", {"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "200000 100000\n"}, 2),
        ("0::/hidden\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 16),
        ("3:cpu,cpuacct:/a\n", V1 | {"cpu/a/cpu.cfs_quota_us": "400000\n"}, 4),
        ("3:cpu,cpuacct:/a\n", V1 | {"cpu/a/cpu.cfs_quota_us": "-1\n"}, 16),
        ("3:cpuset:/a\n", V1 | {"cpu/a/cpu.cfs_quota_us": "400000\n"}, 16),
    ],
)
def test_affinity_and_quotas(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(str(tmp_path)) == expected


def test_the_instruction_sets_are_those_that_numpy_finds():
    has = np._core._multiarray_umath.__cpu_features__
    avx2 = ["AVX2", "FMA3", "F16C"]
    needs = {
        "baseline": [],
        "avx2": avx2,
        "avx512": [*avx2, "AVX512F", "AVX512VL", "AVX512BW", "AVX512DQ"],
    }
    assert calls.available_isas() == tuple(isa for isa in needs if all(map(has.get, needs[isa])))
