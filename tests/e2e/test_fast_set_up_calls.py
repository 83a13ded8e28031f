"""With --fast, hot calls that make descriptors and mappings do not stop either."""

import time

import pytest

from attacks.memory import Memory
from monitor_programs import FOLDER

OPTIONS = ["--fast", "--strict", "--sensitive=+@files"]
CALLS = 1000
FEW = 100  # Start-up makes some, and the gate learns such a call only once it has proved hot.
GATE_COPIES = range(0x3000_0000_0000 - (17 << 20), 0x3000_0000_0000 - (16 << 20))

PLUGIN = """
#include <sys/socket.h>
#include <unistd.h>
void repeat(int times) { while (times--) close(socket(AF_UNIX, SOCK_STREAM, 0)); }
"""


@pytest.fixture(scope="module")
def program(module_workspace):
    source = FOLDER / "hot_set_up_calls.c"
    return module_workspace.build(source, "-O2", "-pthread", "-fbastion-track-files")


def summary_of(workspace, *command, options=()):
    return workspace.monitor(*command, options=[*OPTIONS, *options]).assert_clean().report.summary


@pytest.mark.parametrize("tokens", ["--fast-tokens=auto", "--fast-tokens=table"])
@pytest.mark.parametrize("threaded", [[], ["threaded"]], ids=["alone", "threaded"])
@pytest.mark.parametrize(
    ("scenario", "calls"),
    [
        ("opens", ["openat"]),
        ("opens_from_new_places", ["openat"]),
        ("connects", ["socket", "connect"]),
        ("maps", ["mmap", "mprotect"]),
    ],
)
def test_repeats_do_not_stop(workspace, program, scenario, calls, threaded, tokens):
    summary = summary_of(workspace, program, scenario, *threaded, options=[tokens])
    assert all(summary["calls"][call] < FEW for call in calls), summary
    assert summary["fast"] > len(calls) * (CALLS - FEW)


def test_executable_memory_always_stops(workspace, program):
    summary = summary_of(workspace, program, "maps_code")
    causes = {each["syscall"]: each["reason"] for each in summary["not_fast"]}
    for call in ("mmap", "mprotect"):
        assert summary["calls"][call] >= CALLS // 2
        assert "executable" in causes[call]


def test_paths_that_never_repeat_fill_the_gate_and_then_stop(workspace, program):
    summary = summary_of(workspace, program, "opens_new_paths")
    assert summary["calls"]["openat"] >= CALLS
    assert any("no room" in each["reason"] for each in summary["not_fast"])


def test_a_path_that_has_been_unmapped_fails_as_usual(workspace, program):
    summary_of(workspace, program, "opens_an_unmapped_path")


def test_the_kernel_reads_a_path_that_no_thread_can_change(workspace, program):
    running = workspace.start_monitor(program, "waits_in_open", options=OPTIONS)
    memory = Memory(int(running.process.stdout.readline()))
    while (call := memory.waiting_call())[0] != "257":
        time.sleep(0.01)
    path = int(call[2], 16)
    assert path in GATE_COPIES
    assert memory.read(path, 5) == b"fifo\0"
    (workspace.path / "fifo").write_text("")
    assert running.finish().assert_clean().report.summary["calls"]["openat"] < FEW


def test_the_gates_copies_cannot_be_made_writable(workspace, program):
    command = (program, "makes_writable", hex(GATE_COPIES.start))
    workspace.run(*command).assert_ok()
    summary_of(workspace, program, "makes_writable", hex(1 << 32))
    workspace.monitor(*command, options=OPTIONS).assert_blocked("guard", "mprotect")


@pytest.mark.parametrize("protected", [True, False], ids=["protected", "plain"])
def test_a_plugins_calls_are_learnt_anew_after_each_load(workspace, program, protected):
    source = workspace.write("plugin.c", PLUGIN)
    # The copies have the same code, and each is mapped where the last one was.
    copies = [
        workspace.build(source, "-O2", "-shared", "-fPIC", protected=protected, name=f"{name}.so")
        for name in ("first", "second", "third")
    ]
    stops = [
        summary_of(workspace, program, "loads", *plugins)["calls"]["socket"]
        for plugins in (copies[:1], copies)
    ]
    assert stops[0] < FEW
    assert stops[1] == stops[0] + 2
