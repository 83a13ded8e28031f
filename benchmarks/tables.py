"""The figures of a run as Markdown, with the paper's beside them."""

from collections.abc import Callable, Iterator

from benchmarks import goals, paper
from benchmarks.columns import COLUMNS
from benchmarks.compare import Figures
from benchmarks.output import markdown_table

CHART = "overhead.svg"

# The columns of the opening table, with their headings there. The README shows the first two.
_README_COLUMNS = {"arguments": "Protected", "fast": "Protected, `--fast`"}
_SUMMARY_COLUMNS = {
    **_README_COLUMNS,
    "allow-list": "seccomp allow-list",
    "bare-stop": "Bare stop",
    "noise": "Plain again",
}


def _number(value: float) -> str:
    """Three digits or more, and never an exponent."""
    size = abs(value)
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 2 if size >= 0.1 else 4}f}"


def _ratio(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.1f}"


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _spread(figures: Figures, key: str, show: Callable[[float], str] = _number) -> str:
    if key not in figures:
        return ""
    median, low, high = (show(figures[key][part]) for part in ("median", "low", "high"))
    return f"{median} ({low} to {high})" if len(figures[key]["samples"]) > 1 else median


def _papers_figure(workload: str, column: str) -> str:
    figure = paper.performance(workload, column)
    if figure is None:
        return ""
    overhead = "" if column == "plain" else f" ({paper.overhead(workload, column):.2f}%)"
    return f"{figure[0]:,.2f} {figure[1]}{overhead}"


def _cpu_ratios(results: Figures, headings: dict[str, str]) -> str | None:
    """The median CPU time over plain for each workload, under those columns that were measured."""
    headings = {name: text for name, text in headings.items() if name in results["columns"]}
    if not headings or not results["workloads"]:
        return None
    lines = []
    for workload in results["workloads"].values():
        ratios = (workload["columns"][name].get("cpu_ratio") for name in headings)
        cells = (_ratio(ratio["median"]) if ratio else "failed" for ratio in ratios)
        lines.append([workload["title"], *cells])
    return markdown_table(["Workload", *headings.values()], lines)


def _summary(results: Figures) -> Iterator[str]:
    if table := _cpu_ratios(results, _SUMMARY_COLUMNS):
        yield "CPU time for one operation, monitor included, where a plain build takes 1."
        yield table
        yield (
            "The columns after BASTION's are for comparison. An allow-list is an ordinary seccomp"
            " filter. A bare stop is a tracer that stops at the same calls and checks nothing."
            " A second plain build shows the noise of the measurement."
        )


def _performance(results: Figures, name: str, names: list[str]) -> str:
    workload, lines = results["workloads"][name], []
    for column in names:
        figures, heading = workload["columns"][column], results["columns"][column]["heading"]
        if "failed" in figures:
            lines.append([heading, "failed"])
            continue
        cells = [_spread(figures, key) for key in ("cpu_us", "throughput", "p99_ms")]
        memory = f"{figures['memory_kib'] / 1024:.1f}"
        ratio = _spread(figures, "cpu_ratio", _ratio)
        if column in _SUMMARY_COLUMNS:  # Its median is in the opening table.
            ratio = "".join(ratio.partition("(")[1:])
        lines.append([heading, ratio, *cells, memory, _papers_figure(name, column)])
    headings = ["", "CPU over plain", f"CPU µs a {workload['operation']}", workload["unit"]]
    headings += ["p99 ms", "Resident MiB", "Paper (overhead)"]
    shown = len(headings) - (paper.index_of(name) is None)
    table = markdown_table(headings[:shown], [line[:shown] for line in lines])
    return f"### {workload['title']}\n\n{table}"


def _tables_3_and_7(results: Figures, files: bool) -> Iterator[str]:
    for name, workload in results["workloads"].items():
        names = [each for each in workload["columns"] if results["columns"][each]["files"] == files]
        if names and files:
            names = [
                each for each in ("plain", "allow-list") if each in workload["columns"]
            ] + names
        if names:
            yield _performance(results, name, names)


