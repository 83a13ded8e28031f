"""What protection costs nginx, SQLite, vsftpd and Lua here, beside the BASTION paper's figures."""

import argparse
import dataclasses
import json
import os
import re
import shlex
import sys
from pathlib import Path

from benchmarks import (
    chart,
    compare,
    footprint,
    goals,
    instructions,
    machine,
    paper,
    programs,
    scaling,
    tables,
)
from benchmarks.columns import BASELINE, COLUMNS, Column, why_unavailable
from benchmarks.compare import Effort, Figures
from benchmarks.output import check_writable, make_folder, replace_section, write_whole
from benchmarks.progress import StepError, Targets, require, run_main, say
from benchmarks.toolchain import BUILD, PROTECTED, ROOT
from benchmarks.workloads import WORKLOADS, Workload

FORMAT = 1
FULL = Effort(paired_rounds=7, solo_rounds=3, seconds=1, starts=30)
QUICK = Effort(paired_rounds=2, solo_rounds=1, seconds=0.5, starts=5)

_SHORT = [*(workload.name for workload in WORKLOADS), "start-up"]
_LONG = ["scaling", "instructions", "freed", "memory", "build"]
_NGINX = ["keep-alive", "connections"]
_ALIASES = {"nginx": _NGINX, "cpu": _NGINX}
_CPU_COLUMNS = "noise,instrumented,arguments,allow-list"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add, known = parser.add_argument, [*_SHORT, *_LONG, *_ALIASES]
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; default all")
    add("--quick", action="store_true", help="few rounds, and only the plain and protected builds")
    add("--columns", metavar="LIST", help=f"all, or any of {', '.join(c.name for c in COLUMNS)}")
    add("--rounds", type=int, metavar="N", help=f"paired rounds; default {FULL.paired_rounds}")
    add("--output", type=Path, default=BUILD / "benchmarks", metavar="FOLDER", help="for results")
    add("--docs", action="store_true", help="also write the results into docs/ and the README")
    add("--from", dest="saved", type=Path, metavar="FILE", help="take an earlier results.json")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.saved and (arguments.names or arguments.columns or arguments.rounds):
        parser.error("--from measures nothing, so it takes no names, --columns or --rounds")
    return arguments


def _select_columns(arguments: argparse.Namespace) -> list[Column]:
    listed = arguments.columns or (_CPU_COLUMNS if "cpu" in arguments.names else None)
    if listed in (None, "all"):
        return [c for c in COLUMNS if listed or not (arguments.quick and c.needs_own_build)]
    names = {name.strip() for name in listed.split(",")}
    unknown = names - {column.name for column in COLUMNS}
    require(not unknown, f"no such column: '{min(unknown, default='')}'; see --help")
    return [column for column in COLUMNS if column is BASELINE or column.name in names]


def _empty_results(columns: list[Column], effort: Effort) -> Figures:
    # Where the files go is no part of the method.
    command = re.sub(r" --output[= ]('.*?'|\S+)", "", shlex.join(["benchmarks/run", *sys.argv[1:]]))
    return {
        "format": FORMAT,
        "command": command,
        "machine": machine.describe(),
        "effort": dataclasses.asdict(effort),
        "columns": {
            c.name: {
                "heading": c.heading,
                "files": c.files,
                "protected": bool(c.toolchain.linker_files),
            }
            for c in columns
            if not why_unavailable(c)
        },
        "left_out": {c.name: reason for c in columns if (reason := why_unavailable(c))},
        "workloads": {},
        "instrumentation": {},
        "targets": [],
    }


def _add_workload(
    results: Figures, workload: Workload, columns: list[Column], effort: Effort
) -> None:
    if workload.needs_root and os.geteuid() != 0:
        results["left_out"][workload.name] = "it needs root"
        return
    results["workloads"][workload.name] = {
        "title": workload.title,
        "operation": workload.operation,
        "unit": workload.unit,
        "columns": compare.measure(workload, columns, effort),
    }
    if application := paper.APPLICATION_OF.get(workload.name):
        statistics = programs.policy("stats", workload.build(PROTECTED))
        results["instrumentation"][application] = statistics["instrumentation"]


def _save(results: Figures, folder: Path) -> None:
    results["targets"] = goals.judge(results)
    write_whole(folder / "results.json", json.dumps(results, indent=1) + "\n")
    write_whole(folder / "results.md", f"# Benchmark results\n\n{tables.markdown(results)}\n")
    write_whole(folder / tables.CHART, chart.svg(results))


def _measure(arguments: argparse.Namespace, targets: Targets) -> Figures:
    names = [each for name in arguments.names for each in _ALIASES.get(name, [name])]
    names = names or (_SHORT if arguments.quick else _SHORT + _LONG)
    effort = QUICK if arguments.quick else FULL
    rounds = arguments.rounds or effort.paired_rounds
    effort = dataclasses.replace(
        effort, paired_rounds=rounds, solo_rounds=min(rounds, effort.solo_rounds)
    )
    wanted = _select_columns(arguments) if set(names) & set(_SHORT) else []
    results = _empty_results(wanted, effort)
    columns = [column for column in wanted if column.name in results["columns"]]
    for name in (each for each in _SHORT + _LONG if each in names):
        if name == "start-up":
            results["start_up"] = compare.measure_start_up(columns, effort)
        elif name == "scaling":
            results["scaling"] = scaling.measure(effort)
        elif name == "instructions":
            results["instructions"] = instructions.measure()
        elif name == "freed":
            results["freed"] = footprint.measure_freed_memory()
        elif name == "memory":
            results["memory"] = footprint.measure_memory(targets)
        elif name == "build":
            results["build"] = footprint.measure_build(targets)
        else:
            _add_workload(results, next(w for w in WORKLOADS if w.name == name), columns, effort)
        _save(results, arguments.output)  # So that an interruption loses one workload at most.
    return results


def _load(file: Path) -> Figures:
    try:
        results = dict(json.loads(file.read_bytes()))
        require(results["format"] == FORMAT, f"{file} is of another version")
        tables.markdown(results)
        chart.svg(results)
    except OSError as error:
        raise StepError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise StepError(f"{file} is not a results.json of benchmarks/run: {error!r}") from error
    return results


def write_docs(results: Figures, root: Path) -> None:
    """The README's figures are written with the page's, so that both come from one run."""
    page = root / "docs" / "performance.md"
    replace_section(page, "results", tables.markdown(results, with_targets=False))
    replace_section(root / "README.md", "cost", tables.readme_section(results))
    write_whole(page.with_name(tables.CHART), chart.svg(results))
    write_whole(page.with_suffix(".json"), json.dumps(results) + "\n")


def _require_protected_runs(results: Figures) -> None:
    failed = [
        f"{column} on {name}"
        for name, workload in results["workloads"].items()
        for column, figures in workload["columns"].items()
        if "failed" in figures and results["columns"][column]["protected"]
    ]
    require(not failed, f"a protected program failed: {', '.join(failed)}")


def main() -> None:
    arguments, targets = _arguments(), Targets()
    make_folder(arguments.output)
    check_writable(arguments.output / "results.json")
    results = _load(arguments.saved) if arguments.saved else _measure(arguments, targets)
    _save(results, arguments.output)
    print(tables.markdown(results))
    say(f"\nWrote results.md, results.json and {tables.CHART} in {arguments.output}")
    if arguments.docs:
        write_docs(results, ROOT)
    _require_protected_runs(results)
    targets.finish()


if __name__ == "__main__":
    run_main(main)
