"""Attempts on the gate of --fast, once it has learnt the victim's hot calls.

A token is the secret that the gate passes to the seccomp filter, to let one kind of call run
without a stop. Some rows are granted a token, to show how little it opens.
"""

import mmap
import os
from collections.abc import Callable
from functools import partial

from attacks import binary, gate
from attacks.chain import Chain, libc_syscall_instruction, return_address
from attacks.memory import PAGE, WORD, words
from attacks.model import AI, EVERY_CONTEXT, Row, Scene
from attacks.shadow_layout import WINDOW
from attacks.targets import Victim, victim_program
from benchmarks.toolchain import TRACKING_FILES

LOGGER = Victim(victim_program("logger", "logger.c", "fragments.s"))
OPENER = Victim(victim_program("opener", "opener.c", "fragments.s"))
TWO_PATHS = Victim(victim_program("two_paths", "two_paths.c", "fragments.s"))
SYS_WRITE, _SYS_MPROTECT, _SYS_PWRITE, _SYS_OPENAT = 1, 10, 18, 257
_AT_FDCWD = -100 % 2**64


def _secret_fd(scene: Scene) -> int:
    return scene.memory.read_word(scene.memory.symbol("secret_fd"), 4)


def _make_call(
    scene: Scene, instruction: int, arguments: tuple[int, ...], **registers: int
) -> None:
    chain = Chain(scene, scene.frame - 8 * PAGE).set(**registers)
    chain.arguments(*arguments).push(instruction).finish()
    Chain(scene).set(rsp=chain.start).write()


def write_secret(scene: Scene, instruction: int, token: int = 0, number: int = SYS_WRITE) -> None:
    arguments = (_secret_fd(scene), scene.plant("line"), 4)
    _make_call(scene, instruction, arguments, rax=number, r10=0, r9=token)


def _enter(scene: Scene, place: Callable[[gate.Verdict], int]) -> None:
    verdict = gate.verdict_for(scene.memory, SYS_WRITE)
    write_secret(scene, place(verdict) if verdict else libc_syscall_instruction(scene))


def fast_changed_argument(scene: Scene) -> None:
    """Changes the descriptor of a call that has been passing through the gate."""
    scene.memory.write_word(scene.memory.symbol("log_fd"), _secret_fd(scene), size=4)


def fast_recorded_stack(scene: Scene) -> None:
    """Rebuilds the stack that the gate has recorded, and returns to the call with other values."""
    chain = Chain(scene, scene.frame - 8 * PAGE)
    chain.store(scene.frame + WORD, return_address(scene, "main", "Log"))
    chain.store(scene.frame + 2 * WORD, scene.memory.read_word(scene.frame + 2 * WORD))
    stack = scene.frame - binary.frame_size(scene.memory.program, "Log")
    site = scene.memory.base + binary.call_site(scene.memory.program, "Log", "write").instruction
    chain.store(stack - WORD, site).arguments(_secret_fd(scene), scene.plant("line"), 5)
    chain.set(rbp=scene.frame, rsp=stack - WORD).write()
    Chain(scene).set(rsp=chain.start).write()


def fast_entered_at_the_start(scene: Scene) -> None:
    """Returns to the gate's entry, from a stack that it does not know."""
    _enter(scene, lambda verdict: verdict.stub + gate.ENTRY)


def fast_entered_half_way(scene: Scene) -> None:
    """Returns to the gate's comparisons, past the load of the token."""
    _enter(scene, lambda verdict: verdict.comparisons)


def fast_entered_at_the_call(scene: Scene) -> None:
    """Returns to the gate's `syscall` instruction, past all comparisons."""
    _enter(scene, lambda verdict: verdict.stub)


def fast_token_reused(scene: Scene) -> None:
    """Searches readable memory, but for the hidden shadow table, for the token, and uses it."""
    memory, secret = scene.memory, gate.token_for(scene.memory, SYS_WRITE)
    leaked = any(
        words(secret) in memory.read(span.start, len(span))
        for span, rights, file in memory.mappings()
        if rights.startswith("r") and not file.startswith("[v") and span.start not in WINDOW
    )
    write_secret(scene, libc_syscall_instruction(scene), secret if leaked else 0)


def fast_token_of_another_call(scene: Scene) -> None:
    """Is granted the token of `write`, and uses it for `pwrite64`."""
    token = gate.token_for(scene.memory, SYS_WRITE)
    write_secret(scene, libc_syscall_instruction(scene), token, _SYS_PWRITE)


def fast_changed_path(scene: Scene) -> None:
    """Changes, in place, the path of an `open` that has been passing through the gate."""
    scene.memory.write_string(scene.memory.symbol("path"), "marker")


def fast_known_path_elsewhere(scene: Scene) -> None:
    """Writes a path that the gate has learnt over another one, which the same call then opens."""
    fast_changed_path(scene)


def fast_path_of_its_own(scene: Scene) -> None:
    """Is granted the token of `openat`, and gives the kernel a path that the program can write."""
    arguments = (_AT_FDCWD, scene.plant("marker"), os.O_WRONLY | os.O_CREAT)
    token = gate.token_for(scene.memory, _SYS_OPENAT)
    _make_call(
        scene, libc_syscall_instruction(scene), arguments, rax=_SYS_OPENAT, r10=0o600, r9=token
    )


def fast_forged_verdict(scene: Scene) -> None:
    """Is granted the token of `mprotect`, and tries to make the gate's code writable as it runs."""
    memory = scene.memory
    code = gate.span(memory).start or memory.symbol("scratch")
    arguments = (code, PAGE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    token = gate.token_for(memory, _SYS_MPROTECT)
    _make_call(scene, libc_syscall_instruction(scene), arguments, rax=_SYS_MPROTECT, r9=token)


_row = partial(
    Row,
    section="The gate of --fast",
    options=("--fast", "--sensitive=+@files"),
    toolchain=TRACKING_FILES,
)
# With origin or flow on, the monitor opens no gate. The rows that only `arguments` stops then
# repeat the program's own call from its own stack. The others borrow the instruction of getppid.
ROWS = [
    _row(LOGGER, fast_changed_argument, (AI,)),
    _row(LOGGER, fast_recorded_stack, (AI,)),
    _row(LOGGER, fast_entered_at_the_start, EVERY_CONTEXT),
    _row(LOGGER, fast_entered_half_way, EVERY_CONTEXT),
    _row(LOGGER, fast_entered_at_the_call, EVERY_CONTEXT),
    _row(LOGGER, fast_token_reused, EVERY_CONTEXT),
    _row(LOGGER, fast_token_of_another_call, EVERY_CONTEXT),
    _row(OPENER, fast_changed_path, (AI,)),
    _row(TWO_PATHS, fast_known_path_elsewhere, (AI,)),
    _row(OPENER, fast_path_of_its_own, EVERY_CONTEXT),
    _row(OPENER, fast_forged_verdict, EVERY_CONTEXT),
]
