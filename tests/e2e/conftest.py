import os

import pytest

from harness import open_workspace

# What root builds, an ordinary user must be able to run.
os.umask(0o022)


@pytest.fixture
def workspace():
    with open_workspace() as opened:
        yield opened


@pytest.fixture(scope="module")
def module_workspace():
    """For programs that are built once and run by several tests."""
    with open_workspace() as opened:
        yield opened
