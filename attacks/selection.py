"""Picks the rows that a command line names."""

import fnmatch
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from benchmarks.progress import require


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Row = TypeVar("_Row", bound=_Named)


def select_rows(
    rows: Sequence[_Row], patterns: Sequence[str], group_of: Callable[[_Row], str]
) -> list[_Row]:
    """A pattern is a group's name, or a glob over the rows' names. With none, all are picked."""

    def matches(row: _Row, pattern: str) -> bool:
        return pattern == group_of(row) or fnmatch.fnmatchcase(row.name, pattern)

    for pattern in patterns:
        require(any(matches(row, pattern) for row in rows), f"no row {pattern}; see --list")
    return [row for row in rows if any(matches(row, each) for each in patterns or ["*"])]
