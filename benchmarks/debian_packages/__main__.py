"""Builds Debian source packages by their own debian/rules, with clang and with bastion-cc. It runs
their tests plain and under the monitor, and compares them. Results are kept, and only what is
outdated is repeated."""

import argparse
import os
import re
from dataclasses import replace

from benchmarks.debian_packages import comparison, recipes
from benchmarks.debian_packages.build import RESULTS, Build, Settings
from benchmarks.debian_packages.comparison import Comparison
from benchmarks.output import make_folder
from benchmarks.progress import StepError, require, run_main, say
from benchmarks.toolchain import ROOT

_MOST_SHOWN = 30
_PAGE = ROOT / "docs" / "debian-packages.md"


def _package_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a Debian package")
    return text


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/debian-packages", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", type=_package_name, help="with none, the kept results are shown")
    add("--all", action="store_true", help="take every package that has a recipe")
    add("--tests", metavar="COMMAND", help="run this in the source tree, not debian/rules's tests")
    add("--plain-only", action="store_true", help="stop after the plain build and its tests")
    add("--again", action="store_true", help="ignore the kept results")
    add("--jobs", type=_positive, default=len(os.sched_getaffinity(0)), help="for each build")
    add("--minutes", type=_positive, default=120, help="the limit for each step (%(default)s)")
    add("--write-docs", action="store_true", help=f"put the rows in {_PAGE.relative_to(ROOT)}")
    arguments = parser.parse_args()
    if arguments.all:
        arguments.names = sorted({*arguments.names, *recipes.read()})
    return arguments


def _settings_for(name: str, arguments: argparse.Namespace) -> Settings:
    recipe = recipes.read().get(name, recipes.Recipe())
    if arguments.tests:
        recipe = replace(recipe, tests=arguments.tests)
    return Settings(recipe, arguments.jobs, 60 * arguments.minutes, arguments.again)


def _run(name: str, settings: Settings, *, plain_only: bool) -> None:
    plain = Build(name, protected=False)
    outcome = plain.bring_up_to_date(settings)
    require(outcome.failed_step != "compile", f"clang cannot build it; see {plain.folder}")
    if not plain_only:
        Build(name, protected=True).bring_up_to_date(settings)


def _kept_comparison(name: str) -> Comparison | None:
    plain_build = Build(name, protected=False)
    plain, protected = plain_build.outcome(), Build(name, protected=True).outcome()
    return Comparison(name, plain, protected, plain_build.source) if plain and protected else None


def _show(compared: Comparison) -> bool:
    """Returns whether protection made no difference, other than those with a known cause."""
    faults = list(compared.faults())
    print(f"{compared.name}: {f'see {RESULTS / compared.name}' if faults else 'as plain'}")
    for fault in faults[:_MOST_SHOWN]:
        print(f"  {fault}")
    if len(faults) > _MOST_SHOWN:
        print(f"  and {len(faults) - _MOST_SHOWN:,} more")
    for test, change in compared.differing_tests().items():
        if cause := compared.cause_of(test):
            print(f"  {test}: {change}: {cause}")
    return not faults


def main() -> None:
    arguments = _parse()
    require(not arguments.names or os.geteuid() == 0, "building packages needs root")
    names = arguments.names or sorted(each.parent.name for each in RESULTS.glob("*/protected.json"))
    require(bool(names), f"no results are kept in {RESULTS}; name a package")
    failed, rows = [], []
    for name in names:
        try:
            if arguments.names:
                make_folder(RESULTS)
                _run(name, _settings_for(name, arguments), plain_only=arguments.plain_only)
        except StepError as error:
            say(f"{name}: {error}")
            failed.append(name)
            continue
        if not arguments.plain_only and (compared := _kept_comparison(name)):
            rows.append(compared.row())
            if not _show(compared):
                failed.append(name)
    if rows:
        print(f"\n{comparison.table(rows)}")
    if arguments.write_docs:
        comparison.update_page(_PAGE, rows)
    require(not failed, f"not shown to work as they do plain: {', '.join(failed)}")


if __name__ == "__main__":
    run_main(main)
