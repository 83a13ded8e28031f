"""A server on loopback, with or without the monitor, in a folder of its own."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from benchmarks.progress import StepError
from benchmarks.report import Report
from benchmarks.toolchain import MONITOR

HOST = "127.0.0.1"

# Only a hang should reach this, however busy the machine.
PATIENCE = 90


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def as_ordinary_user() -> list[str]:
    """The prefix with which root runs a command as `nobody`."""
    user = pwd.getpwnam("nobody")
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


@contextlib.contextmanager
def public_folder() -> Iterator[Path]:
    """A temporary folder that still works for a program that has become `nobody`."""
    # SQLite's suite leaves tests out if its path has an underscore.
    while "_" in Path((made := tempfile.TemporaryDirectory(prefix="bastion-")).name).name:
        made.cleanup()
    with made as name:
        folder = Path(name)
        folder.chmod(0o755)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        yield folder


class Server:
    """As a context manager, it is started on entry and leaves no process behind on exit."""

    def __init__(self, folder: Path, monitor: Sequence[str] | None, prefix: Sequence[str]) -> None:
        """`monitor` is its options, or None to run without it. `prefix` is, say, a taskset."""
        self.folder = folder
        self.port = free_port()
        self.monitored = monitor is not None
        self._launcher = list(prefix)
        self._report = folder / "report.jsonl"
        self._output = folder / "output.log"
        if monitor is not None:
            # A copy, since the checkout may be out of reach of the user that `prefix` becomes.
            copy = shutil.copy(MONITOR, folder)
            self._launcher += [str(copy), "--report", str(self._report), *monitor, "--"]

    def command(self) -> list[str]:
        raise NotImplementedError

    def launch_command(self) -> list[str]:
        return [*self._launcher, *self.command()]

    def ready(self) -> bool:
        raise NotImplementedError

    def alive(self) -> bool:
        return self.process.poll() is None

    def ask_to_stop(self) -> None:
        self.process.terminate()

    def __enter__(self) -> Self:
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                self.launch_command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            self.wait_until(self.ready, "the server to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = not self.alive()
            if condition():
                return
            if ended or time.monotonic() > deadline:
                state = f"it ended with status {self.process.returncode}" if ended else "timed out"
                raise StepError(f"waiting for {what}: {state}\n{self.output()}")
            time.sleep(0.02)

    def wait(self) -> Report:
        self.process.wait(PATIENCE)
        return Report.read(self._report)

    def stop(self) -> Report:
        self.ask_to_stop()
        return self.wait()
