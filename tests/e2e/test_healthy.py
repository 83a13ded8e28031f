"""Every program in tests/healthy prints ok under --strict, whoever runs it."""

import os
import re
import warnings

import pytest

from benchmarks.machine import HAS_PROTECTION_KEYS, NO_PROTECTION_KEYS
from benchmarks.toolchain import ROOT
from harness import EVERY_IDENTITY, Identity

FOLDER = ROOT / "tests" / "healthy"
PROGRAMS = sorted(file for file in FOLDER.iterdir() if file.suffixes in ([".c"], [".cpp"]))
# The hard cases for a locked table: the kernel resets a thread's protection key rights for a signal
# handler, and a library has to find the key that its host allocated.
WITH_SIGNALS_OR_LIBRARIES = [
    file
    for file in PROGRAMS
    if re.search(r"sigaction|signal\(", file.read_text()) or file.with_suffix(".lib.c").exists()
]

# One level runs with the default sensitive calls, so that the origin filter checks the others and
# flow has to pass over them. At the other level every call stops.
FIVE_CONTEXTS = {"-O0": ["--contexts=all"], "-O2": ["--contexts=all", "--sensitive=@all"]}
THROUGH_THE_GATE = ["--fast", "--sensitive=+@files"]
# The monitor says so when a library from another compiler can write tracked memory.
LOWERING = re.compile(r"bastion: weaker checks .*\n(  .*\n)*")


def build(workspace, source, level, *options):
    flags = " ".join(re.findall(r"^// Flags: (.*)", source.read_text(), re.MULTILINE)).split()
    if (foreign := source.with_suffix(".gcc.c")).exists():
        workspace.run("gcc", level, "-c", foreign, "-o", "foreign.o").assert_ok()
        flags.append("foreign.o")
    return workspace.build(source, level, "-pthread", *flags, *options)


def build_library(workspace, source, level, protected):
    library, name = source.with_suffix(".lib.c"), f"lib{source.stem}.so"
    workspace.build(library, level, "-shared", "-fPIC", protected=protected, name=name)


def assert_healthy(workspace, program, level, has_foreign_library=False):
    assert workspace.run(program).assert_ok().stdout == "ok\n"
    if os.geteuid() != 0:
        warnings.warn("not root, so the healthy programs are not tried as root", stacklevel=1)
    for identity in EVERY_IDENTITY if os.geteuid() == 0 else [Identity.USER]:
        result = workspace.monitor(program, options=["--strict"], identity=identity)
        complaints = LOWERING.sub("", result.stderr) if has_foreign_library else result.stderr
        assert (result.stdout, complaints) == ("ok\n", ""), f"{identity}: {result}"
        result.assert_clean()
    for options in (FIVE_CONTEXTS[level], THROUGH_THE_GATE):
        result = workspace.monitor(program, options=["--strict", *options])
        assert result.assert_clean().stdout == "ok\n", options


def assert_healthy_when_linked_with_the_lock(workspace, source):
    if source.with_suffix(".lib.c").exists():
        build_library(workspace, source, "-O2", protected=True)
    program = build(workspace, source, "-O2", "-fbastion-lock-table")
    assert workspace.run(program).assert_ok().stdout == "ok\n"
    assert workspace.monitor(program, options=["--strict"]).assert_clean().stdout == "ok\n"


@pytest.mark.skipif(not HAS_PROTECTION_KEYS, reason=NO_PROTECTION_KEYS)
@pytest.mark.parametrize("source", WITH_SIGNALS_OR_LIBRARIES, ids=lambda source: source.stem)
def test_healthy_with_a_locked_table(workspace, source):
    assert_healthy_when_linked_with_the_lock(workspace, source)


@pytest.mark.skipif(HAS_PROTECTION_KEYS, reason="this machine can lock the table")
@pytest.mark.parametrize("source", WITH_SIGNALS_OR_LIBRARIES, ids=lambda source: source.stem)
def test_healthy_where_the_table_cannot_be_locked(workspace, source):
    assert_healthy_when_linked_with_the_lock(workspace, source)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda source: source.stem)
def test_healthy(workspace, source, level):
    has_library = source.with_suffix(".lib.c").exists()
    if has_library:
        build_library(workspace, source, level, protected=False)
    program = build(workspace, source, level)
    assert_healthy(workspace, program, level, has_foreign_library=has_library)
    if has_library:
        # The program is not rebuilt, so this is also a library upgraded after the build.
        build_library(workspace, source, level, protected=True)
        assert_healthy(workspace, program, level)
