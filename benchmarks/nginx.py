"""nginx with a configuration that uses TLS, HTTP/2, threads, a proxy and a dynamic module."""

import contextlib
import os
import shutil
import signal
import subprocess
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from benchmarks import usage
from benchmarks.server import HOST, PATIENCE, Server, free_port

# As long as the page in the BASTION paper's benchmark.
PAGE = (b"<p>BASTION</p>\n" * 450)[:6745]

_DYNAMIC_MODULE = """
load_module ngx_stream_module.so;
stream {{
  server {{ listen {host}:{stream_port}; proxy_pass {host}:{port}; }}
}}
"""
_CONFIGURATION = """
daemon {daemon};
worker_processes {workers};
pid nginx.pid;
error_log error.log notice;
pcre_jit on;
thread_pool default threads=2;
events {{ worker_connections 512; }}
http {{
  access_log off;
  root html;
  keepalive_requests 100000;
  upstream shared {{ zone shared 64k; server {host}:{port}; }}
  server {{
    listen {host}:{port};
    listen {host}:{tls_port} ssl;
    listen unix:{folder}/nginx.sock;
    http2 on;
    ssl_certificate certificate.pem;
    ssl_certificate_key key.pem;
    location /proxy/ {{ proxy_pass http://{host}:{port}/; }}
    location /zone/ {{ proxy_pass http://shared/; }}
    location /unix/ {{ proxy_pass http://unix:{folder}/nginx.sock:/; }}
    location /threads/ {{ aio threads; alias html/; }}
    location /pattern/ {{ rewrite ^/pattern/(.+)$ /$1 break; }}
    location = /generation {{ return 200 "{generation}"; }}
    location = /status {{ stub_status; }}
  }}
}}
"""

# Loopback must not go through a proxy that the environment names.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Nginx(Server):
    def __init__(
        self,
        built: Path,
        folder: Path,
        *,
        monitor: Sequence[str] | None,
        prefix: Sequence[str] = (),
        daemon: bool = False,
        workers: int = 1,
        dynamic_module: bool = True,
    ) -> None:
        """`built` is a folder that the recipe made."""
        super().__init__(folder, monitor, prefix)
        self.tls_port, self.stream_port = free_port(), free_port()
        self.program = Path(shutil.copy(built / "objs" / "nginx", folder))
        self._daemon, self._workers, self._generation = daemon, workers, 0
        self._template = (_DYNAMIC_MODULE if dynamic_module else "") + _CONFIGURATION
        shutil.copy(built / "objs" / "ngx_stream_module.so", folder)
        (folder / "html").mkdir()
        (folder / "html" / "index.html").write_bytes(PAGE)
        self._make_certificate()
        self._configure()

    def _make_certificate(self) -> None:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            f" -subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
            " -keyout key.pem -out certificate.pem"
        )
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        (self.folder / "key.pem").chmod(0o644)

    def _configure(self) -> None:
        text = self._template.format(
            daemon="on" if self._daemon else "off",
            workers=self._workers,
            folder=self.folder,
            host=HOST,
            port=self.port,
            tls_port=self.tls_port,
            stream_port=self.stream_port,
            generation=self._generation,
        )
        (self.folder / "nginx.conf").write_text(text)

    def command(self) -> list[str]:
        return [str(self.program), "-p", f"{self.folder}/", "-c", "nginx.conf", "-e", "error.log"]

    def ready(self) -> bool:
        try:
            generation = int(self.get("/generation"))
        except OSError:
            return False
        return generation == self._generation and self.master() is not None

    def __exit__(self, *details: object) -> None:
        # A daemon has left our process group, and without the monitor nothing else would end it.
        if self._daemon and not self.monitored:
            self._kill_daemons()
        super().__exit__(*details)

    def _kill_daemons(self) -> None:
        """An upgrade renames the pid file, and one that fails renames it back."""
        for name in ("nginx.pid", "nginx.pid.oldbin", "nginx.pid"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
                master = int((self.folder / name).read_text())
                os.killpg(os.getpgid(master), signal.SIGKILL)

    def alive(self) -> bool:
        detached = self._daemon and not self.monitored and self.process.poll() == 0
        return detached or super().alive()

    def ask_to_stop(self) -> None:
        self.signal(signal.SIGQUIT)

    def url(self, path: str = "/index.html") -> str:
        return f"http://{HOST}:{self.port}{path}"

    def get(self, path: str) -> bytes:
        with _OPENER.open(self.url(path), timeout=PATIENCE) as response:
            return bytes(response.read())

    def accepted_connections(self) -> int:
        return int(self.get("/status").splitlines()[2].split()[0])

    def master(self) -> int | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self.folder / "nginx.pid").read_text())
        return None

    def workers(self) -> set[int]:
        master = self.master()
        return set(usage.children(master)) if master else set()

    def signal(self, number: int) -> None:
        master = self.master()
        if master is None:
            raise ProcessLookupError(f"nginx is not running\n{self.output()}")
        os.kill(master, number)

    def error_log(self) -> str:
        return (self.folder / "error.log").read_text(errors="replace")

    def reload(self) -> None:
        """Returns once new workers serve a changed configuration, and the old ones are gone."""
        old = self.workers()
        self._generation += 1
        self._configure()
        self.signal(signal.SIGHUP)
        self.wait_until(lambda: not old & self.workers() and self.ready(), "the reload")

    def upgrade(self) -> None:
        """Replaces the master by a newly executed one, as an operator does. Needs a daemon."""
        old, old_workers = self.master(), self.workers()
        assert old is not None
        self.signal(signal.SIGUSR2)
        self.wait_until(lambda: self.master() != old and self.workers(), "the new master")
        os.kill(old, signal.SIGQUIT)
        self.wait_until(
            lambda: (
                not any(Path(f"/proc/{pid}").exists() for pid in old_workers)
                # The new master refuses an upgrade for as long as it is the old one's child.
                and not usage.children(old)
            ),
            "the old master to end",
        )
