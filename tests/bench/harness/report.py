"""Figures as Markdown."""

import math


def table(header, rows):
    """The first column is aligned left, the others right."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def percentile(values, percent):
    """By nearest rank, so it is one of the values. Give a failure as math.inf."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def duration(seconds):
    if seconds == math.inf:
        return "failed"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"
