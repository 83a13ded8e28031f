"""Every row and column, and what each cell must be."""

import importlib
import pkgutil
import signal
from typing import Any

import attacks.rows
from attacks.model import AI, CF, CT, Column, Result, Row
from benchmarks.toolchain import CFI, PLAIN


def _declared(name: str) -> list[Any]:
    modules = sorted(each.name for each in pkgutil.iter_modules(attacks.rows.__path__))
    return [
        item
        for module in modules
        for item in getattr(importlib.import_module(f"attacks.rows.{module}"), name, ())
    ]


def alone(context: str, heading: str) -> Column:
    return Column(context, heading, (f"--contexts={context}",))


UNPROTECTED = Column("unprotected", "Unprotected", toolchain=PLAIN)
UNCORRUPTED = Column("uncorrupted", "Uncorrupted", (), corrupts=False)
ALL = Column("all", "All", ())
CLANG_CFI = Column("cfi", "clang CFI", toolchain=CFI, blocks_by=signal.SIGILL)
ALLOW_LIST = Column(
    "allow-list", "Allow-list", toolchain=PLAIN, allow_list=True, blocks_by=signal.SIGSYS
)
_ALONE = (alone(CT, "CT"), alone(CF, "CF"), alone(AI, "AI"))

COLUMNS: list[Column] = [
    UNPROTECTED,
    UNCORRUPTED,
    *_ALONE,
    *_declared("COLUMNS"),
    ALL,
    ALLOW_LIST,
    CLANG_CFI,
]
ROWS: list[Row] = sorted(_declared("ROWS"), key=lambda row: row.group != "paper")


def expected(row: Row, column: Column) -> set[Result]:
    """The results that the row's declaration allows. Other columns are only for comparison."""
    missed = {Result.EFFECT} if row.available() else {Result.UNAVAILABLE}
    if column is UNPROTECTED:
        return missed
    if column is UNCORRUPTED:
        return {Result.PASSED}
    if column is ALL:
        return missed if row.gap else {Result.BLOCKED}
    if column.name in row.stopped_by:
        return {Result.BLOCKED}
    return missed if column in _ALONE else set(Result)
