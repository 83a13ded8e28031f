"""What running processes use, as /proc tells it."""

import contextlib
import os
import re
import time
from pathlib import Path


def _per_task(pid: int, name: str) -> list[str]:
    """The named file of each thread, less those that end while they are being read."""
    texts = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append((task / name).read_text())
    return texts


def children(pid: int) -> list[int]:
    return [int(child) for text in _per_task(pid, "children") for child in text.split()]


def tree(pid: int) -> list[int]:
    return [pid, *(descendant for child in children(pid) for descendant in tree(child))]


def cpu_seconds(*pids: int) -> float:
    return sum(int(text.split()[0]) for pid in pids for text in _per_task(pid, "schedstat")) / 1e9


def tree_cpu_seconds(pid: int) -> float:
    """Of a process and its descendants, with their ended threads and the children they reaped."""
    total = 0.0
    for each in tree(pid):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            total += reaped + time.clock_gettime(~each << 3 | 2)  # As clock_getcpuclockid gives it.
    return total


def resident_kib(*pids: int) -> int:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^VmRSS:\s*(\d+)", statuses, re.MULTILINE)))


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
