"""The real nginx as a victim. Its master is corrupted while it waits for a signal."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from attacks.memory import Memory
from attacks.model import Corruption, Ending, Scene, Stage
from benchmarks import recipes, usage
from benchmarks.server import PATIENCE, poll
from benchmarks.toolchain import CFI, LOOSE_CFI, Toolchain

_SYS_RT_SIGSUSPEND = "130"
_SYS_EPOLL_WAIT = "232"

_CONFIGURATION = """
daemon off;
pid run/nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path run/body;
  proxy_temp_path run/proxy;
  fastcgi_temp_path run/fastcgi;
  uwsgi_temp_path run/uwsgi;
  scgi_temp_path run/scgi;
  server {{ listen unix:{folder}/run/socket; return 204; }}
}}
"""


def _idle_processes(pid_file: Path) -> tuple[int, int] | None:
    """The master and its only worker, if both are waiting. A worker that gets a signal before
    its first wait does not act on it."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
        master = int(pid_file.read_text())
        (worker,) = usage.children(master)
        calls = [Memory(each).waiting_call()[0] for each in (master, worker)]
        if calls == [_SYS_RT_SIGSUSPEND, _SYS_EPOLL_WAIT]:
            return master, worker
    return None


def _is_running(process: subprocess.Popen[str]) -> bool:
    """Leaves it unreaped, so that the id of its process group stays ours."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def _wait_for(process: subprocess.Popen[str], condition: Callable[[], object]) -> None:
    if not poll(lambda: not _is_running(process) or condition()):
        raise subprocess.TimeoutExpired(process.args, PATIENCE)


@dataclass(frozen=True)
class NginxMaster:
    """After the corruption its worker exits, which wakes the master and has it start another."""

    def build(self, toolchain: Toolchain) -> Path:
        usable = LOOSE_CFI if toolchain is CFI else toolchain
        return recipes.program(recipes.NGINX, usable)

    def run(self, program: Path, stage: Stage, corrupt: Corruption | None) -> Ending:
        own = stage.folder / "run"
        own.mkdir()
        (own / "nginx.conf").write_text(_CONFIGURATION.format(folder=stage.folder))
        options = ["-p", f"{stage.folder}/", "-c", "run/nginx.conf", "-e", "run/error.log"]
        with stage.start(program, *options) as process:
            first = poll(lambda: _idle_processes(own / "nginx.pid"), lambda: _is_running(process))
            if first is None:
                raise RuntimeError(f"nginx did not start:\n{process.communicate('', PATIENCE)[0]}")
            master, worker = first
            if corrupt:
                corrupt(Scene(Memory(master), master))
            os.kill(worker, signal.SIGTERM)

            def child_died_of() -> list[str]:
                return re.findall(r"exited on signal (\d+)", (own / "error.log").read_text())

            if corrupt:
                _wait_for(process, lambda: stage.has_effect() or child_died_of())
            else:
                _wait_for(process, lambda: _idle_processes(own / "nginx.pid") not in (None, first))
                os.kill(master, signal.SIGQUIT)
                _wait_for(process, lambda: False)
            os.killpg(process.pid, signal.SIGKILL)
            output, _ = process.communicate("", PATIENCE)
            signals = [] if stage.monitored else child_died_of()
            return Ending(-int(signals[0]) if signals else process.returncode, output)
