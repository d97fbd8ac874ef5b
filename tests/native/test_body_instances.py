"""A `c` body or a kernel is compiled only for the dtypes that its code can tell apart."""

import numpy as np
import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.diagnostics import Source, SpecError
from opwright.generator.emit.c_unit import unit_of
from opwright.generator.ir.dtypes import DTYPE_SETS
from opwright.generator.spec.files import Specs
from opwright.runtime.core.dtypes import as_dtype

SPEC = """
- op: Backwards
  summary: Reverse a vector.
  attrs: {T: any}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  c:
    as_bits: [T]
    main: PARALLEL(n, 1, NULL);
    parallel: for (int64_t i = BEGIN; i < END; i++) y[i] = x[n - 1 - i];

- op: Evens
  summary: Every second element.
  attrs: {T: any}
  inputs: {x: "T[n]"}
  outputs: {y: "T[m]"}
  c: |
    const int64_t one = 1, two = 2;
    ALLOCATE(y, (n + 1) / 2);
    COPY(1, &y_size, VIEW(y_tensor, 0, &one), VIEW(x_tensor, 0, &two));

- op: Chosen
  summary: A row kernel that only moves elements.
  attrs: {T: any}
  inputs: {keeps: bool, x: T}
  outputs: {y: T}
  kernel: y = x if keeps else False

- op: Mirrored
  summary: A nest that only moves elements.
  attrs: {T: [float32, int32]}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  kernel: |
    y = x[{n: n - 1 - arange(n)}]

- op: Total
  summary: Its types and its output are named only in a header.
  attrs: {T: [float16, int32]}
  inputs: {xs: "list(T[])"}
  outputs: {y: "T[]"}
  c:
    helpers: '#include "total.h"'
    main: ADD_UP(xs)
"""
HEADER = """
#define ADD_UP(list)                                                                     \\
  T_compute total = 0;                                                                   \\
  for (int64_t k = 0; k < list##_count; k++) total += T_load(*(const T *)list[k].data);  \\
  *y = T_store(total);
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("instances")
    (folder / "instances.yaml").write_text(SPEC)
    (folder / "total.h").write_text(HEADER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(folder / "cache"))
        return ow.load(folder / "instances.yaml")


def unit(body):
    text = f"""
        op: Foo
        summary: S.
        attrs: {{T: any, dtype: index}}
        inputs: {{x: T, ids: dtype}}
        outputs: {{y: T}}
        {body}
    """
    (family,) = analyse(Specs((Source("ops.yaml", "ops.yaml", text),)))
    return unit_of(family)


@pytest.mark.parametrize(
    ("c", "count"),
    [
        ("f(x_tensor, ids_tensor, y_tensor); /* T x */", 1),
        ("f(x_tensor->dtype, point.x);", 1),
        ("f(x_tensor, *ids, y_tensor);", 2),
        ("f(sizeof(T));", 13),
        ("y[0] = x[*ids];", 26),
        ("{main: 'y[0] = x[*ids];', as_bits: T}", 8),
        ("{main: 'COPY_ONE;', helpers: '#define COPY_ONE *y = *x'}", 13),
    ],
)
def test_the_count_of_instances(c, count):
    assert len(unit(f"c: {c}").body.instances) == count


@pytest.mark.parametrize(
    ("kernel", "functions"),
    [
        ("y = x", {"u8", "u16", "u32", "u64", "bool"}),
        ("y = x if ids > 1 else False", {"u8", "u16", "u32", "u64", "bool"}),
        ("y = x if x != x else False", None),
        ("y = x if ids > 1 else True", None),
    ],
)
def test_a_kernel_that_only_moves_elements_has_an_instance_for_each_size(kernel, functions):
    names = {view.prefix for view in unit(f"kernel: {kernel}").kernels if "grad" not in view.prefix}
    found = {name.split("_")[1] for name in names}
    assert found == functions if functions else {"f32", "f64"} < found


def test_only_a_type_variable_is_seen_as_bits():
    with pytest.raises(SpecError, match="unknown type variable 'x'"):
        unit("c: {main: 'y[0] = x[0];', as_bits: [x]}")


@pytest.mark.parametrize("name", DTYPE_SETS["any"])
def test_moved_elements_keep_their_bits(ops, name):
    dtype = as_dtype(name)
    most = 2 if name == "bool" else 256
    x = np.random.default_rng(0).integers(0, most, 75 * dtype.itemsize, np.uint8).view(dtype)
    assert ops.backwards(x).numpy().tobytes() == x[::-1].tobytes()
    assert ops.evens(x).numpy().tobytes() == x[::2].tobytes()
    if name in ("float32", "int32"):
        assert ops.mirrored(x).numpy().tobytes() == x[::-1].tobytes()
    if name not in ("float16", "bfloat16"):  # which a kernel sees as float32
        keeps = np.arange(75) % 3 > 0
        assert ops.chosen(keeps, x).numpy().tobytes() == np.where(keeps, x, dtype.type(0)).tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_a_macro_of_a_header_sees_every_name(ops, dtype):
    assert ops.total([np.array(2, dtype), np.array(5, dtype)]).numpy() == 7
