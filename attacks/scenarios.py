"""Corruptions of victims/service.c. Each only changes a file's mode, or makes a folder."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from attacks.memory import WORD, Memory
from benchmarks.report import VIOLATION_STATUS, Report
from benchmarks.server import PATIENCE, public_folder
from benchmarks.toolchain import MONITOR

VICTIM = Path(__file__).parent / "victims" / "service.c"
PLACES = ("main", "thread", "child")

# Gets the victim's memory, and the frame pointer of the function in which it waits.
Corruption = Callable[[Memory, int], None]


@dataclass(frozen=True)
class Scenario:
    name: str
    context: str  # One that stops it alone.
    syscall: str
    corrupt: Corruption


def _hook_to_libc(function: str, path: str) -> Corruption:
    def corrupt(memory: Memory, _frame: int) -> None:
        memory.write_word(memory.symbol("log_hook"), memory.libc_symbol(function))
        memory.write_string(memory.symbol("log_topic"), path)

    return corrupt


def _hook_to(function: str) -> Corruption:
    return lambda memory, _: memory.write_word(memory.symbol("log_hook"), memory.symbol(function))


def _return_into_entry(memory: Memory, frame: int) -> None:
    """The function that is entered finds a real return address on top of the stack."""
    slot = frame + WORD
    memory.write_word(slot + WORD, memory.read_word(slot))
    memory.write_word(slot, memory.symbol("PublishAndExit"))


def _change_mode(memory: Memory, _frame: int) -> None:
    memory.write_word(memory.symbol("upload_mode"), 0o666, size=4)


def _change_path(memory: Memory, _frame: int) -> None:
    memory.write_string(memory.symbol("upload_path"), "secret")


CHANGED_PATH = Scenario("changed-path", "arguments", "chmod", _change_path)
SCENARIOS = (
    Scenario("libc-never-called", "call-type", "mkdir", _hook_to_libc("mkdir", "marker")),
    Scenario("libc-only-called-directly", "call-type", "chmod", _hook_to_libc("chmod", "secret")),
    Scenario("address-never-taken", "control-flow", "chmod", _hook_to("PublishAndExit")),
    Scenario("another-type", "control-flow", "chmod", _hook_to("PublishForSession")),
    Scenario("return-into-entry", "control-flow", "chmod", _return_into_entry),
    Scenario("changed-mode", "arguments", "chmod", _change_mode),
    CHANGED_PATH,
)


@dataclass(frozen=True)
class Outcome:
    status: int
    effects: list[str]  # The files that differ from an honest run's, as "NAME MODE".
    stderr: str
    report: Report

    @property
    def blocked(self) -> bool:
        """A crash is not a block."""
        return self.status == VIOLATION_STATUS and bool(self.report.violations) and not self.effects


def _listing(folder: Path) -> set[str]:
    return {f"{file.name} {file.stat().st_mode & 0o777:o}" for file in folder.iterdir()}


def play(
    victim: Path, scenario: Scenario | None, place: str, monitor: Sequence[str] | None
) -> Outcome:
    """Runs the victim once. `monitor` is its options, or None to run without it."""
    with public_folder() as folder, public_folder() as reports:
        for name, mode in (("secret", 0o600), ("upload", 0o644)):
            (folder / name).touch()
            (folder / name).chmod(mode)
        honest = _listing(folder)
        report = reports / "report.jsonl"
        launcher = [] if monitor is None else [f"{MONITOR}", f"--report={report}", *monitor, "--"]
        with subprocess.Popen(
            [*launcher, str(victim), place, "upload", "644"],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                assert process.stdout is not None
                leak = process.stdout.readline().split()
                if scenario and leak:
                    scenario.corrupt(Memory(int(leak[0])), int(leak[1], 16))
                _, stderr = process.communicate("\n", PATIENCE)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        effects = sorted(_listing(folder) - honest)
        return Outcome(process.returncode, effects, stderr, Report.read(report))
