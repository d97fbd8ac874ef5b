"""The benchmark harness's bookkeeping. Nothing here depends on how long a call takes."""

import re
from contextlib import nullcontext
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, harness, report, stream
from benchmarks.__main__ import SUITES
from benchmarks.harness import OURS, Case, Comparison, Side


@pytest.fixture
def clock(monkeypatch):
    """The harness's time, as a list of the seconds that calls claim to have taken."""
    spent = []
    monkeypatch.setattr(harness.time, "perf_counter", lambda: sum(spent))
    monkeypatch.setattr(harness, "PAUSE_SECONDS", 0)
    return spent


def compare(sides, **targets):
    return harness.compare(Case("work", lambda: nullcontext(sides), targets))


def test_each_peer_counts_in_its_fastest_form_and_arguments_are_fresh_and_untimed(clock):
    seen = []

    def arguments(number):
        clock.append(100)
        seen.append(number)
        return ()

    def side(name, seconds, **keywords):
        return Side(name, lambda: clock.append(seconds), lambda: [1.0], **keywords)

    sides = [
        side(OURS, 2, arguments=arguments),
        side("peer", 8, form="a"),
        side("peer", 6, form="b"),
    ]
    assert compare(sides, peer=4) == [Comparison("work", "peer", "b", 2, 6, 4)]
    assert len(set(seen)) == len(seen) > harness.ROUNDS


@pytest.mark.parametrize("result", [1.01, np.nan, [1.0, 1.0]])
def test_sides_that_disagree_are_not_timed(result):
    with pytest.raises(ValueError, match="peer"):
        compare([Side(OURS, list, lambda: [1.0]), Side("peer", list, lambda: [result])])


def test_a_side_that_differs_by_design_meets_its_own_reference(clock):
    def sides(expected):
        own = Side("peer", lambda: clock.append(1), lambda: [2.0], expected=lambda: [expected])
        return [own, Side(OURS, lambda: clock.append(1), lambda: [1.0])]

    assert len(compare(sides(2.0))) == 1
    with pytest.raises(ValueError, match="peer"):
        compare(sides(1.0))


def test_the_chart_has_a_bar_for_each_speed_up_of_the_page():
    results = [Comparison("a < b", "p", "jit", 1, 4, 5), Comparison("a < b", "q", "", 2, 1, None)]
    page = "\n".join(["", "## Steps", report.RESULTS_HEADER, report.result_row(results)])
    bars = [("a < b / p", 4, 5), ("a < b / q", 0.5, None)]
    assert chart.bars_by_section(page) == {"Steps": bars}
    drawn = ElementTree.fromstring(chart.draw(page))
    colours = [each.get("stroke") for each in drawn if each.get("stroke-width") == "10"]
    assert colours == [chart.MISSED, chart.MET]


def test_a_target_needs_its_peer():
    with pytest.raises(ValueError, match="peer"):
        compare([Side(OURS, list, None)], peer=2)


def test_the_mean_speed_up_is_geometric():
    results = [Comparison("a", "peer", "x", 1, 8, 1), Comparison("b", "peer", "y", 100, 50, 1)]
    mean = harness.geometric_mean(results, 1.5)
    assert (mean.peer, mean.speed_up, mean.target) == ("peer", pytest.approx(2), 1.5)


def test_a_near_miss_is_marked():
    results = [
        Comparison("work", "a", "eager", 1e-3, 2.999e-3, 3),
        Comparison("", "b", "", 1, 3, 3),
    ]
    assert report.result_row(results) == "| work | 1 ms | **2.99x** (3x) a: eager; 3.00x (3x) b |"


def test_only_marked_figures_are_rewritten():
    page = "old\n\n| old<!--x--> |\n|---|\n\n- old<!--x-->\n\nold\n"
    assert report.with_figures(page, {"x": "- new one\n- two\n\n| new |"}) == (
        "old\n\n- new<!--x--> one\n- two\n\n| new<!--x--> |\n\nold\n"
    )
    with pytest.raises(ValueError, match="<!--y-->"):
        report.with_figures(page, {"y": "new"})


def test_the_page_has_a_place_for_every_suite():
    marks = re.findall(r"<!--(\w+)-->", report.PAGE.read_text("utf-8"))
    assert set(marks) == {"machine", *SUITES}


def test_the_bare_loop_covers_every_element():
    arrays = [np.full(1001, value, "float32") for value in (1, 2, 3, np.inf)]
    stream.bare_loop(arrays, reads_var=True).call()
    assert np.isnan(arrays[:3]).all()
