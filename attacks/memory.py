"""The threat model's arbitrary read and write, on a process that the caller started."""

import os
import subprocess
from pathlib import Path

WORD = 8


class Memory:
    def __init__(self, pid: int) -> None:
        self._process = Path(f"/proc/{pid}")

    def read_word(self, address: int) -> int:
        with (self._process / "mem").open("rb", buffering=0) as memory:
            return int.from_bytes(os.pread(memory.fileno(), WORD, address), "little")

    def write(self, address: int, data: bytes) -> None:
        # /proc/PID/mem ignores page protections, which an attacker cannot.
        if not any(address in span and "w" in rights for span, rights, _ in self._mappings()):
            raise PermissionError(f"{address:#x} is not writable by the process")
        with (self._process / "mem").open("r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def write_word(self, address: int, value: int, size: int = WORD) -> None:
        self.write(address, value.to_bytes(size, "little"))

    def write_string(self, address: int, text: str) -> None:
        self.write(address, text.encode() + b"\0")

    def symbol(self, name: str) -> int:
        """Where a symbol of the program is. The program must be position-independent."""
        return self._locate(name, str((self._process / "exe").readlink()))

    def libc_symbol(self, name: str) -> int:
        libc = next(file for _, _, file in self._mappings() if file.endswith("/libc.so.6"))
        return self._locate(name, libc, "--dynamic")

    def _mappings(self) -> list[tuple[range, str, str]]:
        mappings = []
        for line in (self._process / "maps").read_text().splitlines():
            span, rights, _, _, _, *file = line.split(maxsplit=5)
            start, end = (int(bound, 16) for bound in span.split("-"))
            mappings.append((range(start, end), rights, "".join(file)))
        return mappings

    def _locate(self, name: str, file: str, *options: str) -> int:
        base = min(span.start for span, _, mapped in self._mappings() if mapped == file)
        symbols = subprocess.check_output(["nm", "--defined-only", *options, file], text=True)
        for line in symbols.splitlines():
            value, _, symbol = line.split()
            if symbol.partition("@@")[0] == name:
                return base + int(value, 16)
        raise LookupError(f"{file} has no symbol {name}")
