"""Random kernels, all in one pack: C against the evaluator, gradients against differences."""

import json
import os
from collections import Counter
from functools import partial
from random import Random

import pytest
from isolation import results_of
from random_kernels import random_spec

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests import NothingComparedError, spec_cases


def write_accepted(path, specs):
    """Leaves out those that are refused for a reason that types alone cannot foresee."""
    for spec in specs:
        file = path / f"{spec['op']}.yaml"
        file.write_text(json.dumps(spec, indent=1))
        try:
            analyse(read_specs(file))
        except ow.SpecError as error:
            assert "guard" in str(error) or "by zero" in str(error), f"{error}\n{spec['kernel']}"
            file.unlink()


def test_random_kernels_compile_cleanly_and_meet_their_formulas(tmp_path, seed, examples):
    names = [f"Random{k}" for k in range(max(1, examples // 12))]
    specs = {name: random_spec(name, Random(f"{seed} {name}")) for name in names}
    write_accepted(tmp_path, specs.values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", f"-Wall -Wextra -Werror {os.environ.get('CFLAGS', '')}")
        pack = ow.load(tmp_path)

    def run(case):
        try:
            case.run()
        except NothingComparedError:  # such as a function that is nowhere smooth
            return "nothing"
        return case.kind.split()[0]

    def trials():
        for case in spec_cases(analyse(read_specs(tmp_path)), pack):
            kernel = specs[case.op_type.removeprefix("Sparse")]["kernel"]
            yield f"{case.name}\n{kernel}", partial(run, case)

    compared = Counter(results_of(trials))
    assert compared["kernel"] >= len(names) / 2
    assert compared["nothing"] < compared.total() / 3
