"""A program that is no server: it sets itself up, waits for one request, and ends."""

import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks.server import Server


class PausedProgram(Server):
    """The program opens the pipe `request` in its folder, prints "ready", and reads to the end."""

    def __init__(self, command: Sequence[str], folder: Path, monitor: Sequence[str] | None) -> None:
        super().__init__(folder, monitor, ())
        self._command = list(command)
        os.mkfifo(folder / "request")
        # A pipe that is open at both ends here can be opened by the program without waiting.
        self._request = (folder / "request").open("r+b", buffering=0)

    def command(self) -> list[str]:
        return self._command

    def ready(self) -> bool:
        return "ready" in self.output()

    def __exit__(self, *details: object) -> None:
        self._request.close()
        super().__exit__(*details)

    def finish(self, request: bytes = b"") -> None:
        """Sends the request, and waits for the program to end."""
        self._request.write(request)
        self._request.close()
        self.wait()
