"""After an edit of anything that a pack depends on, a load gives the new code and only that."""

import copy
import importlib
import os
import pickle
import py_compile
import subprocess
import sys
import types
import zipfile

import numpy as np
import pytest
from pack_helpers import saved, scale

import opwright as ow
from opwright.cli import main
from opwright.generator.build.compiler import Compiler

ONE = np.float32([1])


def c_spec(folder, helpers, factor):
    body = f"{{helpers: '{helpers}', main: 'y[0] = {factor} * x[0];'}}"
    return saved(folder, scale(kernel=None, c=body))


def edit(file, old, new):
    """As an edit within one second looks to whatever goes by a file's size and time."""
    before = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def python(code, *arguments, cwd, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.fixture
def importable(tmp_path, monkeypatch):
    """`tmp_path` is on `sys.path`, as a script's folder is."""
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("body", "terms", "lib"):
            del sys.modules[name]


def test_headers_beside_the_spec_and_on_a_search_path(tmp_path, monkeypatch):
    folder, system = tmp_path / "my päck", tmp_path / "sys tem"
    monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} -isystem '{system}'")
    saved(folder, '#include "inner.h"\n', "outer.h")
    inner = saved(system, "#define FACTOR (2 * j0(0) * M_PI / M_PI)\n", "inner.h")
    spec = c_spec(folder, '#include "outer.h"', "FACTOR")
    first = ow.load(spec)
    assert ow.load(spec) is first
    edit(inner, "2", "3")
    second = ow.load(spec)
    saved(folder, "#define FACTOR 4\n", "inner.h")  # which hides the other
    assert [float(pack.scale(ONE)) for pack in (first, second, ow.load(spec))] == [2, 3, 4]
    assert first.Scale.DEFINITION.pack.digest != second.Scale.DEFINITION.pack.digest
    assert main(["check", str(spec)]) == 0


def test_a_body_may_take_names_from_posix_beside_one_that_calls_it(tmp_path, capfd):
    helpers = "static const double y0 = 3, M_PI = 3; static double gamma(double a) { return a; }"
    c_spec(tmp_path, helpers, "gamma(y0 * M_PI)")
    options = "{gamma: {type: float, default: 2}, signgam: {type: int, default: 1}}"
    main_part = "y[0] = gamma * signgam * j0(0) * index[0];"
    other = scale(name="Other", kernel=None, inputs="{index: T}", options=options, c=main_part)
    saved(tmp_path, other, "other.yaml")
    pack = ow.load(tmp_path)
    assert [float(pack.scale(ONE)), float(pack.other(ONE))] == [9, 2]
    assert main(["check", str(tmp_path)]) == 0
    assert not capfd.readouterr().err


def test_a_static_library_is_linked_again_and_a_shared_one_is_refused(tmp_path, monkeypatch):
    def compiled(factor, *flags, name):
        source = saved(tmp_path, f"int factor(void) {{ return {factor}; }}", "factor.c")
        command = [*Compiler.find().command, "-fPIC", *flags, source, "-o", tmp_path / name]
        subprocess.run(command, check=True)

    spec = c_spec(tmp_path, "int factor(void);", "factor()")
    monkeypatch.setenv("LDFLAGS", f"-L {tmp_path} -Wl,-rpath,{tmp_path} -lfactor")
    for factor in (2, 3):
        compiled(factor, "-c", name="factor.o")
        subprocess.run(["ar", "rcs", "libfactor.a", "factor.o"], cwd=tmp_path, check=True)
        assert float(ow.load(spec).scale(ONE)) == factor
    (tmp_path / "libfactor.a").unlink()
    compiled(4, "-shared", name="libfactor.so")
    assert float(ow.load(spec).scale(ONE)) == 4
    compiled(5, "-shared", name="libfactor.so")
    with pytest.raises(ow.OpwrightError, match=r"libfactor\.so has changed.*restart"):
        ow.load(spec)


