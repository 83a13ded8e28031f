"""The monitor as a launcher: what it refuses to start, and what it passes through."""

import os
import pty
import select
import signal
import time
from pathlib import Path

import pytest

from benchmarks.report import Report
from benchmarks.toolchain import MONITOR
from harness import TIMEOUT
from monitor_programs import build


@pytest.fixture(scope="module")
def program(module_workspace):
    return build(module_workspace, "launched")


@pytest.fixture(scope="module")
def plain(module_workspace):
    return build(module_workspace, "launched", protected=False)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def spoiled(workspace, program, change):
    image = bytearray(program.read_bytes())
    copy = workspace.path / "spoiled"
    copy.write_bytes(change(image, image.rindex(b"BASTION\x1a")))
    copy.chmod(0o755)
    return copy


def flipped(image, offset):
    image[offset] ^= 0x40
    return image


def assert_refused(result, status, message):
    assert (result.status, result.stdout) == (status, ""), str(result)
    assert result.stderr.startswith("bastion: ")
    assert message in result.stderr


def test_a_program_that_cannot_be_run(workspace, program, plain):
    assert_refused(workspace.monitor("./absent"), 127, "No such file")
    assert_refused(workspace.monitor("absent-from-the-path"), 127, "No such file")
    assert_refused(workspace.monitor(workspace.path), 126, "Is a directory")
    copy = spoiled(workspace, program, lambda image, _: image)
    assert workspace.monitor(copy.name, env={"PATH": ":"}).assert_clean().stdout == "ran\n"
    copy.chmod(0o644)
    assert_refused(workspace.monitor(copy), 126, "Permission denied")
    assert_refused(workspace.monitor(plain), 125, "bastion-cc")
    script = workspace.write("script", "#!/bin/sh\necho ran\n")
    script.chmod(0o755)
    assert_refused(workspace.monitor(script), 125, "bastion-cc")


DAMAGE = {
    "truncated": lambda image, policy: image[: policy + 100],
    "version": lambda image, policy: flipped(image, policy + 8),
    "damaged": lambda image, policy: flipped(image, policy + 100),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_bad_policy_never_runs(workspace, program, fault):
    copy = spoiled(workspace, program, DAMAGE[fault])
    assert_refused(workspace.monitor(copy), 125, fault)
    if fault != "truncated":  # The kernel itself may refuse that one.
        assert_refused(workspace.monitor(program, "executes", copy), 125, fault)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loud"], "unknown option --loud"),
        (["--mode", "loud"], "--mode"),
        (["--contexts", "loud"], "'loud'"),
        (["--sensitive", "+loud"], "'loud'"),
        (["--report", "absent/report"], "absent/report"),
    ],
)
def test_a_bad_option(workspace, program, options, message):
    assert_refused(workspace.monitor(program, options=options), 125, message)


def test_help_and_version(workspace):
    assert "--on-violation" in workspace.run(MONITOR, "--help").assert_ok().stdout
    assert workspace.run(MONITOR, "--version").assert_ok().stdout.startswith("bastion-monitor ")


def test_status_is_the_programs(workspace, program):
    result = workspace.monitor(program, "exits", "42")
    assert (result.status, result.stdout, result.stderr) == (42, "", "")
    assert result.report.summary["calls"]["mmap"] > 0
    shadow_stack = result.report.summary["shadow_stack"]
    assert shadow_stack["active"] != bool(shadow_stack["reason"])
    assert workspace.monitor(program, "raises", "10").status == 138


def test_the_program_inherits_just_what_it_would(workspace, program):
    setup = ["sh", "-c", 'exec 7</dev/null; exec env --ignore-signal=CHLD,HUP "$@"', "-"]
    command = [program, "describes_itself", "--strict", "two words"]
    alone = workspace.run(*setup, *command, stdin="input\n").assert_ok()
    monitored = workspace.run(*setup, MONITOR, *command, stdin="input\n").assert_ok()
    kept = [line for line in monitored.stdout.split("\n") if "SHSTK" not in line]
    assert (kept, monitored.stderr) == (alone.stdout.split("\n"), "input\n")


def test_closing_a_stream_is_seen_at_once(workspace, program):
    running = workspace.start_monitor(program, "closes_output")
    assert select.select([running.process.stdout], [], [], TIMEOUT)[0]
    assert running.process.poll() is None
    running.finish("x").assert_clean()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("scenario", ["listens", "waits"])
def test_a_signal_arrives_once(workspace, program, send, scenario):
    running = workspace.start_monitor(program, scenario)
    output = running.process.stdout
    output.readline()
    for number in [signal.SIGUSR1, signal.SIGHUP] * 10:
        send(running.process.pid, number)
        assert f"SIG{output.readline()}" == f"{number.name}\n"
    running.process.terminate()
    assert (output.read(), running.process.wait()) == ("TERM\n", 7)


