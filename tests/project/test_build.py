"""The compiler driver and its cache, on a few lines of C."""

import ctypes
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from opwright.generator.build.cache import Cache
from opwright.generator.build.compiler import Compiler
from opwright.generator.build.objects import Unit, compile_units, link, refuse_warnings
from opwright.generator.build.targets import build_pack
from opwright.generator.build.toolchain import BuildError

ISAS = [isa.name for isa in Compiler.find().instruction_sets]


class Project:
    """Two units, of which only `first` includes the headers."""

    def __init__(self, folder):
        self.folder = folder
        self.library = folder / "out" / "library.so"
        self.flags = ("-Wall", "-Wextra")
        folder.mkdir()
        self.write("outer.h", '#include "inner.h"')
        self.write("inner.h", "#define VALUE 1")
        self.write("first.c", '#include "outer.h"\n' + exported("first", "VALUE"))
        self.write("second.c", exported("second", "2"))

    def write(self, name, text):
        (self.folder / name).write_text(text + "\n")

    def build(self, strict=False):
        """The names of the units that had to be compiled."""
        units = [Unit(path.stem, path, self.flags) for path in sorted(self.folder.glob("*.c"))]
        cache, compiler = Cache(self.folder / "cache"), Compiler.find()
        cache.folder.mkdir(exist_ok=True)
        objects = list(compile_units(cache, compiler, units).values())
        compiled = {key.partition("-")[0] for key in cache.built}
        if strict:
            refuse_warnings(objects)
        link(cache, compiler, objects, self.library, is_extension=False)
        return compiled

    def load(self):
        # The loader remembers a library by its path, so each state needs a new one.
        copy = self.folder / f"copy{len(list(self.folder.glob('copy*')))}.so"
        return ctypes.CDLL(str(shutil.copy(self.library, copy)))

    def products(self):
        return set(os.listdir(self.folder / "cache"))


def exported(name, value):
    return f'__attribute__((visibility("default"))) int {name}(void) {{ return {value}; }}'


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "odd #1 $name")  # each of these is escaped in a make rule
    assert project.build() == {"first", "second"}
    return project


def test_nothing_is_redone_when_only_times_change(project):
    before = project.library.stat()
    for name in ("first.c", "inner.h"):
        os.utime(project.folder / name, (1, 1))
    assert project.build() == set()
    assert project.library.stat().st_ino == before.st_ino


def test_a_new_unit_is_compiled_alone(project):
    project.write("third.c", exported("third", "3"))
    assert project.build() == {"third"}
    assert project.load().third() == 3


def test_a_header_recompiles_only_the_units_that_reach_it(project):
    before = (project.folder / "inner.h").stat()
    project.write("inner.h", "#define VALUE 7")
    os.utime(project.folder / "inner.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.build() == {"first"}
    assert project.load().first() == 7


def test_a_header_may_be_deleted(project):
    project.write("outer.h", "#define VALUE 8")
    (project.folder / "inner.h").unlink()
    assert project.build() == {"first"}
    assert project.load().first() == 8


def test_flags_are_part_of_the_key(project, monkeypatch):
    project.flags += ("-DEXTRA=5",)
    assert project.build() == {"first", "second"}
    project.write("second.c", exported("second", "EXTRA + MORE"))
    monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} '-DMORE=(3 * 2)'")
    assert project.build() == {"first", "second"}
    assert project.load().second() == 11


