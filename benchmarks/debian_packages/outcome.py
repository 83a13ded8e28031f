"""What is kept of one build of a package, and of its tests."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.output import write_whole
from benchmarks.progress import StepError
from benchmarks.suites import Verdicts

GRADES = ("constant", "tracked", "input", "partial", "unchecked")


@dataclass
class Outcome:
    version: str
    compiler: str  # A fingerprint of the tools that built it, and the build profiles.
    failed_step: str | None = None  # "compile" or "package"
    build_system: str = ""
    probes: dict[str, str] = field(default_factory=dict)  # The numbers in each config.h.
    without_policy: list[str] = field(default_factory=list)  # Files in the binary packages.
    grades: dict[str, int] = field(default_factory=dict)  # Arguments, in those that have one.

    tested_with: str | None = None  # The command.
    monitor: str = ""  # Its fingerprint.
    status: int | None = None
    verdicts: Verdicts = field(default_factory=dict)
    checked: int | None = None  # None if the monitor wrote no summary.
    violations: int = 0
    unverified: int = 0

    @classmethod
    def read(cls, file: Path) -> Self | None:
        if not file.exists():
            return None
        try:
            return cls(**json.loads(file.read_text()))
        except (ValueError, TypeError) as error:
            raise StepError(f"{file} is damaged ({error}); remove it") from error

    def write(self, file: Path) -> None:
        write_whole(file, json.dumps(asdict(self), indent=1) + "\n")
