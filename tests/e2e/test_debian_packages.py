"""scripts/debian-packages reads the common test harnesses, and reports every kind of difference."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.debian_packages import build, comparison, verdicts
from benchmarks.debian_packages.outcome import GRADES, Outcome
from benchmarks.progress import StepError
from benchmarks.toolchain import BUILD, ROOT

LOGS = {
    "automake": (
        "PASS: one\nSKIP: t/two.sh\nFAIL: three\nXFAIL: four\n# PASS:  1\n",
        {"one": "pass", "t/two.sh": "skip", "three": "fail", "four": "xfail"},
    ),
    "autotest": (
        "  1: empty input     ok\n  2: links    FAILED (links.at:9)\n3. big.at:4:  skipped (x)\n",
        {"1: empty input": "pass", "2: links": "fail", "3. big.at:4:": "skip"},
    ),
    "ctest": (
        "1/3 Test #1: one ......   Passed    0.01 sec\n"
        "2/3 Test #2: two ......Subprocess killed***Exception:   0.20 sec\n"
        "3/3 Test #3: three ....***Not Run (Disabled)   0.00 sec\n",
        {"one": "pass", "two": "fail", "three": "skip"},
    ),
    "meson": (
        "1/3 lib:unit / one   OK     0.02s  7 subtests passed\n"
        "2/3 two   FAIL   1.10s   killed by signal 9\n"
        "3/3 three RUNNING\n3/3 three   SKIP   0.00s   exit status 77\n",
        {"lib:unit / one, 7 subtests": "pass", "two": "fail", "three": "skip"},
    ),
    "googletest": (
        "[ RUN      ] A.B\n\x1b[0;32m[       OK ] \x1b[mA.B (3 ms)\n4: [  FAILED  ] A.C (0 ms)\n"
        "[  FAILED  ] 1 test, listed below:\n",
        {"A.B": "pass", "A.C": "fail"},
    ),
    "tap": (
        "*** a.sh ***\nok 1 - in /tmp/x81\nnot ok 2 - b\n*** b.sh ***\nok 1 # skip no perl\n"
        "not ok 2 - later # TODO\n",
        {"a.sh #1": "pass", "a.sh #2": "fail", "b.sh #1": "skip", "b.sh #2": "xfail"},
    ),
    "tap under ctest": ("1: ok 1 - poll\n1: not ok 2 - tty\n", {" #1": "pass", " #2": "fail"}),
    "kyua": (
        "t/a:one  ->  passed  [0.1s]\nt/a:two  ->  broken: died  [0.2s]\n",
        {"t/a:one": "pass", "t/a:two": "fail"},
    ),
    "prove": (
        "t/a.t .... ok\nt/b.t .... skipped: no perl\n",
        {"t/a.t": "pass", "t/b.t": "skip"},
    ),
    "dots": (
        "test tables   ... ok   31 ms\n     joins    ... FAILED   9 ms\nchecking for ls... ok\n",
        {"tables": "pass", "joins": "fail"},
    ),
    "counts": (
        "parse: 9 tests run, 0 errors, 100% success rate\nglob: 1 test run, 1 error, 0%\n",
        {"parse": "pass", "glob": "fail"},
    ),
    "words": ("ok first login\nfailed new keys\n", {"first login": "pass", "new keys": "fail"}),
    "verdict on the next line": (
        "test 0001...[GET]\n--pd---e-v- OK (1   out of 2)\ntest 0002...[PUT]\n 2: data FAILED:\n",
        {"test 0001": "pass", "test 0002": "fail"},
    ),
    "two flavours": ("PASS: one\nFAIL: one\n", {"one": "pass", "one (2)": "fail"}),
}


@pytest.mark.parametrize("harness", LOGS)
def test_a_log_is_read(harness):
    log, expected = LOGS[harness]
    assert verdicts.read(log) == expected


PLAIN = Outcome(
    "1.0-1",
    "",
    build_system="CMake",
    probes={"config.h: HAVE_FORK": "1"},
    tested_with="check",
    status=0,
    verdicts={"one": "pass", "two": "fail"},
)
PROTECTED = replace(PLAIN, checked=1200, grades=dict(zip(GRADES, (2, 1, 0, 1, 0), strict=True)))


def compared(folder, name="hello", plain=PLAIN, **changes):
    return comparison.Comparison(name, plain, replace(PROTECTED, **changes), folder)


def test_equal_runs_have_no_fault_although_a_test_fails_in_both(tmp_path):
    assert list(compared(tmp_path).faults()) == []
    assert " ".join(compared(tmp_path).row()) == (
        "hello 1.0-1 CMake yes 2 0 1,200 0 0 4 50% 25% 0% 25% 0%"
    )


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"failed_step": "compile"}, "the protected build fails to compile"),
        ({"failed_step": "package"}, "the protected build fails to package"),
        ({"probes": {}}, "a probe differs: config.h: HAVE_FORK: 1 -> absent"),
        ({"without_policy": ["/bin/a: no policy"]}, "/bin/a: no policy"),
        ({"verdicts": {"one": "fail", "two": "fail"}}, "a test differs: one: pass -> fail"),
        ({"verdicts": {"one": "pass"}}, "a test differs: two: fail -> absent"),
        ({"status": 2}, "the tests' exit status differs: 0 -> 2"),
        ({"checked": None}, "the tests did not finish"),
        ({"checked": 0}, "the tests ran no protected program"),
        ({"tested_with": "other"}, "the two builds were tested with different commands"),
        ({"violations": 3}, "violations: 3"),
        ({"unverified": 1}, "unverified calls: 1"),
    ],
)
def test_each_difference_is_a_fault(tmp_path, changes, fault):
    assert list(compared(tmp_path, **changes).faults()) == [fault]


def test_a_package_without_tests_proves_nothing(tmp_path):
    (fault,) = compared(tmp_path, plain=replace(PLAIN, verdicts={}), verdicts={}).faults()
    assert "no test was seen to pass" in fault


def test_the_page_keeps_the_rows_of_earlier_runs(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- begin packages -->\n<!-- end packages -->\nAfter\n")
    unbuilt = compared(tmp_path, "bb", failed_step="compile", tested_with=None).row()
    comparison.update_page(page, [unbuilt, compared(tmp_path, "cc", violations=7).row()])
    later = [compared(tmp_path, name).row() for name in ("cc", "aa")]
    comparison.update_page(page, later)
    assert page.read_text().splitlines()[2:-2] == comparison.table([unbuilt, *later]).splitlines()


def test_an_outcome_is_kept_and_damage_is_named(tmp_path):
    file = tmp_path / "plain.json"
    assert Outcome.read(file) is None
    PROTECTED.write(file)
    assert Outcome.read(file) == PROTECTED
    file.write_text("[1]")
    with pytest.raises(StepError, match="is damaged"):
        Outcome.read(file)


def test_probes_are_the_numbers_of_each_config_header(tmp_path):
    (tmp_path / "config.h").write_text('#define A 1\n/* #undef B */\n#define CC "cc"\n# define D\n')
    assert build.read_probes(tmp_path) == {"config.h: A": "1", "config.h: D": ""}


SOURCE_PACKAGE = {
    "debian/changelog": "sample (1) unstable; urgency=low\n\n  * First.\n\n"
    " -- A <a@example.invalid>  Mon, 01 Jan 2024 00:00:00 +0000\n",
    "debian/control": "Source: sample\nMaintainer: A <a@example.invalid>\n"
    "Build-Depends: debhelper-compat (= 13)\n\n"
    "Package: sample\nArchitecture: any\nDescription: a\n",
    "debian/rules": "#!/usr/bin/make -f\n%:\n\tdh $@\n",
    "debian/install": "sample usr/bin\n",
    "debian/source/format": "3.0 (native)\n",
    "sample.c": '#include <sys/stat.h>\nint main(void) { return chmod("sample.c", 0644); }\n',
    "Makefile": "sample: sample.c\ncheck:\n\t@sh tests.sh\n",
    "tests.sh": """\
