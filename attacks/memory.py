"""The threat model's arbitrary read and write, on a process that the caller started."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from attacks import binary

WORD = 8
PAGE = 4096


def words(*values: int) -> bytes:
    return b"".join(value.to_bytes(WORD, "little", signed=value < 0) for value in values)


class Mapping(NamedTuple):
    span: range
    rights: str
    file: str


class Memory:
    def __init__(self, pid: int) -> None:
        self._process = Path(f"/proc/{pid}")

    def read(self, address: int, size: int) -> bytes:
        with (self._process / "mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    def read_word(self, address: int, size: int = WORD) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def write(self, address: int, data: bytes) -> None:
        # /proc/PID/mem ignores page protections, which an attacker cannot.
        if not any(address in span and "w" in rights for span, rights, _ in self.mappings()):
            raise PermissionError(f"{address:#x} is not writable by the process")
        with (self._process / "mem").open("r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def write_word(self, address: int, value: int, size: int = WORD) -> None:
        self.write(address, value.to_bytes(size, "little"))

    def write_string(self, address: int, text: str) -> None:
        self.write(address, text.encode() + b"\0")

    def symbol(self, name: str) -> int:
        """Where a symbol of the program is. The program must be position-independent."""
        return self.base + binary.symbol(self.program, name)

    def libc_symbol(self, name: str) -> int:
        return self.libc_base + binary.symbol(self.libc, name, exported=True)

    @property
    def folder(self) -> Path:
        return (self._process / "cwd").readlink()

    @functools.cached_property
    def program(self) -> Path:
        return (self._process / "exe").readlink()

    @functools.cached_property
    def libc(self) -> Path:
        return Path(next(each.file for each in self.mappings() if each.file.endswith("/libc.so.6")))

    @functools.cached_property
    def base(self) -> int:
        return self._base_of(self.program)

    @functools.cached_property
    def libc_base(self) -> int:
        return self._base_of(self.libc)

    def waiting_call(self) -> list[str]:
        """The number, six arguments, stack pointer and program counter of a blocked system call."""
        return (self._process / "syscall").read_text().split()

    def mappings(self) -> list[Mapping]:
        mappings = []
        for line in (self._process / "maps").read_text().splitlines():
            span, rights, _, _, _, *file = line.split(maxsplit=5)
            start, end = (int(bound, 16) for bound in span.split("-"))
            mappings.append(Mapping(range(start, end), rights, "".join(file)))
        return mappings

    def _base_of(self, file: Path) -> int:
        return min(each.span.start for each in self.mappings() if each.file == str(file))
