"""The programs in monitor/, each built once for a module of tests."""

from pathlib import Path

from harness import Workspace

FOLDER = Path(__file__).parent / "monitor"


def build(workspace: Workspace, name: str, *, protected: bool = True) -> Path:
    return workspace.build(FOLDER / f"{name}.c", "-O2", "-pthread", protected=protected)
