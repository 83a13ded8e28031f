"""What running processes use, as /proc tells it."""

import contextlib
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


def process_cpu_seconds(*pids: int) -> float:
    """Unlike `cpu_seconds`, it counts the threads that have ended."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid gives it.
    return total


def resident_kib(*pids: int) -> int:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^VmRSS:\s*(\d+)", statuses, re.MULTILINE)))


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
