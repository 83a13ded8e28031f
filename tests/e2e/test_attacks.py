"""Every row of attacks/run does what it declares, and the command reports it."""

import json
import os
import sys

import pytest

from attacks import table
from attacks.model import CONTEXTS, Result, Row
from attacks.nginx_target import NginxMaster
from attacks.play import play
from benchmarks.toolchain import ROOT

RUNS_IN_A_ROW = 20
PAPER = [row for row in table.ROWS if row.group == "paper"]


def cases(rows):
    on_nginx = {True: [pytest.mark.applications], False: []}
    return [
        pytest.param(row, id=row.name, marks=on_nginx[isinstance(row.target, NginxMaster)])
        for row in rows
    ]


def named(name):
    return next(row for row in table.ROWS if row.name == name)


@pytest.mark.parametrize("row", cases(table.ROWS))
def test_row_is_as_declared(row):
    for column in table.COLUMNS:
        if column not in (table.CLANG_CFI, table.ALLOW_LIST):
            outcome = play(row, column)
            assert outcome.result in table.expected(row, column), f"{column.name}: {outcome}"


@pytest.mark.parametrize("row", cases(PAPER))
def test_paper_row_holds_wherever_things_are_mapped(row):
    for _ in range(RUNS_IN_A_ROW):
        for column, wanted in ((table.UNPROTECTED, Result.EFFECT), (table.ALL, Result.BLOCKED)):
            outcome = play(row, column)
            assert outcome.result is wanted, f"{column.name}: {outcome}"


def test_the_rows_are_those_of_table_6():
    sections = [row.section for row in PAPER]
    assert [sections.count(each) for each in dict.fromkeys(sections)] == [13, 1, 4, 9, 5]
    assert len({row.name for row in table.ROWS}) == len(table.ROWS)
    assert len({row.mechanism for row in table.ROWS} - {""}) == len(table.ROWS)
    for row in PAPER:
        assert not row.gap
        assert row.why or set(row.paper) == {*row.stopped_by} & {*CONTEXTS}, row.name


@pytest.mark.parametrize(
    ("name", "cfi", "allow_list"),
    [
        ("rop-plt", Result.EFFECT, Result.EFFECT),
        ("aocr-apache", Result.BLOCKED, Result.EFFECT),
        ("got-entry", Result.EFFECT, Result.BLOCKED),
    ],
)
def test_the_other_defences_are_really_on(name, cfi, allow_list):
    assert play(named(name), table.CLANG_CFI).result is cfi
    assert play(named(name), table.ALLOW_LIST).result is allow_list


def test_a_crash_is_not_a_block():
    def smash(scene):
        scene.memory.write_word(scene.frame + 8, 0)

    row = Row("smash", named("rop-plt").target, smash, ())
    assert play(row, table.ALL).result is Result.CRASHED


def replay(workspace, *arguments):
    environment = {"PYTHONPATH": os.fspath(ROOT)}
    return workspace.run(sys.executable, "-m", "attacks.replay", *arguments, env=environment)


def test_the_command_writes_its_rows(workspace):
    result = replay(workspace, "rop-own-*", "shmat", "--json", "rows.json").assert_ok()
    rows = json.loads((workspace.path / "rows.json").read_text())
    assert [(row["name"], row["group"], row["unprotected"], row["all"]) for row in rows] == [
        ("rop-own-function", "paper", "effect", "blocked"),
        ("rop-own-call", "paper", "effect", "blocked"),
        ("shmat", "beyond", "effect", "blocked"),
    ]
    assert all(row["name"] in result.stdout for row in rows)


def test_the_command_fails_when_a_row_gets_through(workspace):
    result = replay(workspace, "rop-plt", "--columns=all", "--monitor-option=--mode=audit")
    assert result.status == 1
    assert "rop-plt, all: effect" in result.stderr


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [("nothing", "no row nothing"), ("--columns=x", "no column 'x'"), ("--json=a/b", "no folder")],
)
def test_the_command_names_a_bad_argument(workspace, argument, complaint):
    result = replay(workspace, argument)
    assert (result.status, result.stdout) == (1, "")
    assert complaint in result.stderr