def test_a_terminal_interrupts_stops_and_continues_it(workspace, program):
    shell, terminal = pty.fork()
    if shell == 0:
        os.chdir(workspace.path)
        os.execvp("sh", ["sh", "-mc", f"{MONITOR} {program} listens; echo stopped; read x; fg"])
    seen = b""

    def expect(text):
        nonlocal seen
        while text not in seen:
            assert select.select([terminal], [], [], TIMEOUT)[0], seen
            seen += os.read(terminal, 4096)

    try:
        expect(b"\n")
        pid = int(seen)
        os.write(terminal, b"\x03")
        expect(b"INT")
        os.write(terminal, b"\x1a")
        expect(b"stopped")
        os.write(terminal, b"\n")
        wait_until(lambda: state_of(pid) == "S")
        os.kill(pid, signal.SIGTERM)
        expect(b"TERM")
        assert seen.count(b"INT") == 1
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)


def test_it_stays_for_a_daemon_and_signals_that(workspace, program):
    running = workspace.start_monitor(program, "daemonizes")
    running.process.stdout.readline()
    running.process.terminate()
    result = running.finish()
    assert (result.status, result.stdout) == (3, "TERM\n")
    assert result.report.clean


def test_detach_returns_when_the_first_process_does(workspace, program):
    log = workspace.write("log", "")
    running = workspace.start_monitor(program, "daemonizes", log, options=["--detach"])
    assert running.finish().status == 3
    wait_until(lambda: log.read_text().endswith("\n"))
    status = Path(f"/proc/{int(log.read_text())}/status").read_text()
    monitor = int(status.split("TracerPid:")[1].split()[0])
    assert monitor not in (0, running.process.pid)
    os.kill(monitor, signal.SIGTERM)
    wait_until(lambda: state_of(monitor) == "Z")
    assert log.read_text().endswith("TERM\n")
    assert Report.read(running.report_path).clean
    assert workspace.monitor(program, "exits", "5", options=["--detach"]).status == 5


@pytest.mark.parametrize("command", [["daemonizes"], ["listens", "--detach"]])
def test_the_tree_dies_with_the_monitor(workspace, program, command):
    running = workspace.start_monitor(program, command[0], options=command[1:])
    pid = int(running.process.stdout.readline())
    running.process.kill()
    wait_until(lambda: state_of(pid) == "Z")


def test_enforce_blocks_and_audit_only_reports(workspace, program):
    marker = workspace.path / "marker"
    result = workspace.monitor(program, "violates", marker)
    violation = result.assert_blocked("call-type", "creat")
    assert result.stderr.startswith(f"bastion: blocked creat in launched (pid {violation['pid']})")
    assert not marker.exists()
    result = workspace.monitor(program, "violates", marker, options=["--mode", "audit"])
    assert result.assert_ok().report.summary["violations"] == 1
    assert marker.exists()


def test_what_a_violation_kills(workspace, program):
    result = workspace.monitor(program, "child_violates", "marker")
    assert (result.status, result.stdout) == (159, "")
    options = ["--on-violation", "process"]
    result = workspace.monitor(program, "child_violates", "marker", options=options)
    assert (result.status, result.stdout) == (159, "child ended with 137\n")


def test_strict_makes_an_unverified_call_a_violation(workspace, program):
    command = [program, "calls_from_generated_code", "2"]
    report = workspace.monitor(*command).assert_ok().report
    assert [event["syscall"] for event in report.unverified] == ["mprotect"] * 2
    assert report.summary["unverified"] == 2
    workspace.monitor(*command, options=["--strict"]).assert_blocked(syscall="mprotect")


@pytest.mark.parametrize(
    "wrapper",
    [
        '"$0" --report /dev/full "$@"',
        'ulimit -f 1; "$0" --report report "$@"',
        'mkfifo pipe; true <pipe & "$0" --report pipe "$@"',
    ],
    ids=["full-disk", "size-limit", "closed-pipe"],
)
def test_a_broken_report_does_not_end_enforcement(workspace, program, wrapper):
    command = [program, "calls_from_generated_code", "2000", "marker"]
    result = workspace.run("sh", "-c", wrapper, MONITOR, *command)
    assert result.status == 159, str(result)
    assert result.stderr.count("cannot write the report") == 1
    assert not (workspace.path / "marker").exists()
    Report.read(workspace.path / "report")  # It holds no half line.


def test_exec_of_an_unprotected_program(workspace, program, plain):
    result = workspace.monitor(program, "executes", plain, "violates", "marker").assert_clean()
    assert result.stdout == "survived\n"
    assert [event["program"] for event in result.report.named("unprotected-exec")] == [str(plain)]
    result = workspace.monitor(program, "executes", plain, options=["--unprotected-exec=refuse"])
    result.assert_blocked("exec", "execve")
    assert result.stdout == ""


def test_a_protected_program_under_an_unprotected_one_has_its_policy(workspace, program, plain):
    command = [program, "executes", plain, "executes", program, "violates", "marker"]
    workspace.monitor(*command).assert_blocked("call-type", "creat")
