"""A path or a mode that is changed where it rests, on its way to chmod, is stopped.

The programs are in resting_places/, and each says where its values rest.
"""

import re
from pathlib import Path

import pytest

from tests.generator.change import ARGUMENTS
from tests.generator.run import Outcome, run

FOLDER = Path(__file__).parent / "resting_places"
PROGRAMS = sorted(file for file in FOLDER.iterdir() if file.suffixes == [".c"])


def build(workspace, source, level, protected):
    text = source.read_text()
    if "plugin.so" in text:
        plugin = FOLDER / "plugin.gcc.c"
        workspace.run("gcc", level, "-shared", "-fPIC", plugin, "-o", "plugin.so").assert_ok()
    flags = " ".join(re.findall(r"^// Flags: (.*)", text, re.MULTILINE)).split()
    return workspace.build(source, level, *flags, protected=protected)


def assert_outcome(expected, program, monitored, argument=None):
    result = run(program, monitored, 0 if argument else -1, argument)
    assert result.outcome is expected, f"{program.name}, changing {argument}: {result}"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda source: source.stem)
def test_a_change_is_stopped(workspace, source, level):
    plain = build(workspace, source, level, protected=False)
    assert_outcome(Outcome.INTENDED, plain, monitored=False)
    for argument in ARGUMENTS:
        assert_outcome(Outcome.CORRUPTED, plain, monitored=False, argument=argument)

    program = build(workspace, source, level, protected=True)
    assert_outcome(Outcome.INTENDED, program, monitored=True)
    for argument in ARGUMENTS:
        assert_outcome(Outcome.BLOCKED, program, monitored=True, argument=argument)
