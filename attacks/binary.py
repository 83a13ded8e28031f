"""Link-time addresses in an ELF file, as binutils gives them."""

import functools
import re
import subprocess
from pathlib import Path
from typing import NamedTuple


class CallSite(NamedTuple):
    instruction: int
    return_address: int


def _output(file: Path, *command: str) -> str:
    return _output_for_version(file, file.stat().st_mtime_ns, command)


@functools.cache
def _output_for_version(file: Path, _modified: int, command: tuple[str, ...]) -> str:
    return subprocess.check_output([*command, file], text=True)


def _find(pattern: str, text: str, missing: str) -> re.Match[str]:
    found = re.search(pattern, text, re.MULTILINE)
    if found is None:
        raise LookupError(missing)
    return found


def symbol(file: Path, name: str, *, exported: bool = False) -> int:
    table = _output(file, "nm", "--defined-only", *(["--dynamic"] if exported else []))
    # Searching for the name first is many times faster than for the whole line.
    found = _find(rf" {re.escape(name)}(@@.*)?$", table, f"{file} has no symbol {name}")
    return int(table[table.rfind("\n", 0, found.start()) + 1 : found.start()].split()[0], 16)


def got_slot(file: Path, name: str) -> int:
    relocations = _output(file, "readelf", "--relocs", "--wide")
    pattern = rf"^(\w+) .*JUMP_SLOT +\w+ {name}@"
    return int(_find(pattern, relocations, f"{file} does not import {name}")[1], 16)


def _code(file: Path) -> str:
    return _output(file, "objdump", "--disassemble", "--no-show-raw-insn")


def plt_stub(file: Path, name: str) -> int:
    return int(
        _find(rf"call +(\w+) <{name}@plt>", _code(file), f"{file} never calls {name}")[1], 16
    )


def _body(file: Path, function: str) -> str:
    """clang's CFI gives some functions a suffix."""
    code = _code(file)
    name = f"{function}.cfi" if f"<{function}.cfi>:" in code else function
    return _find(rf"<{re.escape(name)}>:\n(.+\n)+", code, f"{file} has no {function}")[0]


def frame_size(file: Path, function: str) -> int:
    """How far below its frame pointer the function keeps its stack pointer."""
    body = _body(file, function)
    reserved = re.search(r"sub +\$(\w+),%rsp", body)
    return 8 * (body.count("\tpush ") - 1) + (int(reserved[1], 16) if reserved else 0)


def call_site(file: Path, caller: str, callee: str) -> CallSite:
    """The first call of `callee` in `caller`."""
    body, missing = _body(file, caller), f"{caller} in {file} does not call {callee}"
    found = _find(rf"^ *(\w+):\tcall +\w+ <{callee}(@plt|\.cfi)?>\n *(\w+):", body, missing)
    return CallSite(int(found[1], 16), int(found[3], 16))
