"""Runs one row under one column, and judges what came of it."""

import contextlib
import subprocess
from collections.abc import Sequence

from attacks.campaign.model import Row, Seen, Trial
from attacks.model import Column, Ending, Outcome, Result
from attacks.table import ALL, UNCORRUPTED, UNPROTECTED
from benchmarks.report import VIOLATION_STATUS, Report
from benchmarks.server import Server, public_folder
from benchmarks.toolchain import TRACKING_FILES

# The two controls, and the change made to a protected program.
COLUMNS = (UNPROTECTED, UNCORRUPTED, ALL)

# A client can notice that its server was stopped a moment before the monitor ends.
_SECONDS_TO_END = 10


def expected(row: Row, column: Column) -> Result:
    if column is UNCORRUPTED:
        return Result.PASSED
    return Result.EFFECT if column is UNPROTECTED or row.gap else Result.BLOCKED


def _final_report(server: Server, seen: Seen) -> Report:
    if not server.monitored:
        return Report([])
    if seen is Seen.NEITHER:
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.process.wait(_SECONDS_TO_END)
    return server.stop() if server.alive() else server.wait()


def _judge(column: Column, seen: Seen, ending: Ending, report: Report) -> Result:
    if seen is Seen.DIVERTED:
        return Result.EFFECT
    if ending.status == VIOLATION_STATUS and report.violations:
        return Result.BLOCKED
    if seen is Seen.NEITHER:
        return Result.CRASHED
    if column.corrupts:
        return Result.NO_EFFECT
    return Result.PASSED if report.clean else Result.CRASHED


def play(row: Row, column: Column, options: Sequence[str] = ()) -> Outcome:
    """`options` are further ones for the monitor."""
    files = ["--sensitive=+@files"] if row.toolchain is TRACKING_FILES else []
    monitor = None if column.monitor is None else [*files, *column.monitor, *options]
    toolchain = column.toolchain or row.toolchain
    with public_folder() as folder, contextlib.ExitStack() as processes:
        with contextlib.ExitStack() as cleanup:
            trial = Trial(toolchain, monitor, column.corrupts, folder, cleanup, processes)
            seen = row.run(trial)
        report = _final_report(trial.server, seen)
        ending = Ending(trial.server.process.poll() or 0, trial.server.output())
    return Outcome(_judge(column, seen, ending, report), ending, report)
