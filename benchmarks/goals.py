"""The project's targets, held against the figures of a run."""

from collections.abc import Iterator
from typing import Any

from benchmarks.compare import Figures

# CPU per operation over plain, by workload and column.
_CPU_RATIOS = {
    "keep-alive": {"fast": 1.02, "files": 3.6, "files-fast": 1.15},
    "connections": {"files": 3.6, "files-fast": 1.15},
    "proxy": {"fast": 1.10},
    "sqlite": {"fast": 1.02, "files-fast": 1.10},
    "vsftpd": {"fast": 1.02},
}
# A column may cost so much more than a floor: any seccomp filter, or any stop at the same calls.
_OVER_FLOORS = (
    ("keep-alive", "arguments", "allow-list", 0.03),
    ("sqlite", "arguments", "allow-list", 0.03),
    ("connections", "arguments", "bare-stop", 0.10),
    ("connections", "fast", "allow-list", 0.04),
    ("vsftpd", "arguments", "bare-stop", 0.03),
)
# Instructions over plain, by the name of the work.
INSTRUCTION_RATIOS = {"keep-alive": 1.20, "proxy": 1.40, "sqlite": 1.10, "lua": 1.05}
# CPU per operation over that of the column's rival.
_OVER_RIVALS = (
    ("call", "arguments", "CPU over the bare stop", 1.15),
    ("keep-alive", "origin", "CPU over the default", 1.03),
    ("connections", "origin", "CPU over the default", 1.03),
    ("call", "flow", "CPU over a stop without it", 1.1),
)
_FAST_CALL_ADDED_US = 0.25
# What a column may add to nginx's start-up, in multiples of plain nginx's own.
_START_UP_ADDED = {"arguments": 1.5, "fast": 1.5, "flow": 4}
_KEPT_AFTER_FREEING_MIB = 10
_CHECKS_OF_TWO_PROCESSES = 1.7  # Over those of one.


def _median(figures: Any, *path: str) -> float | None:  # noqa: ANN401
    for key in (*path, "median"):
        figures = figures.get(key) if figures else None
    return None if figures is None else float(figures)


def _candidates(results: Figures) -> Iterator[tuple[str, str, str, float | None, float]]:
    workloads = results["workloads"]
    for name, counts in results.get("instructions", {}).items():
        over_plain, limit = counts["protected"] / counts["plain"], INSTRUCTION_RATIOS[name]
        yield f"instructions/{name}", "instrumented", "Instructions over plain", over_plain, limit
    for name, column, floor_column, margin in _OVER_FLOORS:
        floor = _median(workloads, name, "columns", floor_column, "cpu_ratio")
        if floor is not None:
            ratio = _median(workloads, name, "columns", column, "cpu_ratio")
            figure = f"CPU over plain ({floor_column} + {margin})"
            yield name, column, figure, ratio, round(floor + margin, 3)
    for name, limits in _CPU_RATIOS.items():
        for column, limit in limits.items():
            ratio = _median(workloads, name, "columns", column, "cpu_ratio")
            yield name, column, "CPU over plain", ratio, limit
    for name, column, figure, limit in _OVER_RIVALS:
        ratio = _median(workloads, name, "columns", column, "cpu_over_rival")
        yield name, column, figure, ratio, limit
    call = workloads.get("call", {}).get("columns")
    yield "call", "fast", "µs added", _median(call, "fast", "cpu_added_us"), _FAST_CALL_ADDED_US
    if plain_ms := _median(results, "start_up", "plain", "ms"):
        for column, times in _START_UP_ADDED.items():
            added = _median(results, "start_up", column, "added_ms")
            yield "start-up", column, "ms added", added, round(times * plain_ms, 1)
    if ratio := _median(results, "scaling", "Known verdicts", "ratio"):
        limit = round(1 / _CHECKS_OF_TWO_PROCESSES, 3)
        yield "scaling", "arguments", "Checks of one process over two", 1 / ratio, limit
    if sizes := results.get("freed"):
        kept = (sizes["protected"]["freed_kib"] - sizes["plain"]["freed_kib"]) / 1024
        yield "freed", "instrumented", "MiB more than plain", kept, _KEPT_AFTER_FREEING_MIB


def judge(results: Figures) -> list[Figures]:
    """One entry for each target whose figure was measured."""
    keys = ("workload", "column", "figure", "measured", "target")
    return [
        {**dict(zip(keys, entry, strict=True)), "met": entry[3] <= entry[4]}
        for entry in _candidates(results)
        if entry[3] is not None
    ]