def wrap_compiler(monkeypatch, folder, afterwards):
    """Point CC at a script that runs the real compiler, and then a shell command."""
    script = folder / "wrapped-cc"
    script.write_text(
        f'#!/bin/sh\n{" ".join(Compiler.find().command)} "$@" || exit\n{afterwards}\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))


def test_the_version_of_the_compiler_is_part_of_the_key(project, tmp_path, monkeypatch):
    wrap_compiler(monkeypatch, tmp_path, '[ "$1" != -v ] || echo "release $RELEASE"')
    for release, compiled in [("1", {"first", "second"}), ("1", set()), ("2", {"first", "second"})]:
        monkeypatch.setenv("RELEASE", release)
        assert project.build() == compiled


def test_a_header_edited_during_a_build_is_compiled_by_the_next(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    # The pause outlasts a tick of the clock that stamps files.
    edit = f'sleep 0.05; echo "#define VALUE 9" > "{project.folder}/inner.h"'
    wrap_compiler(monkeypatch, tmp_path, f'case "$*" in *first.c*) {edit};; esac')
    project.build()
    assert project.load().first() == 1
    assert project.build() == {"first"}
    assert project.load().first() == 9


def test_a_new_object_replaces_the_old_and_a_removed_unit_is_not_linked(project):
    before = project.products()
    project.write("inner.h", "#define VALUE 7")
    project.build()
    assert project.products() == before
    (project.folder / "second.c").unlink()
    assert project.build() == set()
    assert not hasattr(project.load(), "second")


def test_a_library_is_replaced_and_never_overwritten(project):
    with project.library.open("rb") as held:
        before = project.library.read_bytes()
        project.write("inner.h", "#define VALUE 7")
        project.build()
        assert held.read() == before != project.library.read_bytes()
    assert os.listdir(project.library.parent) == ["library.so"]


def test_a_deleted_library_comes_back(project):
    project.library.unlink()
    assert project.build() == set()
    assert project.load().second() == 2


def test_a_failed_build_keeps_the_library_and_shows_the_error(project):
    project.write("second.c", "#error out of ideas")
    with pytest.raises(BuildError, match=r"(?s)compiling .*second\.c failed.*out of ideas"):
        project.build()
    assert project.load().second() == 2
    project.write("second.c", exported("second", "4"))
    assert project.build() == {"second"}
    assert project.load().second() == 4


def test_strict_fails_on_the_warnings_of_an_earlier_build(project, capsys):
    assert project.build(strict=True) == set()
    project.write("second.c", "int second(int idle) { return 2; }")
    assert project.build() == {"second"}
    assert "unused parameter" in capsys.readouterr().err
    with pytest.raises(BuildError, match="unused parameter"):
        project.build(strict=True)


def test_concurrent_builds_do_the_work_once(tmp_path):
    project = Project(tmp_path / "project")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: project.build(), range(4)))
    assert sorted(name for each in results for name in each) == ["first", "second"]
    assert project.load().first() == 1


def test_without_a_compiler_one_sentence_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BuildError, match=r"^[^.\n]*needs a C compiler[^.\n]*install[^.\n]*\.$"):
        Compiler.find()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CC", "no-such-cc", "CC names 'no-such-cc', which was not found"),
        ("CC", "true", "true is neither gcc nor clang"),
        ("CFLAGS", "'-O2", "CFLAGS=.* cannot be split"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(BuildError, match=message):
        Compiler.find()


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("x86_64-linux-gnu", ["baseline", "avx2", "avx512"]),
        ("x86_64-apple-darwin23.1.0", ["baseline", "avx2", "avx512"]),
        ("aarch64-linux-gnu", ["baseline"]),
        ("arm64-apple-darwin23.1.0", ["baseline"]),
    ],
)
def test_instruction_sets_follow_the_target(target, names):
    compiler = Compiler.find()._replace(target=target)
    assert [isa.name for isa in compiler.instruction_sets] == names


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "table.c").write_text(
        '#include "ow_abi.h"\n'
        "#define JOIN(a, b) a##b\n"
        "#define TABLE(isa) JOIN(ow_table_, isa)\n"
        '__attribute__((visibility("default")))\n'
        "const ow_table TABLE(OW_ISA) = {OW_ABI_VERSION, NULL};\n"
    )
    return tmp_path


@pytest.mark.parametrize("wanted", ISAS)
def test_a_pack_is_built_for_the_named_instruction_set_alone(pack, wanted):
    library = ctypes.CDLL(str(build_pack(pack, [wanted])))
    tables = [name for name in ISAS if hasattr(library, f"ow_table_{name}")]
    assert tables == [wanted]
    assert sorted(os.listdir(pack)) == ["_kernels.so", "kernels"]


@pytest.mark.parametrize("isas", [[], ["baseline", "mmx"]])
def test_a_pack_needs_known_instruction_sets(pack, isas):
    with pytest.raises(BuildError, match=r"isas must name one or more of \['baseline'"):
        build_pack(pack, isas)


def test_a_pack_needs_kernels(tmp_path):
    with pytest.raises(BuildError, match="kernels has no C files"):
        build_pack(tmp_path, ["baseline"])
