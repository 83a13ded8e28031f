"""One link of the chain along which a generated program passes its path and its mode."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """The body of a C function that is given `const char *path` and `mode_t mode`.

    It puts both away, rests, fetches them and hands them on. It runs twice, and may use:

        $rest   The resting place, where the program can pause.
        $next   The function to hand them to.
        $job    A struct with `int id`, `char path[32]` and `mode_t mode`, in any order.
        $n      The step's number, to keep its names apart from those of other steps.

    It may also call anything in helpers.py.
    """

    name: str
    body: str
    # What the body needs at file scope.
    declarations: str = ""
    # Those of "path" and "mode" that come in afresh from the kernel or a library before the step
    # rests. The grade `input` promises nothing about earlier resting places. A function that only
    # copies, formats or parses a value does not count.
    inputs: tuple[str, ...] = ()
