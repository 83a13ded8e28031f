"""nginx with only the configuration that its user writes."""

import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

from benchmarks.nginx import PAGE
from benchmarks.server import HOST, Server

_CONFIGURATION = """\
{main}
daemon off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  keepalive_requests 100000;
  {http}
  server {{
    listen {host}:{port};
    {server}
  }}
}}
"""


class BareNginx(Server):
    """It serves the page as /index.html, unless its configuration says otherwise."""

    def __init__(
        self,
        program: Path,
        folder: Path,
        *,
        monitor: Sequence[str] | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        super().__init__(folder, monitor, prefix)
        self.program = Path(shutil.copy(program, folder / "nginx"))
        (folder / "html").mkdir()
        (folder / "html" / "index.html").write_bytes(PAGE)

    def configure(self, *, main: str = "", http: str = "", server: str = "") -> None:
        """Each argument holds the directives of one block."""
        text = _CONFIGURATION.format(main=main, http=http, server=server, host=HOST, port=self.port)
        (self.folder / "nginx.conf").write_text(text)

    def command(self) -> list[str]:
        return [str(self.program), "-p", f"{self.folder}/", "-c", "nginx.conf", "-e", "stderr"]

    def ready(self) -> bool:
        try:
            socket.create_connection((HOST, self.port)).close()
        except OSError:
            return False
        return True

    def ask_to_stop(self) -> None:
        super().ask_to_stop()
        # Without a master, nginx overlooks a signal that comes just before it waits for events,
        # until the next one wakes it.
        self.ready()
