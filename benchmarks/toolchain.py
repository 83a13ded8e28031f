"""Where the built tools are, and the two compilers that every comparison uses."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BASTION_BUILD", ROOT / "build")).resolve()
MONITOR = BUILD / "bin" / "bastion-monitor"
POLICY = BUILD / "bin" / "bastion-policy"


@dataclass(frozen=True)
class Toolchain:
    """The command lines that stand for CC and CXX."""

    name: str
    cc: tuple[str, ...]
    cxx: tuple[str, ...]
    parts: tuple[Path, ...] = ()

    def compiler_for(self, source: Path) -> tuple[str, ...]:
        return self.cxx if source.suffix in (".cc", ".cpp") else self.cc

    def fingerprint(self) -> str:
        """Changes whenever what this toolchain builds might."""
        digest = hashlib.sha256(" ".join(self.cc).encode())
        for part in self.parts:
            for file in sorted(part.iterdir()) if part.is_dir() else [part]:
                digest.update(file.read_bytes())
        return digest.hexdigest()


# The same compiler and the same LTO as bastion-cc, so that the protection is the only difference.
_LTO = ("-flto", "--start-no-unused-arguments", "-fuse-ld=lld", "--end-no-unused-arguments")
PLAIN = Toolchain("plain", ("clang-19", *_LTO), ("clang++-19", *_LTO))
PROTECTED = Toolchain(
    "protected",
    (str(BUILD / "bin" / "bastion-cc"),),
    (str(BUILD / "bin" / "bastion-c++"),),
    parts=(BUILD / "bin" / "bastion-cc", BUILD / "lib" / "bastion"),
)
