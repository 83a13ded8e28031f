"""Sockets of the campaign's own, at which a program's connection can arrive."""

import select
import socket
from pathlib import Path

from attacks.campaign.model import Seen, Trial, which
from benchmarks.server import HOST

# Further loopback addresses.
SECOND_HOST, THIRD_HOST = "127.0.0.2", "127.0.0.3"


def on_loopback(trial: Trial, host: str = HOST, port: int = 0) -> socket.socket:
    return trial.cleanup.enter_context(socket.create_server((host, port)))


def at_path(trial: Trial, path: Path) -> socket.socket:
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o666)
    return trial.cleanup.enter_context(listener)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def _await_connection(trial: Trial, *listeners: socket.socket) -> socket.socket | None:
    """The listener at which one is waiting, or None if the program has ended without making one."""

    def reached() -> list[socket.socket]:
        return select.select(listeners, [], [], 0)[0]

    trial.wait_for(reached)
    return next(iter(reached()), None)


def which_is_reached(trial: Trial, intended: socket.socket, diverted: socket.socket) -> Seen:
    return which(_await_connection(trial, diverted, intended), intended, diverted)


def next_peer(trial: Trial, listener: socket.socket) -> tuple[str, int]:
    """The host and port that the next connection comes from, or ("", 0) if there is none."""
    if _await_connection(trial, listener) is None:
        return "", 0
    connection, (host, port) = listener.accept()
    trial.cleanup.enter_context(connection)
    return host, port
