"""Builds a package by its own debian/rules, and runs its tests."""

import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.debian_packages import archive, namespaces, verdicts
from benchmarks.debian_packages.namespaces import INSIDE
from benchmarks.debian_packages.outcome import GRADES, Outcome
from benchmarks.debian_packages.recipes import Recipe
from benchmarks.progress import heading, require, run_logged
from benchmarks.report import Report
from benchmarks.toolchain import BUILD, MONITOR, POLICY, PROTECTED, ROOT, fingerprint

RESULTS = BUILD / "debian-packages"
# Some rules ignore CC and CXX, and call the C or the C++ compiler by one of these names.
_ALIASES = (("cc", "gcc", "x86_64-linux-gnu-gcc"), ("c++", "g++", "x86_64-linux-gnu-g++"))


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    jobs: int
    seconds: int  # For each step.
    again: bool


def read_probes(source: Path) -> dict[str, str]:
    """What configure, CMake or Meson found out. Strings are left out: they name the compiler."""
    return {
        f"{header.relative_to(source)}: {name}": value
        for header in source.rglob("*config.h")
        if header.is_file()
        for name, value in re.findall(
            r"^# *define (\w+) *(\d*)$", header.read_text(errors="replace"), re.MULTILINE
        )
    }


def build_system_of(source: Path) -> str:
    """Judges by what the build left, since many sources have files for several systems."""
    traces = {"meson-info": "Meson", "CMakeCache.txt": "CMake", "config.status": "autotools"}
    return next((system for trace, system in traces.items() if any(source.rglob(trace))), "make")


def _monitored(report: str, command: list[str]) -> list[str]:
    """The monitor's messages get a file of their own, or they would break up the tests' lines."""
    monitor = [
        "sh",
        "-c",
        f'exec "$@" 2>>{INSIDE}/monitor.log',
        "sh",
        f"{INSIDE}/tools/{MONITOR.name}",
    ]
    options = ["--contexts=all", "--on-violation=process", f"--report={INSIDE / report}"]
    return [*monitor, *options, "--", f"{INSIDE}/tools/launch", *command]


def _is_program_or_library(file: Path) -> bool:
    if file.is_symlink() or not file.is_file() or file.suffix == ".debug":
        return False
    with file.open("rb") as stream:
        header = stream.read(17)
    return header.startswith(b"\x7fELF") and header[16:] in (b"\x02", b"\x03")  # ET_EXEC, ET_DYN


