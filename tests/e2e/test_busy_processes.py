"""Known verdicts and helper threads make checks cheaper, and change no result."""

import errno
import os
import signal

import pytest

from benchmarks.toolchain import CTL
from harness import Identity
from monitor_programs import CORRUPTED, FOLDER, assert_stopped, build, new_marker, overwriting
from operated_service import DENY_CHMOD, status_field, wait_until

CALLS = 1000
needs_helpers = pytest.mark.skipif(
    os.geteuid() != 0 or len(os.sched_getaffinity(0)) < 2,
    reason="helpers need CAP_SYS_PTRACE and two cores",
)
alone_and_crowded = pytest.mark.parametrize(
    "crowd",
    [pytest.param([], id="alone"), pytest.param(["crowded"], marks=needs_helpers, id="crowded")],
)


@pytest.fixture(scope="module")
def program(module_workspace):
    return build(module_workspace, "busy")


@pytest.fixture(autouse=True)
def marker(workspace):
    return new_marker(workspace)


def answer(running):
    return tuple(map(int, running.process.stdout.readline().split()))


def ask(running):
    print(file=running.process.stdin, flush=True)
    return answer(running)[1]


def test_every_repeated_check_is_counted(workspace, program):
    summary = workspace.monitor(program, "overwrites").assert_clean().report.summary
    assert (summary["calls"]["chmod"], summary["handovers"]) == (CALLS, 0)


@alone_and_crowded
def test_a_changed_number_is_blocked(workspace, program, crowd):
    env = overwriting(workspace, program, "mode", CORRUPTED)
    assert_stopped(workspace, "arguments", program, "overwrites", *crowd, env=env)


@alone_and_crowded
def test_a_changed_path_is_blocked(workspace, program, crowd):
    env = overwriting(workspace, program, "path", int.from_bytes(b"victim", "little"))
    victim = workspace.write("victim", "")
    workspace.monitor(program, "overwrites", *crowd, env=env).assert_blocked("arguments", "chmod")
    assert victim.stat().st_mode & 0o777 == 0o644
    workspace.run(program, "overwrites", *crowd, env=env).assert_ok()
    assert victim.stat().st_mode & 0o777 == 0o640


@alone_and_crowded
def test_a_changed_return_address_is_blocked(workspace, program, crowd):
    assert workspace.run(program, "forges_a_return", *crowd).stdout == "diverted"
    result = workspace.monitor(program, "forges_a_return", *crowd)
    result.assert_blocked("control-flow", "chmod")
    assert result.stdout == ""


@needs_helpers
@pytest.mark.parametrize("options", [[], ["--contexts=all"]], ids=["default", "all"])
@pytest.mark.parametrize("scenario", ["forks_and_loads", "starts_a_thread", "takes_signals"])
def test_a_process_does_not_notice_its_helper(workspace, program, scenario, options):
    result = workspace.monitor(program, scenario, "crowded", options=options).assert_clean()
    assert result.report.summary["handovers"] > 0


@needs_helpers
def test_helpers_work_under_process_one(workspace, program):
    monitor = workspace.monitor_path(Identity.ROOT)
    namespace = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    workspace.run(*namespace, monitor, program, "forks_and_loads", "crowded").assert_ok()


@needs_helpers
def test_a_violation_on_a_helper_ends_a_program_that_has_the_monitors_pid(workspace, program):
    env = overwriting(workspace, program, "mode", CORRUPTED)
    launcher = workspace.build(
        workspace.write(
            "launcher.c",
            "#include <unistd.h>\n"
            "int main(int argc, char** argv) { if (!fork()) execv(argv[1], argv + 1); pause(); }",
        )
    )
    command = [launcher, program, "overwrites", "crowded"]
    workspace.monitor(*command, options=["--same-pid"], env=env).assert_blocked("arguments")


@alone_and_crowded
def test_a_new_rule_applies_to_a_known_call(workspace, program, crowd):
    rules = workspace.write("rules.toml", "version = 1\n")
    options = ["--control=control", "--rules=rules.toml"]
    running = workspace.start_monitor(program, "obeys", *crowd, options=options)
    assert answer(running)[1] == 0
    rules.write_text(DENY_CHMOD + 'action = "EROFS"\n')
    workspace.run(CTL, options[0], "reload").assert_ok()
    assert ask(running) == errno.EROFS
    running.finish().assert_ok()


@needs_helpers
def test_a_helpers_process_can_be_inspected(workspace, program):
    running = workspace.start_monitor(program, "obeys", "crowded", options=["--control=control"])
    pid, _ = answer(running)
    for _ in range(3):
        assert " obeys " in workspace.run(CTL, "--control=control", "stack", str(pid)).stdout
        assert ask(running) == 0
    wait_until(lambda: status_field(pid, "State") == "S")
    os.kill(pid, signal.SIGTERM)
    assert running.finish().status == 128 + signal.SIGTERM


@needs_helpers
def test_a_helpers_process_gets_signals_and_dies_with_the_monitor(workspace, program):
    for sent, status in ((signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)):
        running = workspace.start_monitor(program, "obeys", "crowded")
        answer(running)
        running.process.send_signal(sent)
        assert running.process.stdout.read() == ""  # Both processes have closed the pipe.
        assert running.finish().status == status


def test_a_checked_path_stops_a_thread_once(workspace, program):
    stops = int(workspace.monitor(program, "starts_a_thread").assert_clean().stdout)
    assert CALLS <= stops < 1.5 * CALLS


def test_a_restarted_call_has_its_own_path_back(workspace):
    source = FOLDER / "busy.c"
    program = workspace.build(source, "-O2", "-pthread", "-fbastion-track-files")
    result = workspace.monitor(program, "restarts_an_open", options=["--sensitive=+@files"])
    assert result.assert_clean().report.summary["calls"]["openat"] > 10
