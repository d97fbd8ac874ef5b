"""Imports run one way, and running an op imports little."""

import ast
import importlib.util
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = {
    "generator": "opwright.generator",
    "generated": "opwright.ops",
    "runtime": "opwright.runtime",
}
# A module belongs to the longest name here that contains it, and may import the layers listed.
GENERATOR, ERRORS = "opwright.generator", "opwright.generator.errors"
CORE, NATIVE = "opwright.runtime.core", "opwright.runtime.native"
OPS, RUNTIME, TOP = "opwright.ops", "opwright.runtime", "opwright"
IR = "opwright.generator.ir"
LOWERING = "opwright.runtime.core.lowering"
SPEC_TESTS = "opwright.runtime.spec_tests"
MAY_IMPORT = {
    ERRORS: set(),
    IR: set(),
    GENERATOR: {ERRORS, IR},
    NATIVE: set(),
    CORE: {ERRORS, IR, NATIVE, LOWERING},
    LOWERING: {GENERATOR, CORE},
    OPS: {CORE},
    RUNTIME: {ERRORS, IR, NATIVE, CORE, OPS, "opwright.opdefs"},
    "opwright.opdefs": {IR, CORE, RUNTIME},
    SPEC_TESTS: {ERRORS, IR, GENERATOR, CORE, RUNTIME},
    TOP: {ERRORS, IR, GENERATOR, NATIVE, CORE, LOWERING, OPS, RUNTIME, SPEC_TESTS},
}


def layer_of(module):
    return max((name for name in MAY_IMPORT if f"{module}.".startswith(f"{name}.")), key=len)


def imported_names(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def forbidden_imports(module, source):
    layer = layer_of(module)
    allowed = {layer, *MAY_IMPORT[layer]}
    return [
        name
        for name in imported_names(source, module.rpartition(".")[0])
        if name.partition(".")[0] == TOP and layer_of(name) not in allowed
    ]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(("folder", "package"), FOLDERS.items())
def test_imports_run_one_way(folder, package):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        module = ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
        assert forbidden_imports(module, path.read_text(encoding="utf-8")) == [], module


def generator_imports():
    """Each module of the generator, with those of them that it imports."""
    paths = {
        ".".join([GENERATOR, *path.relative_to(ROOT / "generator").with_suffix("").parts]): path
        for path in (ROOT / "generator").rglob("*.py")
    }
    found = {}
    for module, path in paths.items():
        names = set(imported_names(path.read_text(encoding="utf-8"), module.rpartition(".")[0]))
        found[module] = {*names, *(name.rpartition(".")[0] for name in names)} & paths.keys()
    return found


def test_the_generator_has_no_import_cycle():
    imports = generator_imports()
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 50


def test_a_stage_of_the_generator_imports_no_later_one():
    """Not through the modules that lie between the folders either."""
    imports, stages = generator_imports(), ["ir", "spec", "lower", "loops", "emit", "build"]
    reached = {}
    for module in TopologicalSorter(imports).static_order():
        own = {module.split(".")[2]}.intersection(stages)
        reached[module] = own.union(*(reached[name] for name in imports[module]))
        for stage in own:
            assert max(reached[module], key=stages.index) == stage, module


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("opwright.generator.ir.types", "from ...runtime import core"),
        ("opwright.generator.emit", "def late():\n    import opwright.ops.train"),
        ("opwright.runtime.core.scope", "from ...generator.spec import model"),
        ("opwright.runtime.core.scope", "from .. import optimizers"),
        ("opwright.runtime.core.__init__", "from opwright import ops"),
        ("opwright.ops._ops", "import opwright"),
        ("opwright.runtime.train.optimizers", "from opwright import load"),
    ],
)
def test_an_import_the_wrong_way_is_noticed(module, source):
    assert len(forbidden_imports(module, source)) == 1


@pytest.mark.parametrize(("folder", "package"), FOLDERS.items())
def test_a_folder_is_refused_as_a_top_level_package(folder, package):
    last_line = run_python(f"import {folder}").stderr.rstrip().rpartition("\n")[2]
    assert last_line.startswith("ImportError")
    assert package in last_line


def packages_loaded_by(code):
    """The modules outside the standard library that `code` imports."""
    result = run_python(
        f"import sys\nbefore = set(sys.modules)\n{code}\n"
        "print(*(name for name in set(sys.modules) - before"
        " if getattr(sys.modules[name], '__file__', None)))"
    )
    assert result.returncode == 0, result.stderr
    names = {name.partition(".")[0] for name in result.stdout.split()}
    # sysconfig's data module is named after the platform, so it is not listed as standard.
    return {name for name in names - sys.stdlib_module_names if "sysconfigdata" not in name}


def test_running_an_op_loads_only_numpy_and_cffi():
    loaded = packages_loaded_by(
        "import numpy as np, opwright as ow\n"
        "tf = ow.Ops.create()\n"
        "w = tf.variable(np.ones(4, 'float32'))\n"
        "for _ in range(2):\n"
        "    tf.train.apply_gradient_descent(w, 0.25, np.ones(4, 'float32'))\n"
        "assert w.numpy().tolist() == [0.5] * 4"
    )
    assert loaded - {"cffi"} == {"opwright", "numpy", "_cffi_backend"}


def test_importing_the_compiler_driver_loads_no_other_package():
    assert packages_loaded_by("import opwright.generator.build") == {"opwright"}