LAYOUTS = {
    "plain": ("body.py", "terms.py", "import terms"),
    "from": ("body.py", "lib/terms.py", "from lib import terms"),
    "relative": ("lib/body.py", "lib/terms.py", "from . import terms"),
    "dotted": ("lib/body.py", "lib/more/terms.py", "import lib.more.terms as terms"),
}


@pytest.mark.parametrize("is_on_path", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_module_that_a_body_imports(tmp_path, request, layout, is_on_path):
    if is_on_path:
        request.getfixturevalue("importable")
    body, terms, statement = LAYOUTS[layout]
    terms, body = tmp_path / terms, tmp_path / body
    saved(terms.parent, "FACTOR = 2\n", terms.name)
    py_compile.compile(terms)
    saved(body.parent, f"{statement}\ndef run(x): return terms.FACTOR * x\n", body.name)
    module = ".".join(body.relative_to(tmp_path).with_suffix("").parts)
    spec = saved(tmp_path, scale(kernel=None, python=f"{module}:run"))
    called = ow.load(spec)
    assert float(called.scale(ONE)) == 2
    edit(terms, "2", "3")
    not_called_yet = ow.load(spec)
    edit(terms, "3", "4")
    packs = (called, not_called_yet, ow.load(spec))
    assert [float(pack.scale(ONE)) for pack in packs] == [2, 3, 4]


@pytest.mark.usefixtures("importable")
def test_bytecode_of_an_earlier_text_is_not_run(tmp_path):
    body = saved(tmp_path, "def run(x): return 2 * x\n", "body.py")
    py_compile.compile(body)
    edit(body, "2", "3")
    assert float(ow.load(saved(tmp_path, scale(kernel=None, python="body:run"))).scale(ONE)) == 3


@pytest.mark.usefixtures("importable")
def test_the_programs_module_is_shared_until_it_is_edited(tmp_path):
    """It lies on `sys.path` here, and not beside the spec."""
    body = saved(tmp_path, "FACTOR = 2\ndef run(x): return FACTOR * x\n", "body.py")
    spec = saved(tmp_path / "specs", scale(kernel=None, python="body:run"))
    first = ow.load(spec)
    importlib.import_module("body").FACTOR = 7
    assert float(first.scale(ONE)) == 7
    edit(body, "2", "3")
    assert [float(ow.load(spec).scale(ONE)), float(first.scale(ONE))] == [3, 7]


def test_a_function_without_a_file_may_be_defined_again(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "body", cell := types.ModuleType("body"))
    spec = saved(tmp_path, scale(kernel=None, python="body:run"))
    packs = []
    for factor in (2, 3):
        cell.run = lambda x, factor=factor: factor * x
        packs.append(ow.load(spec))
        assert float(packs[-1].scale(ONE)) == factor
    assert float(packs[0].scale(np.float32(1))) == 2
    assert ow.load(spec) is packs[1]


def test_a_pickle_holds_the_code_that_was_loaded(tmp_path, monkeypatch):
    """The other process has another cache and other flags, and the pack's files are gone."""
    folder = tmp_path / "pack"
    monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} -DTENS=30")
    saved(folder, "#define FACTOR (TENS + 2)\n", "factor.h")
    saved(folder, "def run(x, by): return x + x.dtype.type(by)\n", "body.py")
    c_spec(folder, '#include "factor.h"', "FACTOR")
    options = "{by: {type: int, default: 0}}"
    shift = scale(name="Shift", group="nn", kernel=None, python="body:run", options=options)
    saved(folder, shift, "more.yml")
    pack = ow.load(folder)
    held = [pack, pack.nn, pack.scale, pack.Scale.create, pack.nn.Shift, pack.nn.Shift.by]
    assert pickle.loads(pickle.dumps(held)) == copy.deepcopy(held) == held
    held += [pack.nn.Shift.by(5), pack.Ops.create().nn]
    (tmp_path / "held").write_bytes(pickle.dumps(held))
    monkeypatch.undo()
    folder.rename(tmp_path / "moved")
    code = """if 1:
        import pickle
        pack, nn, scale, create, Shift, by, five, ops = pickle.load(open("held", "rb"))
        assert (nn, create, Shift, five) == (pack.nn, pack.Scale.create, nn.Shift, by(5))
        print(float(ops.shift(scale([1.0]), five)))
    """
    result = python(code, cwd=tmp_path, OPWRIGHT_CACHE_DIR=str(tmp_path / "other"))
    assert result.stdout == "37.0\n", result.stderr


