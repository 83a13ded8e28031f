"""Every row of the campaign is as it declares, with both controls, and the command reports it."""

import os
import signal
import sys

import pytest

from attacks.campaign import nginx_steps
from attacks.campaign.model import Row, Seen
from attacks.campaign.play import COLUMNS, expected, play
from attacks.campaign.table import ROWS
from attacks.model import Result
from attacks.table import ALL
from benchmarks.toolchain import PROTECTED, ROOT

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it changes users or mounts")


def case(row):
    built_anyway = row.program in ("nginx", "vsftpd") and row.toolchain is PROTECTED
    marks = [] if built_anyway else [pytest.mark.long]
    return pytest.param(row, id=row.name, marks=marks + [needs_root] * row.needs_root)


@pytest.mark.applications
@pytest.mark.parametrize("row", [case(row) for row in ROWS])
def test_row_is_as_declared(row):
    for column in COLUMNS:
        outcome = play(row, column)
        assert outcome.result is expected(row, column), f"{column.name}: {outcome}"


def test_each_row_has_its_own_name_and_description():
    assert len({row.name for row in ROWS}) == len(ROWS)
    assert len({row.mechanism for row in ROWS} - {""}) == len(ROWS)


@pytest.mark.applications
def test_a_crash_is_not_a_block():
    def crash(trial):
        nginx_steps.start(trial)
        master, worker = trial.first_process(), nginx_steps.ready_worker(trial)
        os.kill(master, signal.SIGKILL)
        os.kill(worker, signal.SIGKILL)
        return Seen.NEITHER

    assert play(Row(crash, "nginx-crash", "nothing"), ALL).result is Result.CRASHED


def campaign(workspace, *arguments):
    environment = {"PYTHONPATH": os.fspath(ROOT)}
    return workspace.run(sys.executable, "-m", "attacks.campaign", *arguments, env=environment)


@pytest.mark.applications
def test_the_command_gives_the_monitors_reason(workspace):
    printed = campaign(workspace, "nginx-upstream-port").assert_ok().stdout
    cells = [cell.strip() for cell in printed.splitlines()[2].split("|")]
    assert cells[3:6] == ["effect", "passes", "stopped"]
    assert cells[6].startswith("connect: ")


@pytest.mark.applications
def test_the_command_fails_when_a_row_gets_through(workspace):
    result = campaign(workspace, "nginx-upstream-port", "--monitor-option=--mode=audit")
    assert result.status == 1
    assert "nginx-upstream-port: not stopped" in result.stderr


def test_the_command_names_an_unknown_row(workspace):
    result = campaign(workspace, "nothing")
    assert (result.status, result.stdout) == (1, "")
    assert "no row nothing" in result.stderr
