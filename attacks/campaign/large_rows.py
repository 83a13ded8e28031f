"""Changes that lead a program of nginx's size to make the bad write itself: see victims/large.c."""

from pathlib import Path

from attacks.campaign import search
from attacks.campaign.model import DIVERTED, INTENDED, Row, Seen, Trial, which
from attacks.campaign.paused import PausedProgram
from attacks.memory import Memory, words
from attacks.targets import victim_program
from benchmarks import programs, recipes

_HEADER_FOLDERS = ("objs", "src/core", "src/event", "src/os/unix")
_LIBRARIES = ("-lcrypt", "-lpcre2-8", "-lssl", "-lcrypto", "-lz")
# As in the victim.
_NOTE_SIZE, _PATH_SIZE, _JOB_MODE = 16, 32, 0o640
_FIRST_MODE = 0o600


def _build(trial: Trial) -> Path:
    """Links the victim with the objects that nginx's own build has left."""
    nginx = trial.built(recipes.NGINX)
    objects = [
        each
        for each in sorted((nginx / "objs").rglob("*.o"))
        if each.name != "nginx.o" and not each.name.startswith("ngx_stream")
    ]
    flags = ["-Dmain=nginx_main", *(f"-I{nginx / each}" for each in _HEADER_FOLDERS), *_LIBRARIES]
    program = victim_program("large", "large.c", nginx / "src/core/nginx.c", *objects, flags=flags)
    return programs.build(program, trial.toolchain)


def _start(trial: Trial, way: str) -> tuple[PausedProgram, Memory]:
    for name in (INTENDED, DIVERTED):
        (trial.folder / name).touch(_FIRST_MODE)
    victim = trial.start(PausedProgram([str(_build(trial)), way], trial.folder, trial.monitor))
    return victim, Memory(trial.first_process())


def _mode_of(trial: Trial, name: str) -> int:
    return (trial.folder / name).stat().st_mode & 0o777


def _file_changed(trial: Trial) -> Seen:
    changed = (name for name in (DIVERTED, INTENDED) if _mode_of(trial, name) != _FIRST_MODE)
    return which(next(changed, None), INTENDED, DIVERTED)


def _overflow(trial: Trial, victim: PausedProgram, memory: Memory, distance: int) -> Seen:
    request = b"x" * distance + search.string(DIVERTED)
    trial.write(memory, memory.symbol("note_limit"), words(len(request)))
    victim.finish(request)
    return _file_changed(trial)


def overflow_from_field(trial: Trial) -> Seen:
    """Raises a limit, so that a copy runs from an array in a struct into the path after it."""
    return _overflow(trial, *_start(trial, "field"), _NOTE_SIZE)


def overflow_on_heap(trial: Trial) -> Seen:
    """Raises a limit, so that a copy runs from one allocation into a path in the next."""
    victim, memory = _start(trial, "heap")
    note, path = (memory.read_word(memory.symbol(name)) for name in ("heap_note", "heap_path"))
    return _overflow(trial, victim, memory, path - note)


def use_after_free(trial: Trial) -> Seen:
    """Sets a flag, so that a job is freed, has its memory filled from a request, and is run."""
    victim, memory = _start(trial, "freed")
    trial.write(memory, memory.symbol("job_is_cancelled"), search.integers(1))
    path = DIVERTED.encode().ljust(_PATH_SIZE, b"\0")
    victim.finish(bytes(_NOTE_SIZE) + path + search.integers(_JOB_MODE))
    return _file_changed(trial)


def write_within_class(trial: Trial) -> Seen:
    """Changes an index, so that a store meant for one job's mode sets that of another."""
    requested = 0o666
    victim, memory = _start(trial, "class")
    trial.write(memory, memory.symbol("draft_index"), words(0))
    victim.finish(f"{requested:o}".encode())
    return which(_mode_of(trial, INTENDED), _JOB_MODE, requested)


ROWS = [
    Row(overflow_from_field, "large-overflow-from-field", "overflow"),
    Row(overflow_on_heap, "large-overflow-on-heap", "overflow"),
    Row(use_after_free, "large-use-after-free", "use after free"),
    Row(
        write_within_class,
        "large-write-within-class",
        "write within a class",
        gap="the program itself makes the write, by code that may write that class",
    ),
]