def test_a_pickle_is_refused_where_a_header_outside_its_folder_differs(tmp_path, monkeypatch):
    header = saved(tmp_path, "#define FACTOR 2\n", "factor.h")
    monkeypatch.setenv("CPATH", str(tmp_path))
    pack = ow.load(c_spec(tmp_path / "pack", "#include <factor.h>", "FACTOR"))
    (tmp_path / "held").write_bytes(pickle.dumps(pack))
    edit(header, "2", "3")
    code = "import pickle; pickle.load(open('held', 'rb'))"
    result = python(code, cwd=tmp_path, OPWRIGHT_CACHE_DIR=str(tmp_path / "other"))
    assert f"was loaded with another {header}" in result.stderr


def test_a_wheel_has_nothing_of_an_earlier_build_and_no_unlinked_symbol(tmp_path):
    def build(package):
        setup = project / "setup.py"
        setup.write_text(setup.read_text().replace('"first"', f'"{package}"'))
        code = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
        return python(code, cwd=project)

    project = tmp_path / "first"
    assert main(["new", str(project)]) == 0
    saved(project / "specs", "", "dropped.py")
    c_spec(project / "specs", "int nowhere(void);", "nowhere()")
    assert "error: in the C: nothing defines 'nowhere'" in build("first").stderr
    assert not list(project.glob("dist/*.whl"))

    (project / "specs/dropped.py").unlink()
    saved(project / "specs", "FACTOR = 6\n", "terms.py")
    saved(project / "specs", "import terms\ndef run(x): return terms.FACTOR * x\n", "body.py")
    saved(project / "specs", scale(kernel=None, python="body:run"))
    assert build("second").returncode == 0
    with zipfile.ZipFile(*project.glob("dist/*.whl")) as wheel:
        assert not [name for name in wheel.namelist() if name.startswith("first/")]
        wheel.extractall(tmp_path / "site")
    result = python("import second; print(float(second.scale([1.0])))", cwd=tmp_path / "site")
    assert result.stdout == "6.0\n", result.stderr


def test_generate_sees_every_edit_of_its_templates(tmp_path):
    mine, out = tmp_path / "mine", tmp_path / "out"
    note = saved(tmp_path / "linked", "2", "note.txt.j2")
    mine.mkdir()
    (mine / "notes").symlink_to(note.parent)
    command = ["generate", str(saved(tmp_path, scale())), "-o", str(out), "--templates", str(mine)]
    assert main(command) == 0
    bytecode = py_compile.compile(out / "_types.py")
    edit(note, "2", "3")
    saved(mine / "python", "REPLACED = 1\n", "types.py.j2")
    assert main(command) == 0
    assert (out / "notes/note.txt").read_text() == "3"
    assert (out / "_types.py").read_text() == "REPLACED = 1\n"
    assert not os.path.exists(bytecode)


@pytest.mark.parametrize(
    ("text", "breaks"),
    [
        ("def run(x): return 3 * x", True),
        ("def abs(x): return x\ndef run(x): return abs(x)", True),
        ('def run(x):\n    """Doc."""\n    return abs( x )  # why\ndef other(): pass', False),
    ],
)
def test_diff_compares_python_bodies(tmp_path, capsys, text, breaks):
    for name, code in (("old", "def run(x): return abs(x)"), ("new", text)):
        saved(tmp_path / name, scale(kernel=None, python="body:run"))
        saved(tmp_path / name, code, "body.py")
    assert main(["diff", str(tmp_path / "old"), str(tmp_path / "new")]) == breaks
    assert ("Scale: the Python module 'body'" in capsys.readouterr().out) == breaks