class Build:
    """One of a package's two builds, in a folder that has its own copy of the tools."""

    def __init__(self, name: str, *, protected: bool) -> None:
        self.name = name
        self.protected = protected
        self.folder = RESULTS / name / ("protected" if protected else "plain")
        self.source = self.folder / "source"
        self.report = self.folder / "report.jsonl"
        self._compilers = ("bastion-cc", "bastion-c++") if protected else ("clang-19", "clang++-19")
        self._kept = self.folder.with_suffix(".json")

    def outcome(self) -> Outcome | None:
        return Outcome.read(self._kept)

    def bring_up_to_date(self, settings: Settings) -> Outcome:
        """Repeats only what failed, or what a change of the tools or the command has outdated."""
        description = archive.fetch(self.name, self.folder.with_name("download"))
        tools = (*PROTECTED.compiler_files, *PROTECTED.linker_files) if self.protected else ()
        compiler = " ".join([fingerprint(tools), *settings.recipe.all_profiles])
        fresh = Outcome(archive.version_of(description), compiler)
        outcome = self.outcome()
        if (
            settings.again
            or outcome is None
            or outcome.failed_step == "compile"
            or (outcome.version, outcome.compiler) != (fresh.version, fresh.compiler)
        ):
            heading(f"Building {self.name} {fresh.version} in {self.folder}")
            outcome = fresh
            self._kept.unlink(missing_ok=True)
            self._set_up(description, settings.recipe)
            self._build(outcome, settings)
            outcome.write(self._kept)
        tested_with = (settings.recipe.tests, fingerprint([MONITOR]) if self.protected else "")
        if outcome.failed_step != "compile" and (
            (outcome.tested_with, outcome.monitor) != tested_with or outcome.status is None
        ):
            heading(f"Testing {self.name} in {self.folder}")
            self._test(outcome, settings)
            outcome.tested_with, outcome.monitor = tested_with
            outcome.write(self._kept)
        return outcome

    def _set_up(self, description: Path, recipe: Recipe) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir()
        namespaces.prepare(self.folder)
        archive.unpack(description, self.source, self.folder / "set-up.log")
        archive.install_dependencies(self.source, recipe, self.folder / "set-up.log")
        tools = self.folder / "tools"
        shutil.copytree(Path(__file__).with_name("Debian"), tools / "Debian")
        (tools / "bin").mkdir()
        for compiler, aliases in zip(self._compilers, _ALIASES, strict=True):
            for alias in aliases:
                (tools / "bin" / alias).symlink_to(
                    compiler if self.protected else f"/usr/bin/{compiler}"
                )
        if self.protected:
            shutil.copytree(BUILD / "lib" / "bastion", tools / "lib" / "bastion")
            for program in (*PROTECTED.cc, *PROTECTED.cxx, str(POLICY)):
                shutil.copy(program, tools / "bin")
            launcher = ROOT / "benchmarks" / "launch.c"
            subprocess.run([tools / "bin" / "cc", launcher, "-o", tools / "launch"], check=True)
        subprocess.run(["chown", "-hR", "nobody:", self.folder], check=True)

    def _run(self, step: str, command: list[str], settings: Settings) -> int:
        docs = "" if settings.recipe.with_docs else "nodoc"
        env = {
            "PATH": f"{INSIDE}/tools/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(INSIDE / "home"),
            "USER": namespaces.USER,
            "LOGNAME": namespaces.USER,
            "LC_ALL": "C.UTF-8",
            "CC": self._compilers[0],
            "CXX": self._compilers[1],
            "DEB_BUILD_OPTIONS": f"hardening=+all {docs} noautodbgsym parallel={settings.jobs}",
            "DEB_BUILD_PROFILES": " ".join(settings.recipe.all_profiles),
            # Debian 12's dwz cannot read clang's DWARF 5.
            "DEB_CFLAGS_APPEND": "-fdebug-default-version=4",
            "DEB_CXXFLAGS_APPEND": "-fdebug-default-version=4",
            "PERL5LIB": str(INSIDE / "tools"),
            "DH_EXTRA_ADDONS": "only_tests" if step == "test" else "without_tests",
        }
        prefix = namespaces.as_builder(self.folder, settings.seconds)
        if step == "test":
            env["MAKEFLAGS"] = "k"  # A failing test must not hide the rest.
            if packages := settings.recipe.installs:
                env |= {"USER": "root", "LOGNAME": "root", "DEBIAN_FRONTEND": "noninteractive"}
                prefix = namespaces.as_root_with(packages, self.folder, settings.seconds)
        log = self.folder / f"{step}.log"
        log.unlink(missing_ok=True)
        return run_logged(step, [*prefix, *command], self.folder, log, env=env, check=False)

    def _build(self, outcome: Outcome, settings: Settings) -> None:
        for step, target in (("compile", "build-arch"), ("package", "binary-arch")):
            command = ["dpkg-buildpackage", "-B", f"--rules-target={target}"]
            if self._run(step, command, settings) != 0:
                outcome.failed_step = step
                break
        outcome.build_system = build_system_of(self.source)
        outcome.probes = read_probes(self.source)
        if self.protected and not outcome.failed_step:
            self._count_grades(outcome)

    def _count_grades(self, outcome: Outcome) -> None:
        """Reads the stripped files of the binary packages, which are what an operator installs."""
        grades: Counter[str] = Counter()
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            root = Path(name)
            for package in sorted(self.folder.glob("*.deb")):
                subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
            files = sorted(filter(_is_program_or_library, root.rglob("*")))
            libraries = ":".join(sorted({str(file.parent) for file in files}))
            for file in files:
                stats = subprocess.run(
                    [self.folder / "tools" / "bin" / POLICY.name, "stats", "--json", file],
                    env={"LD_LIBRARY_PATH": libraries},
                    capture_output=True,
                    text=True,
                )
                if stats.returncode == 0:
                    counts = json.loads(stats.stdout)["arguments"]["default"]["overall"]
                    grades.update({grade: counts[grade] for grade in GRADES})
                else:
                    outcome.without_policy.append(stats.stderr.strip().replace(name, ""))
        outcome.grades = dict(grades)

    def _launcher_calls(self, settings: Settings) -> int:
        """The checked calls that are not the package's: those with which a shell is started."""
        self._run("launcher", _monitored("launcher.jsonl", ["sh", "-c", ":"]), settings)
        return int(Report.read(self.folder / "launcher.jsonl").summary["checked"])

    def _test(self, outcome: Outcome, settings: Settings) -> None:
        require(self.source.is_dir(), f"{self.source} is gone; build it with --again")
        archive.install_dependencies(self.source, settings.recipe, self.folder / "set-up.log")
        # The monitor's status is 159 after any violation, so the shell records the tests'.
        command = ["sh", "-c", f'sh -c "$0" 2>&1; echo $? >{INSIDE}/status', settings.recipe.tests]
        if self.protected:
            shutil.copy(MONITOR, self.folder / "tools")
            command = _monitored(self.report.name, command)
        status = self.folder / "status"
        status.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)
        self._run("test", command, settings)
        outcome.status = int(status.read_text()) if status.exists() else None
        outcome.verdicts = verdicts.read((self.folder / "test.log").read_text(errors="replace"))
        report = Report.read(self.report)
        summary = next(iter(report.named("summary")), {})
        outcome.checked = summary["checked"] - self._launcher_calls(settings) if summary else None
        outcome.violations = summary.get("violations", len(report.violations))
        outcome.unverified = summary.get("unverified", len(report.unverified))