try() { if eval "$2"; then echo "PASS: $1"; else echo "FAIL: $1"; fi; }
try runs ./sample
try loopback-only '[ "$(ip -o link | wc -l)" = 1 ]'
try own-processes 'grep -qa /mnt /proc/1/cmdline'
try not-root '[ "$(id -u)" != 0 ]'
try untraced 'grep -q "TracerPid:.0$" /proc/self/status'
""",
}


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="its namespaces need root")
@pytest.mark.skipif(not shutil.which("dh"), reason="it needs debhelper")
def test_a_source_package_is_built_twice_tested_and_compared(workspace):
    for name, text in SOURCE_PACKAGE.items():
        workspace.write(f"sample-1/{name}", text)
    (workspace.path / "sample-1/debian/rules").chmod(0o755)
    download = workspace.path / "debian-packages" / "sample" / "download"
    download.mkdir(parents=True)
    subprocess.run(["dpkg-source", "-b", workspace.path / "sample-1"], cwd=download, check=True)
    for tools in ("bin", "lib"):
        (workspace.path / tools).symlink_to(BUILD / tools)
    env = {"PYTHONPATH": os.fspath(ROOT), "BASTION_BUILD": os.fspath(workspace.path)}
    command = [sys.executable, "-m", "benchmarks.debian_packages", "sample"]

    first = workspace.run(*command, env=env)
    assert first.status == 1
    assert first.stdout.splitlines()[1:3] == ["  a test differs: untraced: pass -> fail", ""]
    assert set(Outcome.read(download.with_name("plain.json")).verdicts.values()) == {"pass"}
    assert Outcome.read(download.with_name("protected.json")).grades["constant"] == 2

    second = workspace.run(*command, env=env)
    assert second.stdout == first.stdout
    assert "Building" not in second.stderr
