"""Changes one value in a real program that it starts, and shows whether the monitor stops that."""

import argparse
import os
import subprocess
from collections.abc import Mapping, Sequence

from attacks.campaign.model import Row
from attacks.campaign.play import COLUMNS, expected, play
from attacks.campaign.table import ROWS
from attacks.model import Column, Ending, Outcome, Result
from attacks.selection import select_rows
from attacks.table import ALL, UNCORRUPTED
from benchmarks.output import markdown_table, replace_section
from benchmarks.progress import StepError, require, run_main, say
from benchmarks.report import Report
from benchmarks.toolchain import ROOT

Results = Mapping[Row, Mapping[Column, Outcome]]

_WORDS = {
    Result.EFFECT: "effect",
    Result.BLOCKED: "stopped",
    Result.PASSED: "passes",
    Result.CRASHED: "failed",
    Result.NO_EFFECT: "no effect",
    Result.UNAVAILABLE: "not run",
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m attacks.campaign", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a row, a pattern, or a program such as sshd")
    add("--list", action="store_true", help="say what each row does, and run nothing")
    add("--monitor-option", action="append", default=[], metavar="OPTION", help="as =--strict")
    add("--verbose", action="store_true", help="print what each protected program wrote")
    add("--docs", action="store_true", help="rewrite the campaign's tables in docs/attacks.md")
    arguments = parser.parse_args()
    if arguments.docs and arguments.names:
        parser.error("--docs needs every row")
    return arguments


def _play_cell(row: Row, column: Column, options: Sequence[str]) -> Outcome:
    """A row that cannot be played fails the command, but is no reason to lose the others."""
    problem = "it needs root"
    if not row.needs_root or os.geteuid() == 0:
        try:
            return play(row, column, options)
        except (StepError, OSError, EOFError, LookupError, subprocess.SubprocessError) as error:
            problem = str(error) or repr(error)
    return Outcome(Result.UNAVAILABLE, Ending(0, problem), Report([]))


def _reason(row: Row, cells: Mapping[Column, Outcome]) -> str:
    """What the monitor objected to. An objection to the unchanged program comes first."""
    for column in (UNCORRUPTED, ALL):
        report = cells[column].report
        for event in report.violations or report.unverified:
            return f"{event['syscall']}: {event['reason']}"
    return f"Known gap: {row.gap}" if row.gap else ""


def _table(results: Results) -> str:
    lines = [
        [row.name, row.kind, *(_WORDS[cells[each].result] for each in COLUMNS), _reason(row, cells)]
        for row, cells in results.items()
    ]
    headings = ["Row", "Changes", "Unprotected", "Uncorrupted", "Protected", "The monitor's reason"]
    stopped = sum(cells[ALL].result is Result.BLOCKED for cells in results.values())
    return f"{markdown_table(headings, lines)}\n\nStopped: {stopped} of {len(results)}."


def _mechanisms(rows: Sequence[Row]) -> str:
    return "\n".join(f"- `{row.name}`: {row.mechanism}" for row in rows)


def _surprise(row: Row, column: Column, outcome: Outcome) -> str:
    if column is ALL and outcome.result is Result.EFFECT:
        return f"{row.name}: not stopped"
    return f"{row.name}, {'protected' if column is ALL else column.name}: {outcome}"


def main() -> None:
    arguments = _arguments()
    rows = select_rows(ROWS, arguments.names, lambda row: row.program)
    if arguments.list:
        print(_mechanisms(rows))
        return
    # Servers that have dropped root must be able to read what the rows write.
    os.umask(0o022)
    results = {}
    for number, row in enumerate(rows, 1):
        say(f"[{number}/{len(rows)}] {row.name}")
        results[row] = {each: _play_cell(row, each, arguments.monitor_option) for each in COLUMNS}
        if arguments.verbose:
            say(str(results[row][ALL]))
    print(_table(results))
    surprises = [
        _surprise(row, column, outcome)
        for row, cells in results.items()
        for column, outcome in cells.items()
        if outcome.result is not expected(row, column)
    ]
    require(not surprises, "\n".join(["these rows are not as they declare:", *surprises]))
    if arguments.docs:
        page = ROOT / "docs" / "attacks.md"
        replace_section(page, "campaign results", _table(results))
        replace_section(page, "campaign rows", _mechanisms(rows))


if __name__ == "__main__":
    run_main(main)