def _beside(ours: int, theirs: int) -> str:
    return f"{ours:,} ({theirs:,})"


def _table_4(results: Figures) -> Iterator[str]:
    runs = {
        (workload["title"], index): workload["columns"]["arguments"]
        for name, workload in results["workloads"].items()
        if (index := paper.index_of(name)) is not None
        and "summary" in workload["columns"].get("arguments", {})
    }
    if not runs:
        return
    counts = {index_and_title: run["summary"]["calls"] for index_and_title, run in runs.items()}
    others = sorted({call for each in counts.values() for call in each} - paper.CALLS.keys())
    lines = []
    for call in (*paper.CALLS, *others):
        theirs = paper.CALLS.get(call, (0, 0, 0))
        cells = (_beside(made.get(call, 0), theirs[index]) for (_, index), made in counts.items())
        lines.append([f"`{call}`", *cells])
    totals = (_beside(sum(made.values()), paper.TOTAL_CALLS[i]) for (_, i), made in counts.items())
    lines.append(["All checks", *totals])
    lines.append(["Operations", *(f"{run['operations']:,}" for run in runs.values())])
    yield "Checks over the whole run with the default contexts. The paper's are in brackets."
    yield markdown_table(["", *(title for title, _ in runs)], lines)


def _table_5(results: Figures) -> Iterator[str]:
    counted = results["instrumentation"]
    if counted:
        yield "From `bastion-policy stats`. The paper's are in brackets."
        lines = [
            [
                label,
                *(_beside(counted[a][key], theirs[paper.APPLICATIONS.index(a)]) for a in counted),
            ]
            for key, (label, theirs) in paper.INSTRUMENTATION.items()
        ]
        yield markdown_table(["", *counted], lines)


def _start_up(results: Figures) -> Iterator[str]:
    if results.get("start_up"):
        yield f"Elapsed time of `nginx -t`. The paper's monitor adds about {paper.START_UP_MS} ms."
        lines = [
            [results["columns"][name]["heading"], _spread(each, "ms"), _spread(each, "added_ms")]
            for name, each in results["start_up"].items()
        ]
        yield markdown_table(["", "ms", "Added ms"], lines)


def _memory(results: Figures) -> Iterator[str]:
    if grown := results.get("memory"):
        yield "Resident KiB of the master and one worker, after the first tenth and at the end."
        lines = [
            [phase, *("{:,} → {:,}".format(*grown[build][phase]) for build in grown)]
            for phase in grown["plain"]
        ]
        yield markdown_table(["", *map(str.capitalize, grown)], lines)


def instruction_counts(counts: Figures, *, with_targets: bool = False) -> str:
    lines = []
    for name, each in counts.items():
        ratio, target = each["protected"] / each["plain"], goals.INSTRUCTION_RATIOS[name]
        line = [each["title"], f"{each['plain']:,}", f"{each['protected']:,}", _ratio(ratio)]
        lines.append([*line, f"{target:.2f}", _verdict(ratio <= target)] if with_targets else line)
    headings = ["Work", "Plain", "Protected", "Over plain"]
    return markdown_table([*headings, "Target", ""] if with_targets else headings, lines)


def _instructions(results: Figures) -> Iterator[str]:
    if counts := results.get("instructions"):
        yield "In user space, as callgrind counts them, with no monitor."
        yield instruction_counts(counts)


def _scaling(results: Figures) -> Iterator[str]:
    if rates := results.get("scaling"):
        yield "Checks a second by one monitor, of one call in a loop. No process is tied to a core."
        lines = [
            [title, _spread(each, "one"), _spread(each, "two"), _spread(each, "ratio", _ratio)]
            for title, each in rates.items()
        ]
        yield markdown_table(["", "One process", "Two processes", "Ratio"], lines)


