"""Builds one program, and tries every change of its path and its mode at every resting place."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.toolchain import POLICY, PROTECTED, Toolchain

from .change import ARGUMENTS
from .program import Program
from .run import TIMEOUT, Outcome, run

GRADES = ("constant", "tracked", "input", "partial", "unchecked")  # Strongest first.


@dataclass(frozen=True)
class Change:
    """A change that takes effect without the monitor, and what became of it with the monitor."""

    program: Program
    place: int
    argument: str
    grade: str
    stopped: bool

    @property
    def precedes_input(self) -> bool:
        """Whether the value comes in afresh from the kernel or a library further on."""
        return any(self.argument in step.inputs for step in self.program.steps[self.place + 1 :])

    @property
    def is_promised(self) -> bool:
        """Whether the grade says that this change is caught."""
        if self.grade == "input":
            return not self.precedes_input
        return self.grade in ("constant", "tracked")

    def __str__(self) -> str:
        step = self.program.steps[self.place].name
        return f"{self.program}: {self.argument} ({self.grade}) in step {self.place}, {step}"


@dataclass
class Trial:
    program: Program
    grades: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    # What the monitor said, if it did not let the unchanged program through.
    kill: str | None = None
    # Builds and runs that ended in a way from which nothing can be concluded.
    errors: list[str] = field(default_factory=list)


def build(program: Program, folder: Path, toolchain: Toolchain = PROTECTED) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in program.files.items():
        (folder / name).write_text(text)
    sources = [name for name in program.files if name.endswith(".c")]
    _output_of([*toolchain.cc, program.level, "-g", "-pthread", *sources, "-o", "program"], folder)
    return folder / "program"


def grades_of(binary: Path) -> dict[str, str]:
    """The grades of chmod's arguments: the weakest, if the compiler has copied the call."""
    sites = json.loads(_output_of([str(POLICY), "show", "--json", str(binary)], binary.parent))
    calls = [site["arguments"] for site in sites["sites"] if site["syscall"] == "chmod"]
    return {
        name: max(
            (each["grade"] for call in calls for each in call if each["name"] == name),
            key=GRADES.index,
        )
        for name in ARGUMENTS
    }


def try_program(program: Program, folder: Path) -> Trial:
    trial = Trial(program)
    try:
        binary = build(program, folder)
        trial.grades = grades_of(binary)
        if (alone := run(binary, monitored=False)).outcome is not Outcome.INTENDED:
            raise RuntimeError(f"unchanged and without the monitor, {alone}")
        if (watched := run(binary, monitored=True)).outcome is not Outcome.INTENDED:
            trial.kill = str(watched)
            return trial
        for place in range(len(program.steps)):
            for argument in ARGUMENTS:
                _try_change(trial, binary, place, argument)
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        trial.errors.append(str(error))
    return trial


def _try_change(trial: Trial, binary: Path, place: int, argument: str) -> None:
    alone = run(binary, False, place, argument)
    if alone.outcome is Outcome.INTENDED:
        return  # The optimiser keeps the value in a register, or has folded it away.
    watched = run(binary, True, place, argument)
    stopped = watched.outcome is Outcome.BLOCKED
    if alone.outcome is Outcome.CORRUPTED and (stopped or watched.outcome is Outcome.CORRUPTED):
        trial.changes.append(
            Change(trial.program, place, argument, trial.grades[argument], stopped)
        )
    else:
        trial.errors.append(f"{argument} in step {place}: alone, {alone}; monitored, {watched}")


def _output_of(command: list[str], folder: Path) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout
