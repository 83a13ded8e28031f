"""Finds a value in a process by its bytes, with no knowledge of the shadow table's contents."""

import re
import socket
import struct
from collections.abc import Callable

from attacks.memory import Mapping, Memory, words
from benchmarks.progress import require
from benchmarks.server import HOST

# The threat model keeps the table out of the attacker's reach, so its addresses are left alone.
_TABLE_WINDOW = range(0x2000_0000_0000, 0x3000_0000_0000)

Where = Callable[[Mapping], bool]


def off_the_stack(mapping: Mapping) -> bool:
    return mapping.file != "[stack]"


def shared(mapping: Mapping) -> bool:
    return "s" in mapping.rights


def variables_of(memory: Memory) -> Where:
    """The program's own variables, for a value that is too common to look for everywhere."""
    mappings = memory.mappings()
    own = [each for each in mappings if each.file == str(memory.program)]
    # Variables that start as zero run on into a mapping with no name.
    ends = {each.span.stop for each in own}
    own += [each for each in mappings if each.span.start in ends and not each.file]
    return lambda mapping: mapping in own


def string(text: str) -> bytes:
    return text.encode() + b"\0"


def integers(*values: int) -> bytes:
    """As C's `unsigned int`."""
    return struct.pack(f"{len(values)}I", *values)


def socket_address(port: int, host: str = HOST) -> bytes:
    """The part of a `struct sockaddr_in` that is not padding."""
    return struct.pack("H", socket.AF_INET) + struct.pack("!H", port) + socket.inet_aton(host)


def find(memory: Memory, value: bytes, where: Where = off_the_stack) -> list[int]:
    """Every address in writable memory that holds the value."""
    return [
        mapping.span.start + found.start()
        for mapping in memory.mappings()
        if "w" in mapping.rights and mapping.span.start not in _TABLE_WINDOW and where(mapping)
        for found in re.finditer(
            re.escape(value), memory.read(mapping.span.start, len(mapping.span))
        )
    ]


def pointed_to(memory: Memory, value: bytes, where: Where = off_the_stack) -> int:
    """The address of the one copy of the value to which there is a pointer that lies `where`."""
    copies = [address for address in find(memory, value) if find(memory, words(address), where)]
    require(len(copies) == 1, f"pointers lead to {len(copies)} copies of {value!r}, and not one")
    return copies[0]
