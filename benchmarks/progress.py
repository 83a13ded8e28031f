"""Progress and errors, as every command here shows them."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn


class StepError(Exception):
    """A step failed. The text tells the user why."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def heading(text: str) -> None:
    say(f"\n==> {text}")


def run_logged(
    title: str,
    command: Sequence[str | Path],
    folder: Path,
    log: Path,
    *,
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> None:
    """Appends a long command's output to `log`, and prints a dot for every few seconds."""
    print(f"    {title} ", end="", file=sys.stderr, flush=True)
    started = time.monotonic()
    with (
        log.open("a") as output,
        subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process,
    ):
        while process.returncode is None:
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                print(".", end="", file=sys.stderr, flush=True)
    say(f" {time.monotonic() - started:.0f} s")
    if check and process.returncode != 0:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-25:])
        raise StepError(f"{title} failed. The end of {log}:\n{tail}")


def run_main(main: Callable[[], None]) -> NoReturn:
    try:
        main()
    except StepError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)
