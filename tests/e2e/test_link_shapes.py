"""Objects that other tools have handled, and the options and scripts of GNU ld."""

import pytest

from samples import assert_protected, has_source_sites, shown

ARCHIVE = "ar rc pages.a library.o"
QUIET_LD = "ld -r 2>ld.log"


@pytest.mark.parametrize(
    ("handling", "inputs"),
    [
        (f"{QUIET_LD} main.o library.o -o both.o", "both.o"),
        (f"{QUIET_LD} library.o -o part.o; ar rc 'a (b)=c.a' part.o", "main.o 'a (b)=c.a'"),
        (f"{ARCHIVE}; strip --strip-unneeded pages.a", "main.o pages.a"),
        ("mkdir in; mv library.o in; ar rcT in/thin.a in/library.o", "main.o in/thin.a"),
        (f"{ARCHIVE}; echo 'GROUP(pages.a)' >libscript.so", "main.o -L. -lscript"),
        ('"$CC" -r main.c library.c -o both.o', "both.o"),
        ("ld -pie --verbose | sed '1,/^===/d;/^===/,$d' >gnu.ld", "main.o library.o -T gnu.ld"),
    ],
)
def test_bitcode_survives(workspace, sh, handling, inputs):
    sh(f'"$CC" -O2 -g -c main.c library.c; {handling}; "$CC" {inputs}')
    assert_protected(workspace, "a.out")
    assert has_source_sites(sh, "a.out")


@pytest.mark.parametrize(
    ("handling", "inputs", "reason"),
    [
        (
            "objcopy --redefine-sym map_pages=other library.o; gcc -Dmap_pages=other -c main.c",
            "main.o library.o",
            "library.o: it was edited",
        ),
        (
            f"gcc -c main.c; {QUIET_LD} library.o main.o -o both.o",
            "both.o",
            "both.o: it was edited",
        ),
        (
            "echo 'SECTIONS { .own : { *library.o(.text) } } INSERT AFTER .text;' >own.ld",
            "main.c library.o -T own.ld",
            "library.o: a linker script names it",
        ),
    ],
)
def test_machine_code_is_linked_where_bitcode_would_differ(workspace, sh, handling, inputs, reason):
    sh(f'"$CC" -O2 -c library.c; {handling}; "$CC" {inputs}')
    assert_protected(workspace, "a.out")
    assert reason in shown(sh, "a.out")
    assert "arguments unchecked" in shown(sh, "a.out")


def test_takes_only_the_members_that_a_plain_link_takes(workspace, sh):
    workspace.write(
        "main.c",
        """int puts(const char*), spare(void);
        static int wanted(void) { return 0; }
        int main(void) { return (wanted() && spare()) || puts("ok") < 0; }""",
    )
    workspace.write(
        "spare.c",
        """void _exit(int);
        int spare(void) { return 1; }
        __attribute__((constructor)) static void start(void) { _exit(3); }""",
    )
    sh('"$CC" -O2 -c spare.c; ar rc spare.a spare.o; "$CC" -O2 main.c spare.a')
    assert_protected(workspace, "a.out")


def exports_of(sh, library):
    """Each exported symbol with its version."""
    return sorted(sh(f"nm -D --defined-only --just-symbols {library}").split())


@pytest.mark.parametrize("default_version", ["", "-Wl,--default-symver"])
@pytest.mark.parametrize(
    "script",
    [
        None,
        "{ global: one; local: *; };",
        "/* old { */ {\n local: two; # and no others {\n};",
        'P_1.0 { global: one; extern "C++" { absent; }; local: *; }; P_2 { two; } P_1.0;',
        "P_1.0 { one; };",
    ],
)
def test_symbol_versions_are_those_of_gnu_ld(sh, script, default_version):
    sh("cat >three.c", stdin="".join(f"void {name}(void) {{}}" for name in ("one", "two", "three")))
    link = f"-shared -fPIC three.c -Wl,-soname,libp.so.1 {default_version}"
    if script:
        sh("cat >versions", stdin=script)
        link += " -Wl,--version-script,versions"
    sh(f'"$CC" {link} -o protected.so; gcc {link} -o plain.so')
    assert exports_of(sh, "protected.so") == exports_of(sh, "plain.so")
    assert any(name.startswith("one") for name in exports_of(sh, "protected.so"))


INLINE_CODE = """
struct Shape { virtual ~Shape() {} virtual int Sides() { return 3; } };
inline int Inlined(int n) { return n + 1; }
__attribute__((noinline)) inline int Called(int n) { return n * n; }
Shape* Make() { return new Shape; }
int Use(int n) { return Called(Inlined(n)); }
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_inline_code_is_exported_as_by_clang(sh, level):
    sh("cat >shape.cpp", stdin=INLINE_CODE)
    link = f"{level} -shared -fPIC shape.cpp"
    sh(f'"$CXX" {link} -o protected.so; clang++-19 {link} -o plain.so')
    assert "_ZTV5Shape" in exports_of(sh, "protected.so")
    assert exports_of(sh, "protected.so") == exports_of(sh, "plain.so")


def test_symbols_of_a_librarys_library(workspace, sh):
    sh("gcc -shared -fPIC library.c -o libinner.so")
    sh('gcc -shared -Wl,--no-as-needed "$PWD/libinner.so" -o libouter.so')
    sh('"$CC" main.c -Wl,--copy-dt-needed-entries "$PWD/libouter.so"')
    assert_protected(workspace, "a.out")


@pytest.mark.parametrize(
    "flags",
    [
        "-flto -fvisibility=hidden -fsanitize=cfi",
        "-Wl,--hash-size=61,--sort-common=descending,--require-defined=map_pages",
        "-fsanitize=address",
        "-no-pie -Wl,-Ttext-segment=0x800000",
    ],
)
def test_flags(workspace, sh, flags):
    sh(f'"$CC" -O2 {flags} main.c library.c')
    assert_protected(workspace, "a.out")
    assert has_source_sites(sh, "a.out")


def test_objects_without_fpic_go_into_a_shared_library(workspace, sh):
    """Plain clang links these, since neither object refers to its own definitions."""
    workspace.write("defines.c", "int count = 3; _Thread_local int own = 4; void step(void) {}")
    workspace.write(
        "uses.c",
        "extern int count; extern _Thread_local int own; void step(void);\n"
        "void* address(void) { count += own; return step; }",
    )
    workspace.write(
        "host.c",
        "extern int count; void step(void); void* address(void);\n"
        "int main(void) { return address() != step || count != 7; }",
    )
    sh('"$CC" -O2 -c defines.c uses.c; "$CC" -shared defines.o uses.o -o libboth.so')
    sh('"$CC" -O2 -fno-pic -no-pie host.c ./libboth.so')
    workspace.monitor(workspace.path / "a.out").assert_clean()
