"""Debian's own servers, unpacked and not installed, so that no service of the machine starts."""

import fcntl
import shutil
import subprocess
import urllib.request

from benchmarks.nginx import PAGE
from benchmarks.server import HOST, PATIENCE, Server
from benchmarks.toolchain import BUILD

PACKAGES = ("nginx", "libnginx-mod-stream", "vsftpd", "libwrap0")
ROOT = BUILD / "debian"
LIBRARIES = str(ROOT / "usr/lib/x86_64-linux-gnu")

_NGINX_CONFIGURATION = """
pid nginx.pid;
error_log error.log notice;
events {{}}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  server {{ listen {host}:{port}; root html; }}
}}
"""


def unpacked():
    """The folder that stands for their /."""
    with ROOT.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ROOT.exists():
            partial = ROOT.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            subprocess.run(["apt-get", "download", *PACKAGES], cwd=partial, check=True)
            for package in partial.glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, partial], check=True)
            partial.rename(ROOT)
    return ROOT


class StaticSite(Server):
    """One page, served by whatever nginx `launcher` starts."""

    def __init__(self, folder):
        super().__init__(folder, None, ())
        self.launcher = []
        self.arguments = ["-p", f"{folder}/", "-c", "nginx.conf", "-e", "error.log"]
        (folder / "html").mkdir()
        (folder / "html/index.html").write_bytes(PAGE)
        (folder / "nginx.conf").write_text(_NGINX_CONFIGURATION.format(host=HOST, port=self.port))

    def command(self):
        return [*map(str, self.launcher), *self.arguments]

    def ready(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{HOST}:{self.port}/", timeout=PATIENCE) as response:
                return response.read() == PAGE
        except OSError:
            return False
