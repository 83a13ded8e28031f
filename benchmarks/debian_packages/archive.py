"""Gets a source package of this machine's Debian release, and what it needs to build."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks import sources
from benchmarks.debian_packages import namespaces
from benchmarks.debian_packages.recipes import Recipe
from benchmarks.progress import StepError, run_logged, say


def fetch(name: str, folder: Path) -> Path:
    """Returns the package's .dsc file in `folder`, which it fills the first time."""
    if not folder.exists():
        say(f"    downloading {name}")
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        state = sources.CACHE / f"apt-{release}"
        sources.CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=sources.CACHE) as partial:
            try:
                options = sources.private_apt(state, release, verify=True)
                download = ("source", "--only-source", "--download-only", name)
                sources.apt_get(*options, *download, folder=Path(partial))
            except OSError as error:
                raise StepError(f"cannot get the source package {name}: {error}") from error
            shutil.copytree(partial, folder)
    return next(folder.glob("*.dsc"))


def version_of(description: Path) -> str:
    return description.stem.partition("_")[2]


def unpack(description: Path, destination: Path, log: Path) -> None:
    """Applies Debian's patches too. apt has already verified the files."""
    command = ["dpkg-source", "--no-check", "--no-copy", "--extract", str(description)]
    run_logged("unpack", [*command, destination], destination.parent, log)


def install_dependencies(source: Path, recipe: Recipe, log: Path) -> None:
    """The recipe's packages come first, so that they can decide between alternatives."""
    if recipe.needs:
        _install(["install", *recipe.needs], source, log)
    profiles = ",".join(recipe.all_profiles)
    check = ["dpkg-checkbuilddeps", "-B", f"-P{profiles}"]
    if subprocess.run(check, cwd=source, capture_output=True).returncode != 0:
        _install(["--arch-only", f"--build-profiles={profiles}", "build-dep", "./"], source, log)


def _install(request: list[str], source: Path, log: Path) -> None:
    """Fails if that would remove a package."""
    apt = ["apt-get", "-yq", "-oDPkg::Lock::Timeout=600", "--no-remove", "--no-install-recommends"]
    apt += request
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # The download goes to a folder of our own, since another apt may empty the system's.
    with tempfile.TemporaryDirectory() as downloads:
        apt.append(f"-oDir::Cache::archives={downloads}")
        run_logged("download dependencies", [*apt, "--download-only"], source, log, env=env)
        run_logged("install them", [*namespaces.without_services(), *apt], source, log, env=env)
