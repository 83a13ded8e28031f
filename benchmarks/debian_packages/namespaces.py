"""Keeps a package's scripts apart from the machine's network, processes and services."""

import shutil
from pathlib import Path

from benchmarks.server import as_ordinary_user

# Where a build sees its folder. Plain and protected builds then have the same paths.
INSIDE = Path("/mnt")
USER = "builder"

# The shell stays as process 1, to reap orphans. When it ends, the kernel kills what is left.
_UNSHARE = ("unshare", "--net", "--pid", "--ipc", "--mount-proc", "--kill-child")
_SET_UP = "ip link set lo up; mount -t tmpfs -o mode=755 tmpfs /run; mkdir -m 1777 /run/lock"


def without_services() -> list[str]:
    """The prefix for installing packages. Their scripts find no init system in the empty /run,
    so they start no service."""
    return [*_UNSHARE, "sh", "-ec", f'{_SET_UP}; "$@"; exit', "sh"]


def prepare(folder: Path) -> None:
    """Gives `folder` a home, and an account that can log in, which `nobody` cannot."""
    for name in ("home", "tmp"):
        (folder / name).mkdir()
    (folder / "tmp").chmod(0o1777)
    accounts = [line.split(":") for line in Path("/etc/passwd").read_text().splitlines()]
    ids = next(fields[2:4] for fields in accounts if fields[0] == "nobody")
    builder = [USER, "*", *ids, "", str(INSIDE / "home"), "/bin/bash"]
    (folder / "passwd").write_text("".join(":".join(each) + "\n" for each in [builder, *accounts]))
    shutil.chown(folder, "nobody")


def as_builder(folder: Path, seconds: int) -> list[str]:
    """The prefix that runs a command in `folder`/source as an ordinary user, with a time limit."""
    script = (
        f'mount --bind "$1" {INSIDE}; shift; {_SET_UP}; mount --bind {INSIDE}/tmp /tmp;'
        f' mount --bind {INSIDE}/passwd /etc/passwd; cd {INSIDE}/source; "$@"; exit'
    )
    return [
        *_UNSHARE,
        "sh",
        "-ec",
        script,
        "sh",
        str(folder),
        *_limit(seconds),
        *as_ordinary_user(),
    ]


def as_root_with(packages: list[str], folder: Path, seconds: int) -> list[str]:
    """Like as_builder, but as root, in a throwaway copy of this machine on which the binary
    `packages` in `folder` are installed. Only what is written to `folder` outlasts the command."""
    # The packages for all architectures are Debian's own, which may be of a later update.
    files = " ".join(f"{name}_*.deb" for name in packages)
    script = f"""{_SET_UP}; cd /run; mkdir changes work root
        mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root; cd root
        mount --bind "$1" .{INSIDE}; shift; mount --rbind /dev dev; mount -t proc proc proc
        mount -t tmpfs -o mode=755 tmpfs run; mkdir -m 1777 run/lock; mount -t tmpfs tmpfs tmp
        chroot . sh -c 'cd {INSIDE}; dpkg --install --force-depends-version {files}'
        chroot . env -C {INSIDE}/source "$@"; exit"""
    return [*_UNSHARE, "sh", "-ec", script, "sh", str(folder), *_limit(seconds)]


def _limit(seconds: int) -> list[str]:
    return ["timeout", "--foreground", "--verbose", "--signal=KILL", str(seconds)]