def _freed_memory(results: Figures) -> Iterator[str]:
    if sizes := results.get("freed"):
        yield "Resident MiB of a program with 200 MB of 1 KB strings, any of which could be a path."
        lines = [
            [moment, *(f"{each[key] / 1024:.1f}" for each in sizes.values())]
            for key, moment in (("held_kib", "Held"), ("freed_kib", "Freed and trimmed"))
        ]
        yield markdown_table(["", *map(str.capitalize, sizes)], lines)


def _build_time(results: Figures) -> Iterator[str]:
    if times := results.get("build"):
        lines = [
            [clock, f"{plain:.0f} s", f"{protected:.0f} s", f"{protected / plain:.2f}"]
            for clock, (plain, protected) in times.items()
        ]
        yield markdown_table(["`configure` and `make`", "Plain", "Protected", "Ratio"], lines)


def _targets(results: Figures) -> Iterator[str]:
    titles = {"start-up": "Start-up of nginx", "freed": "200 MB of strings, freed"}
    titles["scaling"] = "One call in a loop"
    titles |= {name: workload["title"] for name, workload in results["workloads"].items()}
    for name, counts in results.get("instructions", {}).items():
        titles[f"instructions/{name}"] = counts["title"]
    headings = {column.name: column.heading for column in COLUMNS}
    lines = [
        [
            titles[each["workload"]],
            headings[each["column"]],
            each["figure"],
            _ratio(each["measured"]),
            f"{each['target']:g}",
            _verdict(each["met"]),
        ]
        for each in results["targets"]
    ]
    if lines:
        yield markdown_table(["Workload", "Column", "Figure", "Measured", "Target", ""], lines)


def _missing(results: Figures) -> Iterator[str]:
    lines = [f"- `{name}`: {reason}" for name, reason in results["left_out"].items()]
    lines += [
        f"- `{column}` failed on {workload['title']}: {figures['failed'].splitlines()[0]}"
        for workload in results["workloads"].values()
        for column, figures in workload["columns"].items()
        if "failed" in figures
    ]
    if lines:
        yield "\n".join(lines)


def _preamble(results: Figures) -> str:
    machine, effort = results["machine"], results["effort"]
    return (
        f"From `{results['command']}` on {machine['cpu']}, {machine['cores']} cores,"
        f" {machine['system']}, Linux {machine['kernel']}; the load average before it was"
        f" {machine['load']:.1f}. Each figure is a median, with its quartiles, of"
        f" {effort['paired_rounds']} paired rounds for CPU time and {effort['solo_rounds']}"
        " alone for throughput and latency. CPU time and memory include the monitor."
    )


def _overhead(results: Figures) -> Iterator[str]:
    if results["workloads"]:
        yield f"![CPU overhead of each column]({CHART})"
        yield "Quartiles are in brackets, and stand alone where the opening table has the median."
        yield from _tables_3_and_7(results, False)


def readme_section(results: Figures) -> str:
    table = _cpu_ratios(results, _README_COLUMNS)
    return table or "The last run did not measure the default contexts."


def markdown(results: Figures, *, with_targets: bool = True) -> str:
    """The targets are for developers, so the page in docs/ is made without them."""
    sections = {
        "Targets": _targets(results) if with_targets else [],
        "Overhead (the paper's Figure 3 and Table 3)": _overhead(results),
        "Instructions": _instructions(results),
        "Sensitive calls (Table 4)": _table_4(results),
        "Instrumentation (Table 5)": _table_5(results),
        "With the file calls checked too (Table 7)": _tables_3_and_7(results, True),
        "Start-up": _start_up(results),
        "Several cores": _scaling(results),
        "Growth of nginx's memory": _memory(results),
        "Freed memory": _freed_memory(results),
        "Build time of nginx": _build_time(results),
        "Left out": _missing(results),
    }
    parts = [*_summary(results), _preamble(results)]
    for title, section in sections.items():
        if paragraphs := list(section):
            parts += [f"## {title}", *paragraphs]
    return "\n\n".join(parts)
