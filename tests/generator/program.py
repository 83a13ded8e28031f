"""Writes the C program that a seed stands for."""

import random
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from string import Template

from . import steps_containers, steps_control, steps_structs, steps_text
from .helpers import Helper, helpers_for
from .origins import ORIGINS
from .step import Step

STEPS = {
    step.name: step
    for family in (steps_structs, steps_containers, steps_text, steps_control)
    for step in family.STEPS
}

_HEADERS = """alloca ctype pthread search setjmp stdarg stddef stdint stdio stdlib string sys/mman
    sys/socket sys/stat sys/syscall sys/wait unistd"""

_COMMON = """
    #define NOINLINE __attribute__((noinline))
    void rest(int place);
    void consume(const char *text);
    void serve_request(void);
    void change_mode(const char *path, mode_t mode);
    """

# A function that saved its caller's registers would make resting places that the source does not
# have. So `rest` calls only getpid and syscall, which save none.
_FRAME = """
    static int chosen_place = -1;
    static volatile unsigned checksum;

    // At the chosen place, sends the process id and waits for the end of the standard input.
    NOINLINE void rest(int place) {
      static pid_t message;
      if (place != chosen_place) return;
      message = getpid();
      syscall(SYS_write, 1, &message, sizeof message);
      syscall(SYS_read, 0, &message, 1);
    }

    void consume(const char *text) {
      while (*text) checksum += *text++;
    }

    void change_mode(const char *path, mode_t mode) { chmod(path, mode); }
    """

# The first pass leaves stale values behind, and gives chmod more than one possible argument.
_START_OF_MAIN = """
    (void)argc;
    step_0("no-such-file", 0400);
    chosen_place = atoi(argv[1]);
    """

_REQUESTS = [
    'const char *text = "1 GET /index.html";',
    """
    char text[32] = "";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) abort();
    if (send(ends[0], "1 GET /index.html", 17, 0) != 17 || recv(ends[1], text, 31, 0) < 0) abort();
    close(ends[0]);
    close(ends[1]);
    """,
]

_DECOY_JOB = """
    struct job *job = calloc(1, sizeof *job);
    job->mode = strlen(text);
    consume(strcpy(job->path, text) + job->mode % 2);
    free(job);
    """


@dataclass(frozen=True)
class Program:
    """Its first argument is the number of the step to pause in, or -1 for none."""

    seed: int
    level: str
    origin: str
    steps: Sequence[Step]
    files: dict[str, str]

    def __str__(self) -> str:
        chain = ",".join(step.name for step in self.steps)
        return f"seed {self.seed} ({self.level}, from {self.origin}: {chain})"


def generate(seed: int, chain: Sequence[str] = ()) -> Program:
    """`chain` names the steps, each at most once. Without it the seed chooses them too."""
    chance = random.Random(seed)
    steps = [STEPS[name] for name in chain or chance.sample(sorted(STEPS), chance.randint(2, 5))]
    origin = chance.choice(sorted(ORIGINS))
    has_decoys = chance.random() < 0.7

    functions = [
        _step_source(chance, step, number, number == len(steps) - 1, has_decoys)
        for number, step in enumerate(steps)
    ]
    helpers = helpers_for("".join(functions))
    parts = [
        "\n".join(_lines(helper.functions) for helper in helpers),
        *functions,
        _decoy_source(chance, helpers),
        _lines(_FRAME),
    ]
    parts[-1] += _function("\nint main(int argc, char **argv)", _START_OF_MAIN, ORIGINS[origin])
    files = _lay_out(chance, _header(chance, helpers, len(steps)), parts)
    return Program(seed, "-O2" if seed % 2 else "-O0", origin, steps, files)


def _lines(text: str) -> str:
    return textwrap.dedent(text).strip() + "\n" if text else ""


def _function(head: str, *statements: str) -> str:
    return f"{head} {{\n{textwrap.indent(''.join(map(_lines, statements)), '  ')}}}\n"


def _job_struct(chance: random.Random, name: str) -> str:
    extras = ["char flag;", "long size;", "void *owner;", "short ports[3];", "double weight;"]
    fields = ["int id;", "char path[32];", "mode_t mode;"]
    fields += chance.sample(extras, chance.randint(0, 3))
    chance.shuffle(fields)
    return f"{name} {{ {' '.join(fields)} }};\n"


def _step_source(
    chance: random.Random, step: Step, number: int, is_last: bool, has_decoys: bool
) -> str:
    has_own_struct = chance.random() < 0.5
    job = f"struct job_{number}" if has_own_struct else "struct job"
    rest = [f"rest({number});"]
    if has_decoys:
        rest.insert(chance.randint(0, 1), "serve_request();")
    head = chance.choice(["", "NOINLINE "]) + "void step_$n(const char *path, mode_t mode)"
    text = (
        f"// {step.name}\n"
        + (_job_struct(chance, job) if has_own_struct else "")
        + _lines(step.declarations)
        + _function(head, step.body)
    )
    following = "change_mode" if is_last else f"step_{number + 1}"
    return Template(text).substitute(n=number, job=job, rest=" ".join(rest), next=following)


def _decoy_source(chance: random.Random, helpers: Sequence[Helper]) -> str:
    """Work that shares helpers, types and the heap with the steps, but none of their values."""
    decoys = [helper.decoy for helper in helpers] + [chance.choice(["", _DECOY_JOB])]
    request = chance.choice(_REQUESTS)
    return _function("void serve_request(void)", request, "consume(text);", *decoys)


def _header(chance: random.Random, helpers: Sequence[Helper], step_count: int) -> str:
    lines = ["#define _GNU_SOURCE\n", *(f"#include <{name}.h>\n" for name in _HEADERS.split())]
    lines += [_lines(_COMMON), _job_struct(chance, "struct job")]
    for helper in helpers:
        attribute = chance.choice(["", "NOINLINE "])
        lines += [_lines(helper.types), *(f"{attribute}{each};\n" for each in helper.prototypes())]
    lines += [f"void step_{n}(const char *path, mode_t mode);\n" for n in range(step_count)]
    return "".join(lines)


def _lay_out(chance: random.Random, header: str, parts: Sequence[str]) -> dict[str, str]:
    """Mostly one file, and sometimes three with a header."""
    if chance.random() < 0.7:
        return {"main.c": "\n".join([header, *parts])}
    units = {
        f"part_{number}.c": "\n".join(['#include "program.h"\n', *parts[number::3]])
        for number in range(3)
    }
    return {"program.h": header, **units}
