"""vsftpd for anonymous transfers, with its namespaces and chroot. It needs root."""

import ftplib
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.server import HOST, PATIENCE, Server

_CONFIGURATION = """\
listen=YES
listen_address={host}
listen_port={port}
background=NO
anonymous_enable=YES
ftp_username=daemon
anon_root={folder}/files
secure_chroot_dir={folder}/empty
write_enable=YES
anon_upload_enable=YES
anon_umask=022
seccomp_sandbox={sandbox}
"""


class Vsftpd(Server):
    def __init__(
        self,
        built: Path,
        folder: Path,
        *,
        monitor: Sequence[str] | None,
        prefix: Sequence[str] = (),
        own_filter: bool = False,
    ) -> None:
        """`own_filter` turns on vsftpd's seccomp sandbox, which Debian ships turned off."""
        super().__init__(folder, monitor, prefix)
        self.program = Path(shutil.copy(built / "vsftpd", folder))
        self.incoming = folder / "files" / "incoming"
        self.incoming.mkdir(parents=True)
        shutil.chown(self.incoming, "daemon")
        (folder / "empty").mkdir()
        text = _CONFIGURATION.format(
            host=HOST, port=self.port, folder=folder, sandbox="YES" if own_filter else "NO"
        )
        (folder / "vsftpd.conf").write_text(text)

    def command(self) -> list[str]:
        return [str(self.program), str(self.folder / "vsftpd.conf")]

    def ready(self) -> bool:
        try:
            self.connect().close()
        except (OSError, EOFError):
            return False
        return True

    def connect(self) -> ftplib.FTP:
        """A client that has logged in."""
        client = ftplib.FTP(timeout=PATIENCE)
        client.connect(HOST, self.port)
        client.login()
        return client
