"""The paper's Figure 3 for this machine, as SVG: a panel of bars for each workload."""

import math
from collections.abc import Iterator
from xml.sax.saxutils import escape

from benchmarks import paper
from benchmarks.compare import Figures

_LABELS, _PANEL, _BARS, _ROW, _TOP = 190, 240, 150, 22, 66
_OURS, _REFERENCE, _PAPER = "#2b6cb0", "#a0aec0", "#dd6b20"
_LEGEND = (
    "CPU per operation over plain, in percent, with quartiles. Each panel has its own scale.",
    "Blue: BASTION. Grey: references. Orange: the paper's overhead, in throughput or time.",
)


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#222"/>'


def _panel(results: Figures, name: str, rows: list[str], left: float) -> Iterator[str]:
    workload = results["workloads"][name]
    percents = {
        column: [(figures["cpu_ratio"][part] - 1) * 100 for part in ("low", "median", "high")]
        for column, figures in workload["columns"].items()
        if column in rows and "cpu_ratio" in figures
    }
    values = [0, 3, *(value for three in percents.values() for value in three)]
    # One bar far beyond the others is cut short, so that it does not flatten them.
    runner_up = sorted([3, 3, *(three[-1] for three in percents.values())])[-2]
    least, most = math.floor(min(values)), math.ceil(min(max(values), 2 * runner_up))

    def x(percent: float) -> float:
        return left + (min(percent, most) - least) / (most - least) * _BARS

    yield _text(left, _TOP - 8, workload["title"], 'font-weight="bold"')
    yield _line(x(0), _TOP, x(0), _TOP + _ROW * len(rows))
    for column, (low, median, high) in percents.items():
        y = _TOP + _ROW * (rows.index(column) + 0.5)
        colour = _OURS if results["columns"][column]["protected"] else _REFERENCE
        yield (
            f'<rect x="{x(min(median, 0)):.1f}" y="{y - 7}" width="{abs(x(median) - x(0)):.1f}"'
            f' height="14" fill="{colour}"/>'
        )
        yield _line(x(low), y, x(high), y)
        theirs = paper.overhead(name, column)
        if theirs is not None:
            yield f'<circle cx="{x(theirs):.1f}" cy="{y}" r="3.5" fill="{_PAPER}"/>'
        yield _text(
            x(max(high, theirs or 0, 0)) + 7, y + 4, f"{median:+.1f}%" + "…" * (median > most)
        )


def svg(results: Figures) -> str:
    names = [name for name in results["workloads"] if paper.index_of(name) is not None]
    names = names or list(results["workloads"])
    rows = [name for name, each in results["columns"].items() if not each["files"]][1:]
    width, height = _LABELS + _PANEL * max(2, len(names)), _TOP + _ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(_text(8, 16 + 16 * index, line) for index, line in enumerate(_LEGEND)),
    ]
    for index, row in enumerate(rows):
        parts.append(_text(8, _TOP + _ROW * (index + 0.5) + 4, results["columns"][row]["heading"]))
    for index, name in enumerate(names):
        parts += _panel(results, name, rows, _LABELS + _PANEL * index)
    return "\n".join([*parts, "</svg>\n"])
