"""With --fast, repeats of a checked call do not stop, and nothing else changes."""

import signal
from dataclasses import replace

import pytest

from attacks import gate, shadow_layout, table
from attacks.chain import libc_syscall_instruction
from attacks.memory import words
from attacks.model import Result
from attacks.nginx_target import NginxMaster
from attacks.play import play
from attacks.rows import fast_path as gate_rows
from benchmarks import recipes
from benchmarks.machine import HAS_PROTECTION_KEYS, NO_PROTECTION_KEYS
from benchmarks.nginx import Nginx
from benchmarks.toolchain import PROTECTED
from benchmarks.wrk import Load
from harness import EVERY_IDENTITY
from monitor_programs import build

FAST = ["--fast", "--strict"]
IN_TABLE = "--fast-tokens=table"
with_either_secret = pytest.mark.parametrize("tokens", ["--fast-tokens=auto", IN_TABLE])


@pytest.fixture(scope="module")
def program(module_workspace):
    return build(module_workspace, "hot_calls")


def listens(result):
    """How many stopped, and how many did not."""
    summary = result.assert_clean().report.summary
    return summary["calls"]["listen"], summary["fast"]


@pytest.mark.parametrize("identity", EVERY_IDENTITY, ids=lambda identity: identity.value)
def test_only_the_first_call_from_a_stack_stops(workspace, program, identity):
    result = workspace.monitor(program, "repeats", options=FAST, identity=identity)
    assert listens(result) == (1, 999)


@pytest.mark.parametrize("options", [["--strict"], [*FAST, "--contexts=all"]])
def test_otherwise_every_call_stops(workspace, program, options):
    assert listens(workspace.monitor(program, "repeats", options=options)) == (1000, 0)


@pytest.mark.parametrize(
    ("scenario", "counts"),
    [("fails", (1, 999)), ("varies_its_frame", (3, 997)), ("installs_a_filter", (1002, 999))],
)
def test_exact_counts(workspace, program, scenario, counts):
    assert listens(workspace.monitor(program, scenario, options=FAST)) == counts


@pytest.mark.parametrize(("scenario", "stops"), [("uses_threads", 4), ("forks", 3)])
def test_each_thread_and_child_learns(workspace, program, scenario, stops):
    stopped, fast = listens(workspace.monitor(program, scenario, options=FAST))
    assert stopped <= stops
    assert fast > 0  # Two cores may lose each other's counts.


@pytest.mark.parametrize("threaded", [[], ["threaded"]], ids=["alone", "threaded"])
def test_reads_and_messages_stop_only_if_they_name_a_peer(workspace, program, threaded):
    options = [*FAST, "--sensitive=read,sendto,recvfrom"]
    result = workspace.monitor(program, "converses", *threaded, options=options)
    calls = result.assert_clean().report.summary["calls"]
    assert (calls["sendto"], calls["recvfrom"]) == (2, 1001)
    assert calls["read"] < 10  # The loader reads too.


def test_a_new_program_gets_a_new_gate(workspace, program):
    result = workspace.monitor(program, "executes", program, "repeats", options=FAST)
    assert listens(result) == (2, 1998)


def test_a_full_gate_leaves_the_rest_to_the_monitor(workspace, program):
    stopped, fast = listens(workspace.monitor(program, "recurses", options=FAST))
    assert stopped + fast == 1010
    assert min(stopped, fast) > 100


@with_either_secret
@pytest.mark.parametrize("scenario", ["takes_signals", "cancels"])
def test_signals_find_no_thread_in_the_gate(workspace, program, scenario, tokens):
    workspace.monitor(program, scenario, options=[*FAST, tokens]).assert_clean()


def test_the_summary_says_where_the_tokens_are(workspace, program):
    def place(*options):
        result = workspace.monitor(program, "repeats", options=[*FAST, *options])
        assert listens(result) == (1, 999)
        return result.report.summary["fast_tokens"]

    assert place() == ("gate" if HAS_PROTECTION_KEYS else "table")
    assert place(IN_TABLE) == "table"
    demanded = workspace.monitor(program, "repeats", options=[*FAST, "--fast-tokens=gate"])
    assert demanded.status == (0 if HAS_PROTECTION_KEYS else 125)


def test_a_readable_gate_holds_no_secret():
    def search(scene):
        memory = scene.memory
        verdict = gate.verdict_for(memory, gate_rows.SYS_WRITE)
        code = memory.read(gate.span(memory).start, len(gate.span(memory)))
        found.append(words(verdict.token) in code)
        found.append(words(shadow_layout.base(memory))[3:6] in code)

    found = []
    play(replace(gate_rows.ROWS[0], corrupt=search), table.ALL, [IN_TABLE])
    assert found == [False, False]


@pytest.mark.parametrize(
    ("scenario", "options", "reason"),
    [
        ("recurses", [], "more than 64 frames"),
        ("installs_a_filter", [], "a seccomp filter of its own"),
        ("repeats", ["--contexts=all"], "origin and flow"),
    ],
)
def test_the_summary_says_why_a_hot_call_stops(workspace, program, scenario, options, reason):
    result = workspace.monitor(program, scenario, options=[*FAST, *options]).assert_clean()
    (cause,) = result.report.summary["not_fast"]
    assert cause["syscall"] == "listen"
    assert reason in cause["reason"]


@pytest.mark.skipif(not HAS_PROTECTION_KEYS, reason=NO_PROTECTION_KEYS)
def test_the_gate_cannot_be_read(workspace, program):
    assert workspace.monitor(program, "reads_the_gate", options=FAST).status == 128 + signal.SIGSEGV
    result = workspace.monitor(program, "reads_the_gate", "asking", options=FAST)
    result.assert_blocked("guard", "mprotect")


@with_either_secret
def test_the_gates_rows_meet_an_open_gate_and_lack_only_its_token(tokens):
    row = gate_rows.ROWS[0]
    # Only the first line stops, and the one that announces the pause.
    assert play(row, table.UNCORRUPTED, [tokens]).report.summary["calls"]["write"] == 2

    def with_the_token(scene):
        token = gate.token_for(scene.memory, gate_rows.SYS_WRITE)
        gate_rows.write_secret(scene, libc_syscall_instruction(scene), token)

    assert play(replace(row, corrupt=with_the_token), table.ALL, [tokens]).result is Result.EFFECT


@pytest.mark.parametrize("row", gate_rows.ROWS, ids=lambda row: row.name)
def test_the_gates_rows_are_blocked_with_the_tokens_in_the_table(row):
    outcome = play(row, table.ALL, [IN_TABLE])
    assert outcome.result is Result.BLOCKED, str(outcome)


@pytest.mark.parametrize(
    "row",
    [row for row in table.ROWS if not row.gap and not isinstance(row.target, NginxMaster)],
    ids=lambda row: row.name,
)
def test_every_row_is_still_blocked(row):
    if row.skip_reason:
        pytest.skip(row.skip_reason)
    outcome = play(row, table.ALL, ["--fast"])
    assert outcome.result is Result.BLOCKED, str(outcome)


@pytest.mark.applications
def test_nginx_accepts_without_stopping(workspace):
    built = recipes.build(recipes.NGINX, PROTECTED)
    with Nginx(built, workspace.path, monitor=FAST) as server:
        served = Load(server.url(), 1, keep_alive=False).finish()
        server.reload()
        report = server.stop()
    assert report.clean
    assert (served.bad_responses, served.socket_errors) == (0, 0)
    assert report.summary["calls"]["accept4"] < 10
    assert report.summary["fast"] >= served.requests - 10
