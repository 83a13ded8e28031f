"""Changes to vsftpd's listener, and to the privileged process that makes a session's sockets."""

import contextlib
import ftplib
import io
import pwd
import socket
from collections.abc import Iterator
from pathlib import Path

from attacks.campaign import listeners, search
from attacks.campaign.listeners import SECOND_HOST, port_of
from attacks.campaign.model import Row, Seen, Trial, which
from attacks.memory import Memory
from benchmarks import recipes, usage
from benchmarks.server import HOST, free_port
from benchmarks.vsftpd import Vsftpd


def _start(trial: Trial, *settings: str) -> tuple[Vsftpd, Memory]:
    """The server, and the memory of its listener, which each later session inherits."""
    server = Vsftpd(trial.built(recipes.VSFTPD), trial.folder, monitor=trial.monitor)
    with (trial.folder / "vsftpd.conf").open("a") as configuration:
        configuration.writelines(f"{setting}\n" for setting in settings)
    server.incoming.chmod(0o777)
    trial.start(server)
    listener = trial.first_process()
    server.wait_until(lambda: not usage.children(listener), "the first session to end")
    return server, Memory(listener)


@contextlib.contextmanager
def _until_stopped() -> Iterator[None]:
    """A client's commands fail once the monitor has stopped the server."""
    with contextlib.suppress(EOFError, ConnectionError, ftplib.Error):
        yield


def _log_in(trial: Trial, server: Vsftpd) -> ftplib.FTP:
    return trial.cleanup.enter_context(contextlib.closing(server.connect()))


def _privileged_process(trial: Trial, client: ftplib.FTP) -> Memory:
    client.voidcmd("NOOP")
    (session,) = usage.children(trial.first_process())
    return Memory(session)


def _replace_setting(trial: Trial, listener: Memory, old: int, new: int) -> None:
    trial.replace(
        listener, search.integers(old), search.integers(new), search.variables_of(listener)
    )


def _upload(trial: Trial, server: Vsftpd) -> Path | None:
    with _until_stopped():
        _log_in(trial, server).storbinary("STOR incoming/upload", io.BytesIO(b"text"))
    upload = server.incoming / "upload"
    return upload if upload.exists() else None


def _uploading_user(trial: Trial, server: Vsftpd) -> Seen:
    upload = _upload(trial, server)
    return which(upload and pwd.getpwuid(upload.stat().st_uid).pw_name, "daemon", "backup")


def anonymous_user(trial: Trial) -> Seen:
    """Changes the name in `ftp_username`, which is looked up for the id of anonymous sessions."""
    server, listener = _start(trial)
    name = search.pointed_to(listener, search.string("daemon"), search.variables_of(listener))
    trial.write(listener, name, search.string("backup"))
    return _uploading_user(trial, server)


def anonymous_user_pointer(trial: Trial) -> Seen:
    """Points `ftp_username` at the name in `nopriv_user`."""
    # The parser keeps a copy of the last value that it read, so another setting comes last.
    server, listener = _start(trial, "nopriv_user=backup", "listen=YES")
    old, new = search.string("daemon"), search.string("backup")
    trial.repoint(listener, old, new, search.variables_of(listener))
    return _uploading_user(trial, server)


def upload_mode(trial: Trial) -> Seen:
    """Changes `chown_upload_mode`, which an uploaded file is given."""
    intended, diverted = 0o604, 0o646
    settings = ("chown_uploads=YES", "chown_username=nobody", f"chown_upload_mode=0{intended:o}")
    server, listener = _start(trial, *settings)
    _replace_setting(trial, listener, intended, diverted)
    upload = _upload(trial, server)
    return which(upload and upload.stat().st_mode & 0o777, intended, diverted)


def _passive_address(client: ftplib.FTP) -> tuple[str, int]:
    """Where the server really listens for a passive transfer. Its reply may say otherwise."""
    port = client.makepasv()[1]
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, _, state, *_ = line.split()
        if local.endswith(f":{port:04X}") and state == "0A":
            return socket.inet_ntoa(bytes.fromhex(local[:8])[::-1]), port
    return "", port


def passive_port(trial: Trial) -> Seen:
    """Changes the one port that `pasv_min_port` and `pasv_max_port` allow."""
    intended, diverted = free_port(), free_port()
    server, listener = _start(trial, f"pasv_min_port={intended}", f"pasv_max_port={intended}")
    _replace_setting(trial, listener, intended, diverted)
    with _until_stopped():
        return which(_passive_address(_log_in(trial, server))[1], intended, diverted)
    return Seen.NEITHER


def passive_host(trial: Trial) -> Seen:
    """Changes a session's own address, on which it listens for a passive transfer."""
    server, _ = _start(trial)
    client = _log_in(trial, server)
    old, new = search.socket_address(server.port), search.socket_address(server.port, SECOND_HOST)
    trial.replace(_privileged_process(trial, client), old, new)
    with _until_stopped():
        return which(_passive_address(client)[0], HOST, SECOND_HOST)
    return Seen.NEITHER


def _ask_for_active_transfer(client: ftplib.FTP, port: int) -> None:
    with _until_stopped():
        client.sendport(HOST, port)
        client.putcmd("LIST")


def active_source_port(trial: Trial) -> Seen:
    """Changes `ftp_data_port`, from which an active transfer connects."""
    intended, diverted, receiver = free_port(), free_port(), listeners.on_loopback(trial)
    server, listener = _start(trial, "connect_from_port_20=YES", f"ftp_data_port={intended}")
    _replace_setting(trial, listener, intended, diverted)
    _ask_for_active_transfer(_log_in(trial, server), port_of(receiver))
    return which(listeners.next_peer(trial, receiver)[1], intended, diverted)


def active_host(trial: Trial) -> Seen:
    """Changes a session's record of its client's address, to which an active transfer connects."""
    intended = listeners.on_loopback(trial)
    diverted = listeners.on_loopback(trial, SECOND_HOST, port_of(intended))
    client = _log_in(trial, _start(trial)[0])
    assert client.sock is not None
    port = port_of(client.sock)
    old, new = search.socket_address(port), search.socket_address(port, SECOND_HOST)
    trial.replace(_privileged_process(trial, client), old, new)
    _ask_for_active_transfer(client, port_of(intended))
    return listeners.which_is_reached(trial, intended, diverted)


ROWS = [
    Row(run, name, kind, needs_root=True)
    for run, name, kind in (
        (anonymous_user, "vsftpd-anonymous-user", "user id"),
        (anonymous_user_pointer, "vsftpd-anonymous-user-pointer", "swapped pointer"),
        (upload_mode, "vsftpd-upload-mode", "mode"),
        (passive_port, "vsftpd-passive-port", "bind address"),
        (passive_host, "vsftpd-passive-host", "bind address"),
        (active_source_port, "vsftpd-active-source-port", "bind address"),
        (active_host, "vsftpd-active-host", "upstream address"),
    )
]
