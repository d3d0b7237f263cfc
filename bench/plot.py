#!/usr/bin/env python3
"""Prints docs/reference/performance.svg, drawn from the first table of docs/reference/performance.md."""

import math
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/reference/performance.md"
SERIES = {"--checks memory": "#1f77b4", "all checks": "#d95f02"}
TICKS = (0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
LEFT, WIDTH, TOP, ROW, BAR = 130, 480, 36, 32, 11


def position(ratio: float) -> float:
    return round(LEFT + WIDTH * math.log(ratio / TICKS[0], TICKS[-1] / TICKS[0]), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{words}</text>'


def bar(start: float, end: float, y: float, colour: str) -> str:
    return f'<rect x="{min(start, end):g}" y="{y:g}" width="{abs(end - start):.1f}" height="{BAR}" fill="{colour}"/>'


def draw(rows: list[tuple[str, list[float]]]) -> list[str]:
    bottom = TOP + ROW * len(rows)
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 44}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    parts.append(f'<rect {size} fill="white"/>')
    for tick in TICKS:
        parts.append(f'<path d="M{position(tick):g} {TOP}V{bottom}" stroke="{"black" if tick == 1 else "#ddd"}"/>')
        parts.append(text(position(tick), bottom + 16, f"{tick:g}x", "middle"))
    parts.append(text(position(1), bottom + 36, "our time as a multiple of PoCL's; left is faster", "middle"))
    for number, (name, colour) in enumerate(SERIES.items()):
        x = LEFT + 150 * number
        parts += [bar(x, x + BAR, 12, colour), text(x + BAR + 5, 22, name)]
    for number, (name, ratios) in enumerate(rows):
        y = TOP + ROW * number + 4
        parts.append(text(LEFT - 10, y + BAR + 4, name, "end"))
        for place, (ratio, colour) in enumerate(zip(ratios, SERIES.values(), strict=True)):
            parts.append(bar(position(1), position(ratio), y + place * (BAR + 1), colour))
    return [*parts, "</svg>"]


def main() -> None:
    table = re.findall(r"(?:^\|.*\n)+", PAGE.read_text(), re.MULTILINE)[0]
    cells = [[cell.strip(" *") for cell in line.split("|")] for line in table.splitlines()[2:]]
    print("\n".join(draw([(row[1], [float(row[3]), float(row[4])]) for row in cells])))


if __name__ == "__main__":
    main()
