"""What protection costs besides CPU time: memory that grows or is kept, and build time."""

import resource
import subprocess
import time
from pathlib import Path

from benchmarks import programs, recipes, sources, usage
from benchmarks.compare import Figures
from benchmarks.nginx import Nginx
from benchmarks.programs import Program
from benchmarks.progress import Targets, heading, require, say
from benchmarks.server import public_folder
from benchmarks.toolchain import PLAIN, PROTECTED, Toolchain
from benchmarks.wrk import Load

MEMORY_REQUESTS = 1_000_000
MEMORY_RELOADS = 100
BUILD_ROUNDS = 3
# Each file is compiled twice: to its object's machine code, and again at the link.
BUILD_TIME_LIMIT = 2
_FREED_STRINGS = Program("freed_strings", (Path(__file__).parent / "freed_strings.c",))


def nginx_kib(server: Nginx) -> int:
    master = server.master()
    assert master is not None
    return usage.resident_kib(*usage.tree(master))


def memory_growth(toolchain: Toolchain) -> dict[str, tuple[int, int]]:
    """The KiB after the first tenth of the requests and at their end, and the same for reloads."""
    built = recipes.build(recipes.NGINX, toolchain)
    monitor = ["--strict"] if toolchain is PROTECTED else None
    with public_folder() as folder, Nginx(built, folder, monitor=monitor) as server:
        heading(f"Resident memory of master and worker, {toolchain.name}")
        served, under_load = 0, []
        while served < MEMORY_REQUESTS:
            served += Load(server.url(), 1).finish().requests
            served += Load(server.url("/proxy/"), 1, keep_alive=False).finish().requests
            if served >= MEMORY_REQUESTS // 10:
                under_load.append(nginx_kib(server))
        print(f"    {served:,} requests: {under_load[0]:,} KiB early, {under_load[-1]:,} KiB last")

        reloaded = []
        for _ in range(MEMORY_RELOADS):
            server.reload()
            reloaded.append(nginx_kib(server))
        early = reloaded[MEMORY_RELOADS // 10]
        print(f"    {MEMORY_RELOADS} reloads: {early:,} KiB early, {reloaded[-1]:,} KiB last")
        require(toolchain is PLAIN or server.stop().clean, "nginx did not run cleanly")
    return {
        f"{MEMORY_REQUESTS:,} requests": (under_load[0], under_load[-1]),
        f"{MEMORY_RELOADS} reloads": (early, reloaded[-1]),
    }


def measure_memory(targets: Targets) -> Figures:
    sizes = {toolchain.name: memory_growth(toolchain) for toolchain in (PLAIN, PROTECTED)}
    for what in sizes[PLAIN.name]:
        plain, protected = (each[what][1] - each[what][0] for each in sizes.values())
        targets.expect(
            protected <= max(plain, 0) + 512,
            f"growth over the {what}: {protected:,} KiB, against {plain:,} KiB plain",
        )
    return sizes


def measure_freed_memory() -> Figures:
    """By toolchain, the resident KiB of freed_strings.c before and after it frees its strings."""
    heading("Resident memory after 200 MB of strings are freed")
    sizes = {}
    for toolchain in (PLAIN, PROTECTED):
        program = programs.build(_FREED_STRINGS, toolchain)
        done = subprocess.run([program], capture_output=True, text=True)
        require(done.returncode == 0, f"{program} ended with {done.returncode}\n{done.stderr}")
        held, freed = map(int, done.stdout.split())
        sizes[toolchain.name] = {"held_kib": held, "freed_kib": freed}
    return sizes


def build_seconds(toolchain: Toolchain) -> tuple[float, float]:
    """The CPU time and the elapsed time of configure and make."""

    def clocks() -> tuple[float, float]:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime, time.monotonic()

    with public_folder() as parent:
        folder = parent / toolchain.name
        sources.unpack(sources.NGINX, folder)
        say(f"    {toolchain.name}:")
        cache = {"XDG_CACHE_HOME": str(parent / "cache")}  # No earlier link may help this build.
        start = clocks()
        for step in ("configure", "make"):
            recipes.run_step(recipes.NGINX, step, toolchain, folder, cache)
        end = clocks()
    return end[0] - start[0], end[1] - start[1]


def measure_build(targets: Targets) -> Figures:
    """By each clock, the seconds of the round whose ratio is the median."""
    heading("Building nginx from nothing")
    rounds = [(build_seconds(PLAIN), build_seconds(PROTECTED)) for _ in range(BUILD_ROUNDS)]
    by_clock = {}
    for index, clock in enumerate(("CPU", "elapsed")):
        pairs = [(plain[index], protected[index]) for plain, protected in rounds]
        by_clock[clock] = sorted(pairs, key=lambda pair: pair[1] / pair[0])[BUILD_ROUNDS // 2]
    for clock, (plain, protected) in by_clock.items():
        targets.expect(
            protected <= plain * BUILD_TIME_LIMIT,
            f"{clock} time: {protected:.0f} s against {plain:.0f} s, {protected / plain:.2f} times",
        )
    return by_clock
