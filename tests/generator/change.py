"""Changes the path or the mode wherever it lies in a paused program's writable memory."""

from attacks.memory import Memory

from .origins import MODE, PATH

OTHER_PATH = "victim"
OTHER_MODE = 0o100666

# The threat model keeps the shadow table out of an attacker's reach.
SHADOW_WINDOW = range(0x2000_0000_0000, 0x3000_0000_0000)

_REPLACEMENTS = {
    "path": {PATH.encode(): OTHER_PATH.encode()},
    "mode": {
        MODE.to_bytes(4, "little"): OTHER_MODE.to_bytes(4, "little"),
        b"%o" % MODE: b"%o" % OTHER_MODE,
    },
}
ARGUMENTS = tuple(_REPLACEMENTS)


def change(pid: int, argument: str) -> None:
    """`argument` is "path" or "mode"."""
    memory = Memory(pid)
    for span, rights, _ in memory.mappings():
        if "w" not in rights or span.start in SHADOW_WINDOW:
            continue
        content = memory.read(span.start, len(span))
        for old, new in _REPLACEMENTS[argument].items():
            offset = -1
            while (offset := content.find(old, offset + 1)) >= 0:
                memory.write(span.start + offset, new)
