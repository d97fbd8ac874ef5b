"""Draws the speed-ups in the performance page's tables, on a logarithmic axis."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from .report import PAGE

CHART = PAGE.with_name("speed-ups.svg")
WIDTH, LEFT, RIGHT, TOP, LINE = 820, 400, 770, 52, 17
MET, MISSED, INK, RULE = "#2f6fb2", "#d1731f", "#222", "#ddd"
_ROW = re.compile(r"^\| (.+?) \| [^|]+ \| ([^|]+) \|$", re.M)
_SPEED_UP = re.compile(r"(?:^|; )\**([\d.]+)x\** (?:\(([\d.]+)x\) )?([^:;]+)")


class Bar(NamedTuple):
    label: str
    speed_up: float
    target: float | None


def bars_by_section(page: str) -> dict[str, list[Bar]]:
    """The results under each heading that has some."""
    sections = {
        section.partition("\n")[0]: [
            Bar(f"{work} / {peer}", float(ratio), float(target or 0) or None)
            for work, results in _ROW.findall(section)
            for ratio, target, peer in _SPEED_UP.findall(results)
        ]
        for section in page.split("\n## ")
    }
    return {heading: bars for heading, bars in sections.items() if bars}


def draw(page: str) -> str:
    """The SVG, which depends on nothing but the page."""
    sections = bars_by_section(page)
    height = TOP + LINE * sum(len(bars) + 2 for bars in sections.values())
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
            f' width="{WIDTH}" font-family="Helvetica, Arial, sans-serif" font-size="12"'
            f' fill="{INK}" role="img">',
            "<title>opwright's speed-up over each peer</title>",
            f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
            *_shapes(sections, height),
            "</svg>\n",
        ]
    )


def _shapes(sections: dict[str, list[Bar]], height: int) -> Iterator[str]:
    ratios = [r for bars in sections.values() for bar in bars for r in bar[1:] if r]
    low = math.floor(math.log2(min([0.5, *ratios])))
    high = math.ceil(math.log2(max([2, *ratios])))

    def place(ratio: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(max(ratio, 2**low)) - low) / (high - low))

    legend = "The peer's time over opwright's. A black tick is the target; orange bars miss it."
    yield _text(10, 20, legend)
    for power in range(low, high + 1):
        x, colour = place(2**power), RULE if power else INK
        yield f'<path d="M{x} {TOP - 4}V{height - 8}" stroke="{colour}"/>'
        yield _text(x, TOP - 9, f"{2**power:g}x", 'text-anchor="middle"')
    y = TOP
    for heading, bars in sections.items():
        y += LINE
        yield _text(10, y, heading, 'font-weight="bold"')
        for label, speed_up, target in bars:
            y += LINE
            start, end = sorted((place(1), place(speed_up)))
            colour = MISSED if target and speed_up < target else MET
            yield _text(LEFT - 10, y, label, 'text-anchor="end"')
            yield f'<path d="M{start} {y - 4}H{end}" stroke="{colour}" stroke-width="10"/>'
            if target:
                yield f'<path d="M{place(target)} {y - 11}v14" stroke="#000" stroke-width="2"/>'
            yield _text(WIDTH - 6, y, f"{speed_up:.2f}x", 'text-anchor="end"')
        y += LINE


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
