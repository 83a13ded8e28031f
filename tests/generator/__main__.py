"""Generates correct C programs, and changes their arguments to chmod on the way there.

Fails if the monitor kills an unchanged program, misses a change that the argument's grade says
it catches, or stops too few of the changes.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .program import STEPS, Program, generate
from .tally import Tally
from .trial import Trial, try_program


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def step_names(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(STEPS) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"name each step at most once, from: {', '.join(STEPS)}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/generate", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=seed_range, default="1-200", metavar="A[-B]", help="default: 1-200")
    add("--keep", type=Path, metavar="FOLDER", help="leave the sources and binaries there")
    add("--print", type=int, metavar="SEED", help="print that seed's program, and run nothing")
    add("--steps", type=step_names, default=[], metavar="NAME,...", help="use this chain of steps")
    add("--each-step", action="store_true", help="try every kind of step alone, for each seed")
    add("--misses", action="store_true", help="list every change that was missed")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="programs to try at once")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    if options.print is not None:
        program = generate(options.print, options.steps)
        print(f"// {program}")
        for name, text in program.files.items():
            print(f"// File {name}\n{text}")
        return 0

    chains = [[name] for name in STEPS] if options.each_step else [options.steps]
    programs = [generate(seed, chain) for seed in options.seeds for chain in chains]
    with tempfile.TemporaryDirectory(prefix="bastion-") as scratch:
        folder = (options.keep or Path(scratch)).resolve()

        def attempt(program: Program) -> Trial:
            suffix = f"-{program.steps[0].name}" if options.each_step else ""
            return try_program(program, folder / f"{program.seed}{suffix}")

        with ThreadPoolExecutor(options.jobs) as pool:
            tally = Tally(list(pool.map(attempt, programs)))
    if options.misses:
        for miss in tally.misses:
            print(f"missed: {miss}")
    print(tally)
    return 0 if tally.passed else 1


if __name__ == "__main__":
    sys.exit(main())
