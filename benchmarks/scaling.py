"""How many checks a second one monitor makes for one busy process, and for two."""

import subprocess
from pathlib import Path

from benchmarks import programs
from benchmarks.columns import CALL_LOOP
from benchmarks.compare import Effort, Figures, spread
from benchmarks.progress import heading, require
from benchmarks.toolchain import MONITOR, PROTECTED

_LAUNCHER = programs.Program("launch", (Path(__file__).with_name("launch.c"),))
# With `flow`, no verdict is kept.
_OPTIONS = {"Known verdicts": [], "Full checks": ["--contexts=all"]}


def _checks_a_second(processes: int, options: list[str], seconds: float) -> float:
    launcher, loop = (programs.build(each, PROTECTED) for each in (_LAUNCHER, CALL_LOOP))
    script = f'echo {seconds} | "$0" & ' * processes + "wait"
    command: list[str | Path] = [MONITOR, *options, launcher, "sh", "-c", script, loop]
    done = subprocess.run(command, capture_output=True, text=True)
    rounds = [words for line in done.stdout.splitlines() if len(words := line.split()) > 1]
    require(done.returncode == 0 and len(rounds) == processes, f"a loop failed\n{done.stderr}")
    return sum(int(calls) / float(elapsed) for calls, elapsed, _ in rounds)


def measure(effort: Effort) -> dict[str, Figures]:
    heading("One busy process, and two")
    results = {}
    for title, options in _OPTIONS.items():
        pairs = [
            [_checks_a_second(processes, options, effort.seconds) for processes in (1, 2)]
            for _ in range(effort.paired_rounds)
        ]
        results[title] = {
            "one": spread([one for one, _ in pairs]),
            "two": spread([two for _, two in pairs]),
            "ratio": spread([two / one for one, two in pairs]),
        }
    return results
