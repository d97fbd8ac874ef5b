"""Imports run one way, and running an op imports little."""

import ast
import importlib.util
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = {
    "generator": "opwright.generator",
    "generated": "opwright.ops",
    "runtime": "opwright.runtime",
}
# Bottom first. A module leads, by imports of any kind, only to its own layer and those before it.
LAYERS = [
    *(f"generator.{name}" for name in ("ir", "spec", "lower", "loops", "emit", "build")),
    "runtime.native",
    "runtime.core",
    "ops",
    "runtime.execution",
    "runtime.transforms.autodiff",
    "runtime.transforms.tracing",
    "opdefs",
    "runtime.state",
    "runtime.train.optimizers",
    "runtime.train.training",
    "runtime.cluster",
    "runtime.spec_tests",
    "",  # the rest of the package
]


def is_in(module, package):
    return f"{module}.".startswith(f"opwright.{package}.".replace("..", "."))


def layer_of(module):
    """None for what lies between the layers' folders, which counts as the highest that it imports."""
    layer = next(k for k, name in enumerate(LAYERS) if is_in(module, name))
    is_between = not LAYERS[layer] and (is_in(module, "generator") or is_in(module, "runtime"))
    return None if is_between else layer


def imports_among(sources):
    """The modules of `sources` that each imports, for types and inside functions too."""

    def names(source, package):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base

    modules = {path.removesuffix(".__init__"): path for path in sources}
    return {
        module: modules.keys() & set(names(sources[path], path.rpartition(".")[0]))
        for module, path in modules.items()
    }


@cache
def our_sources():
    folders = {**FOLDERS, "opdefs": "opwright.opdefs", "opwright": "opwright"}
    sources = {
        ".".join(
            [package, *path.relative_to(ROOT / folder).with_suffix("").parts]
        ): path.read_bytes()
        for folder, package in folders.items()
        for path in (ROOT / folder).rglob("*.py")  # which follows no symbolic link
    }
    assert len(sources) > 500
    return sources


@cache
def our_imports():
    return imports_among(our_sources())


def upward_imports(imports):
    def layers_behind(module, seen):
        if (layer := layer_of(module)) is not None:
            return [layer]
        unseen = imports[module] - seen
        return [layer for each in unseen for layer in layers_behind(each, seen | unseen)]

    return sorted(
        (module, other)
        for module, others in imports.items()
        for other in others
        if layer_of(module) is not None
        and any(layer > layer_of(module) for layer in layers_behind(other, {other}))
    )


def cycle_in(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


def test_no_layer_imports_a_higher_one():
    assert upward_imports(our_imports()) == []


def test_what_lies_between_the_generators_folders_stays_in_the_generator():
    for module, others in our_imports().items():
        if is_in(module, "generator"):
            assert all(is_in(other, "generator") for other in others), module


def test_the_runtime_imports_no_emitter():
    """It is given a function that compiles."""
    for module, others in our_imports().items():
        if is_in(module, "runtime") and not is_in(module, "runtime.spec_tests"):
            stages = [f"generator.{name}" for name in ("loops", "emit")]
            assert not [each for each in others for name in stages if is_in(each, name)], module


def test_hand_written_source_has_no_import_cycle():
    imports = {
        module: others for module, others in our_imports().items() if not is_in(module, "ops")
    }
    assert cycle_in(imports) is None


def test_no_other_package_uses_an_underscored_name_of_the_core():
    owned, used = defaultdict(set), set()
    for module, source in our_sources().items():
        package = module.rpartition(".")[0]
        for node in () if is_in(module, "ops") else ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                owned[package].add(node.name)
            elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                if isinstance(node.value, ast.Name) and node.value.id == "self":
                    owned[package].add(node.attr)
                elif is_in(module, "runtime") and not is_in(module, "runtime.core"):
                    used.add((package, module, node.attr))
    private = owned["opwright.runtime.core"]
    assert {"_ledger", "_values", "_scope"} <= private
    assert [each[1:] for each in used if each[2] in private - owned[each[0]]] == []


@pytest.mark.parametrize(
    "source",
    [
        "from ...runtime.cluster import plan",
        "def late():\n    import opwright.runtime.cluster.plan",
        "if TYPE_CHECKING:\n    from ..cluster.plan import Plan",
        "from ..between import anything",
        "from ..cluster import Plan",
    ],
)
def test_an_import_the_wrong_way_is_noticed(source):
    sources = {
        "opwright.runtime.core.graph": source,
        "opwright.runtime.between": "from .cluster import plan",
        "opwright.runtime.cluster.__init__": "from .plan import Plan",
        "opwright.runtime.cluster.plan": "from ..core.graph import Graph",
    }
    assert len(upward_imports(imports_among(sources))) == 1
    assert cycle_in(imports_among(sources))
    harmless = imports_among({**sources, "opwright.runtime.core.graph": "import numpy"})
    assert not upward_imports(harmless) and not cycle_in(harmless)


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


def test_an_eager_optimizer_loads_neither_saving_nor_sessions():
    result = run_python(
        "import sys, opwright as ow\n"
        "w, step = ow.Ops.create().variable(1.0), ow.get_or_create_counter(ow.Keys.GLOBAL_STEP)\n"
        "ow.optimizers.Adam().apply_gradients([(w * 2, w)], iteration=step)\n"
        "print([name for name in sys.modules if name.endswith(('.saving', '.execution'))])"
    )
    assert result.stdout == "[]\n", result.stderr


def test_what_compiles_at_run_time_imports_nothing_that_hooks_a_fork():
    """A fork waits for such an import, and would then run only the second half of each new hook."""
    modules = "opwright.generator.on_demand, opwright.generator.build.targets"
    result = run_python(f"import sys, {modules}\nprint('logging' in sys.modules)")
    assert result.stdout == "False\n", result.stderr


def test_importing_the_compiler_driver_loads_no_other_package():
    assert packages_loaded_by("import opwright.generator.build") == {"opwright"}
