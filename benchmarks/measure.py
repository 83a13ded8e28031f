"""What protection costs nginx: CPU per request, memory and build time, beside a plain build."""

import argparse
import contextlib
import os
import resource
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import recipes, sources, usage
from benchmarks.nginx import Nginx
from benchmarks.progress import Targets, heading, require, run_main, say
from benchmarks.server import public_folder
from benchmarks.toolchain import PLAIN, PROTECTED, Toolchain
from benchmarks.wrk import Load

CPU_ROUNDS = 10
MEMORY_REQUESTS = 1_000_000
MEMORY_RELOADS = 100


def start_nginx(
    stack: contextlib.ExitStack, toolchain: Toolchain, monitored: bool, prefix: Sequence[str] = ()
) -> Nginx:
    built, folder = recipes.build(recipes.NGINX, toolchain), stack.enter_context(public_folder())
    monitor = ["--strict"] if monitored else None
    return stack.enter_context(Nginx(built, folder, monitor=monitor, prefix=prefix))


def cpu_per_request(servers: Sequence[Nginx], keep_alive: bool, core: int) -> list[float]:
    """One round, with every server under load at once, so that all meet the same noise."""
    trees = [usage.tree(server.process.pid) for server in servers]
    before = [usage.cpu_seconds(*tree) for tree in trees]
    pin = ["taskset", "-c", str(core)]
    loads = [Load(server.url(), 1, keep_alive=keep_alive, prefix=pin) for server in servers]
    requests = [load.finish().requests for load in loads]
    return [
        (usage.cpu_seconds(*tree) - start) / count
        for tree, start, count in zip(trees, before, requests, strict=True)
    ]


def measure_cpu(_targets: Targets) -> None:
    cores = sorted(os.sched_getaffinity(0))
    require(len(cores) >= 2, "this needs one core for the servers and one for the clients")
    pin = ["taskset", "-c", str(cores[0])]
    for label, toolchain, monitored in (
        ("a second plain server (the noise)", PLAIN, False),
        ("protected, without the monitor", PROTECTED, False),
        ("protected, under the monitor", PROTECTED, True),
    ):
        with contextlib.ExitStack() as stack:
            pair = [
                start_nginx(stack, PLAIN, False, pin),
                start_nginx(stack, toolchain, monitored, pin),
            ]
            heading(f"CPU per request over plain: {label}")
            for load, keep_alive in (("keep-alive", True), ("connection per request", False)):
                rounds = [cpu_per_request(pair, keep_alive, cores[1]) for _ in range(CPU_ROUNDS)]
                low, median, high = statistics.quantiles(other / plain for plain, other in rounds)
                plain_us = statistics.median(plain for plain, _ in rounds) * 1e6
                print(
                    f"    {load}: {median:.3f} (quartiles {low:.3f} to {high:.3f};"
                    f" plain {plain_us:.1f} µs)"
                )
            require(not monitored or pair[1].stop().clean, "nginx did not run cleanly")


def nginx_kib(server: Nginx) -> int:
    master = server.master()
    assert master is not None
    return usage.resident_kib(*usage.tree(master))


def memory_growth(toolchain: Toolchain) -> tuple[int, int]:
    """Returns what grew, in KiB, over the last nine tenths of the requests and of the reloads."""
    with contextlib.ExitStack() as stack:
        server = start_nginx(stack, toolchain, toolchain is PROTECTED)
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
    return under_load[-1] - under_load[0], reloaded[-1] - early


def measure_memory(targets: Targets) -> None:
    growths = zip(memory_growth(PLAIN), memory_growth(PROTECTED), strict=True)
    for what, (plain, protected) in zip(("requests", "reloads"), growths, strict=True):
        targets.expect(
            protected <= max(plain, 0) + 512,
            f"growth over the {what}: {protected:,} KiB, against {plain:,} KiB plain",
        )


def build_seconds(toolchain: Toolchain, parent: Path) -> tuple[float, float]:
    """The CPU time and the elapsed time of configure and make."""

    def clocks() -> tuple[float, float]:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime, time.monotonic()

    folder = parent / toolchain.name
    sources.unpack(sources.NGINX, folder)
    say(f"    {toolchain.name}:")
    start = clocks()
    for step in ("configure", "make"):
        recipes.run_step(recipes.NGINX, step, toolchain, folder)
    end = clocks()
    return end[0] - start[0], end[1] - start[1]


def measure_build(targets: Targets) -> None:
    heading("Building nginx from nothing")
    with public_folder() as folder:
        times = zip(build_seconds(PLAIN, folder), build_seconds(PROTECTED, folder), strict=True)
    for clock, (plain, protected) in zip(("CPU", "elapsed"), times, strict=True):
        targets.expect(
            protected <= plain * 1.5,
            f"{clock} time: {protected:.0f} s against {plain:.0f} s, {protected / plain:.2f} times",
        )


MEASURES = {"cpu": measure_cpu, "memory": measure_memory, "build": measure_build}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MEASURES)}; default all")
    names = parser.parse_args().names or list(MEASURES)
    if unknown := set(names) - MEASURES.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    targets = Targets()
    for name in names:
        MEASURES[name](targets)
    targets.finish()


if __name__ == "__main__":
    run_main(main)
