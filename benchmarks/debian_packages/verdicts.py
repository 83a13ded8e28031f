"""Reads the verdict of each test from a log, whichever of the common harnesses wrote it."""

import re
from collections import Counter

from benchmarks.suites import Verdicts

_WORDS = {
    "pass": ("pass", "passed", "ok", "success"),
    "skip": ("skip", "skipped", "not run", "ignored"),
    "xfail": ("xfail", "expectedfail", "expected failure", "expected_failure"),
}

# The first pattern that matches a line decides. Times and other things that vary stay out of names.
_RESULTS = [
    re.compile(pattern)
    for pattern in (
        # Automake and DejaGnu
        r"(?P<verdict>X?PASS|X?FAIL|SKIP|ERROR): (?P<name>.+?)(?: \(exit status: \d+\))?$",
        # Autotest, brief and verbose
        r" *(?P<name>\d+[:.] .+?) +(?P<verdict>ok|FAILED|skipped|expected failure)(?: \(.*)?$",
        # CTest
        r" *\d+/\d+ +Test +#\d+: (?P<name>.+?) \.{2,}[ *]*(?P<verdict>Not Run|\w+).* sec$",
        # Meson
        r" *\d+/\d+ (?P<name>.+?) +(?P<verdict>[A-Z]{2,}) +[\d.]+s\b"
        r"(?: +(?P<parts>[\d/]+) subtest)?",
        # GoogleTest and cmocka, which CTest prefixes with the test's number
        r"(?:\d+: )?\[ +(?P<verdict>OK|FAILED|SKIPPED) +\] (?P<name>[A-Za-z_][\w./]*)",
        # Kyua
        r"(?P<name>\S+)  ->  (?P<verdict>\w+)",
        # A script of prove
        r"(?P<name>\S+\.(?:t|pl|sh)) \.+ (?P<verdict>ok|skipped|Failed|Dubious)\b",
        # TAP, which CTest prefixes likewise
        r"(?:\d+: )?(?P<verdict>ok|not ok) (?P<name>\d+)\b(?:.*# *(?P<directive>(?i:skip|todo)))?",
        # "name ... ok", as pg_regress and Python's unittest have it
        r"(?!checking )(?:test )? *(?P<name>\S.*?) *\.\.\. *"
        r"(?P<verdict>ok|OK|FAILED|FAIL|ERROR|skipped)\b",
        # "name: 12 tests run, 0 errors"
        r"(?P<name>\S.*?): \d+ tests? run, (?P<errors>\d+) errors?",
        # "ok name" and "failed name"
        r"(?P<verdict>ok|failed) (?P<name>[A-Za-z].*)",
    )
]
# A line that names the test whose numbered checks, or whose unnamed verdict, come next.
_HEADING = re.compile(r"\*\*\* (\S+) \*\*\*$|(\S+\.(?:t|pl|sh)) \.+ *$|(test \d+)\.\.\.\[")
_UNNAMED = re.compile(r"(?:[-a-z]{8,} )?(?P<verdict>OK) \(\d+ +out of| ?\d+: \w+ (?P<no>FAILED)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def _verdict_of(found: dict[str, str | None]) -> str:
    if directive := found.get("directive"):
        return "skip" if directive.lower() == "skip" else "xfail"
    if found.get("errors") == "0":
        return "pass"
    word = (found.get("verdict") or "").lower()
    return next((verdict for verdict, words in _WORDS.items() if word in words), "fail")


def read(log: str) -> Verdicts:
    """A name that comes again, as when a package is built in two flavours, gets a number."""
    verdicts: Verdicts = {}
    seen: Counter[str] = Counter()
    heading = ""
    for line in _COLOUR.sub("", log).splitlines():
        line = line[:400].rstrip()  # A compiler's command line would make the patterns slow.
        if match := _HEADING.match(line):
            heading = match[match.lastindex or 0]
        elif match := next(
            filter(None, (each.match(line) for each in (*_RESULTS, _UNNAMED))), None
        ):
            name = match.groupdict().get("name") or heading
            name = f"{heading} #{name}" if name.isdigit() else name
            if parts := match.groupdict().get("parts"):
                name += f", {parts} subtests"  # So that a subtest that is skipped shows.
            seen[name] += 1
            unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
            verdicts[unique] = _verdict_of(match.groupdict())
    return verdicts
