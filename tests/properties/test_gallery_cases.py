"""`opwright test` passes on each op of the gallery, none of which has an example to help it."""

import pytest
from gallery_calls import GALLERY

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.runtime.spec_tests import spec_cases

FAMILIES = analyse(read_specs(GALLERY))


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.rule.name)
def test_every_case_compares_values(family):
    counts = {case.kind: case.run() for case in spec_cases([family], ow.load(GALLERY))}
    assert counts["kernel"] > 20
    assert len(counts) > 2 or family.rule.signature.refs
