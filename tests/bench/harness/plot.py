"""Small SVG plots in docs/plots. Each function returns the Markdown that shows its plot."""

import math
import os
from html import escape
from pathlib import Path

from .report import duration

FOLDER_VARIABLE = "DOCD_PLOT_DIR"  # set by scripts/bench; without it nothing is written
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH = 720


def _text(x, y, text, anchor="start", colour="#222"):
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(text)}</text>'


def _line(points, colour, style=""):
    path = " ".join(dict.fromkeys(f"{x:.0f},{y:.0f}" for x, y in points))
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {style}/>'


def _save(name, title, height, elements):
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(12, 20, title),
        *elements,
        "</svg>\n",
    ]
    if folder := os.environ.get(FOLDER_VARIABLE):
        Path(folder, f"{name}.svg").write_text("\n".join(lines))
    return f"![{title}](plots/{name}.svg)\n"


def distribution(name, title, series):
    """The share of lookups done within a time. `series` maps a label to seconds, or math.inf."""
    left, top, width, height, decades = 52, 36, 430, 220, (-2, 2)

    def place(seconds, share):
        across = (math.log10(seconds) - decades[0]) / (decades[1] - decades[0])
        return left + width * min(max(across, 0), 1), top + height * (1 - share)

    elements = []
    for seconds in (10**power for power in range(decades[0], decades[1] + 1)):
        x, y = place(seconds, 0)
        label = duration(seconds).replace(".00", "")
        elements += [_line([(x, y), (x, top)], "#ddd"), _text(x, y + 16, label, "middle")]
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = place(10 ** decades[0], share)
        elements += [_line([(x, y), (x + width, y)], "#ddd")]
        elements += [_text(x - 6, y + 4, f"{share:.0%}", "end")]
    for i, (label, times) in enumerate(series.items()):
        done = sorted(t for t in times if t != math.inf)
        points = [place(t, (n + s) / len(times)) for n, t in enumerate(done) for s in (0, 1)]
        points.append(place(math.inf, len(done) / len(times)))
        colour, x, y = COLOURS[i % len(COLOURS)], left + width + 16, top + 8 + 20 * i
        style = 'stroke-width="2"'
        elements += [_line(points, colour, style), _line([(x, y), (x + 20, y)], colour, style)]
        elements.append(_text(x + 26, y + 4, label))
    return _save(name, title, top + height + 28, elements)


def bars(name, title, groups, legend):
    """`groups` maps a label to a value, or None, for each entry of `legend`."""
    left, width, thickness = 270, WIDTH - 290, 10
    largest = max(value or 0 for values in groups.values() for value in values)
    elements, y = [], 52
    for i, entry in enumerate(legend):
        elements.append(_text(left + 140 * i, 40, f"■ {entry}", colour=COLOURS[i]))
    for label, values in groups.items():
        elements.append(_text(left - 8, y + thickness * len(values) / 2 + 4, label, "end"))
        for colour, value in zip(COLOURS, values, strict=False):
            size = f'width="{width * (value or 0) / largest:.0f}" height="{thickness - 1}"'
            elements.append(f'<rect x="{left}" y="{y}" {size} fill="{colour}"/>')
            y += thickness
        y += 6
    step = 10 ** math.floor(math.log10(largest / 2))
    step *= 5 if largest / step > 10 else 1
    for tick in range(0, int(largest) + 1, step):
        x = left + width * tick / largest
        elements += [_line([(x, y), (x, y + 4)], "#222"), _text(x, y + 18, str(tick), "middle")]
    return _save(name, title, y + 28, elements)
