"""How each application is built, unpatched, with either toolchain.

`python3 -m benchmarks.recipes NAME...` builds into build/apps/NAME-protected.
"""

import argparse
import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks import sources
from benchmarks.progress import heading, run_logged, run_main
from benchmarks.sources import Source
from benchmarks.toolchain import BUILD, PLAIN, PROTECTED, Toolchain, fingerprint

APPS = BUILD / "apps"


@dataclass(frozen=True)
class Recipe:
    """`configure` and `make` are shell commands, which find the compiler in $CC."""

    name: str
    source: Source
    configure: str
    make: str
    products: tuple[str, ...]  # With these gone, `make` links everything again.


NGINX = Recipe(
    "nginx",
    sources.NGINX,
    "./configure --with-cc-opt=-O2 --with-threads --with-http_ssl_module --with-http_v2_module"
    " --with-http_stub_status_module --with-stream=dynamic",
    "make",
    ("objs/nginx", "objs/ngx_stream_module.so"),
)
_SQLITE_CONFIGURE = "sh configure --disable-shared --disable-readline CFLAGS=-O2"
SQLITE = Recipe(
    "sqlite",
    sources.SQLITE,
    _SQLITE_CONFIGURE,
    "make speedtest1 threadtest3 mptester",
    ("speedtest1", "threadtest3", "mptester"),
)
SPEEDTEST = Recipe(
    "sqlite-speedtest", sources.SQLITE, _SQLITE_CONFIGURE, "make speedtest1", ("speedtest1",)
)
SQLITE_TESTS = Recipe(
    "sqlite-tests", sources.SQLITE, _SQLITE_CONFIGURE, "make testfixture", ("testfixture",)
)
VSFTPD = Recipe("vsftpd", sources.VSFTPD, "", 'make CC="$CC" LIBS="-lpam -lcap"', ("vsftpd",))
MEMCACHED = Recipe(
    "memcached",
    sources.MEMCACHED,
    # Without -Wno-error, any clang this new refuses it.
    "./configure --disable-coverage --disable-docs CFLAGS='-O2 -Wno-error'",
    "make",
    ("memcached", "memcached-debug", "testapp", "sizes", "timedrun"),
)
COREUTILS = Recipe(
    "coreutils",
    sources.COREUTILS,
    "FORCE_UNSAFE_CONFIGURE=1 ./configure --disable-nls",
    "make",
    ("src/libver.a",),
)
BUSYBOX = Recipe(
    "busybox",
    sources.BUSYBOX,
    # tc does not compile against current kernel headers.
    "make defconfig && sed -i 's/^CONFIG_TC=y/# CONFIG_TC is not set/' .config",
    # Given the libraries, it does not repeat the whole link to find out which it needs.
    'make CC="$CC" LDLIBS= CFLAGS_busybox="-lm -lresolv"',
    ("busybox", "busybox_unstripped"),
)
PWGEN = Recipe("pwgen", sources.PWGEN, "./configure", "make", ("pwgen",))
LUA = Recipe(
    "lua",
    sources.LUA,
    "",
    # The flags of `make linux`. The seed of its hash tables is fixed, so that runs are alike.
    'make -C src lua CC="$CC -std=gnu99" AR="llvm-ar-19 rc" RANLIB=llvm-ranlib-19'
    r" SYSCFLAGS=-DLUA_USE_LINUX SYSLIBS='-Wl,-E -ldl' MYCFLAGS='-Dluai_makeseed\(L\)=0'",
    ("src/lua",),
)
OPENSSH = Recipe(
    "openssh",
    sources.OPENSSH,
    "./configure --with-privsep-path=/run/sshd",
    "make sshd AR=llvm-ar-19 RANLIB=llvm-ranlib-19",
    ("sshd",),
)
RECIPES = {
    each.name: each
    for each in (
        *(NGINX, SQLITE, SPEEDTEST, SQLITE_TESTS, VSFTPD, MEMCACHED),
        *(COREUTILS, BUSYBOX, PWGEN, LUA, OPENSSH),
    )
}


def run_step(
    recipe: Recipe,
    step: str,
    toolchain: Toolchain,
    folder: Path,
    more: dict[str, str] | None = None,
) -> None:
    """`step` is "configure" or "make"."""
    command = recipe.configure if step == "configure" else recipe.make
    if command:
        env = {**os.environ, "CC": " ".join(toolchain.cc), "MAKEFLAGS": f"-j{os.cpu_count()}"}
        env |= more or {}
        run_logged(step, ["sh", "-c", command], folder, folder / "bastion-build.log", env=env)


def _is_current(stamp: Path, state: str) -> bool:
    return stamp.exists() and stamp.read_text() == state


def folder_of(recipe: Recipe, toolchain: Toolchain) -> Path:
    return APPS / f"{recipe.name}-{toolchain.name}"


def build(recipe: Recipe, toolchain: Toolchain) -> Path:
    """Returns the build folder, after redoing what a change of recipe or toolchain made stale."""
    compiled = f"{recipe} {toolchain.cc} {fingerprint(toolchain.compiler_files)}"
    linked = fingerprint(toolchain.linker_files)
    folder = folder_of(recipe, toolchain)
    compile_stamp, link_stamp = folder / ".compiled-with", folder / ".linked-with"

    APPS.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_current(compile_stamp, compiled) and _is_current(link_stamp, linked):
            return folder
        heading(f"Building {recipe.name}, {toolchain.name}, in {folder}")
        if not _is_current(compile_stamp, compiled):
            shutil.rmtree(folder, ignore_errors=True)
            sources.unpack(recipe.source, folder)
            run_step(recipe, "configure", toolchain, folder)
            compile_stamp.write_text(compiled)
        link_stamp.unlink(missing_ok=True)
        for product in recipe.products:
            (folder / product).unlink(missing_ok=True)
        run_step(recipe, "make", toolchain, folder)
        link_stamp.write_text(linked)
    return folder


def program(recipe: Recipe, toolchain: Toolchain) -> Path:
    """Builds the recipe, and returns the first of its products."""
    return build(recipe, toolchain) / recipe.products[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds applications into build/apps.")
    parser.add_argument("names", nargs="+", choices=RECIPES)
    parser.add_argument("--plain", action="store_true", help="build without the protection")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(build(RECIPES[name], PLAIN if arguments.plain else PROTECTED))


if __name__ == "__main__":
    run_main(main)
