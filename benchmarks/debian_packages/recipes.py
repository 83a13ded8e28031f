"""What a package needs beyond its debian/rules, as recipes.toml says it."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

_RULES_TESTS = "rm -f debian/debhelper-build-stamp; dpkg-buildpackage -B --rules-target=build-arch"


@dataclass(frozen=True)
class Recipe:
    profiles: list[str] = field(default_factory=list)  # The package's own build profiles.
    needs: list[str] = field(default_factory=list)  # Packages beyond its build dependencies.
    installs: list[str] = field(default_factory=list)  # Its binary packages, for tests as root.
    with_docs: bool = False  # For rules that fail under `nodoc`.
    tests: str = _RULES_TESTS  # A shell command, which runs in the built tree.

    @property
    def all_profiles(self) -> list[str]:
        """An operator needs neither the manuals nor the packages for Debian's installer."""
        return [*([] if self.with_docs else ["nodoc"]), "noudeb", *self.profiles]


def read() -> dict[str, Recipe]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return {name: Recipe(**fields) for name, fields in tomllib.loads(text).items()}
