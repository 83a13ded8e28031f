"""bastion-policy describes what bastion-cc built."""

import json

import pytest

from benchmarks.toolchain import POLICY

SOURCE = r"""
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
int foreign(void);
int (*volatile protect)(void *, size_t, int) = mprotect;
static inline __attribute__((always_inline)) int restrict_access(void) {
  return chmod("\033[2Jfile", 0600);
}
__attribute__((noinline)) static int first(void) { return restrict_access() + 1; }
__attribute__((noinline)) static int second(void) { return restrict_access() + 2; }
int main(void) {
  int sum = first();
  return sum + second() + protect(0, 0, PROT_READ) + foreign() + open("file", O_RDONLY);
}
"""
CHMOD_LINE = 8
FIRST_CALL_LINE = 13
TERMINAL_WIDTH = 100


@pytest.fixture(scope="module")
def program(module_workspace):
    foreign = module_workspace.write(
        "foreign.c", "int listen(); int foreign() { return listen(); }"
    )
    module_workspace.run("gcc", "-w", "-std=gnu17", "-c", foreign).assert_ok()
    return module_workspace.build(module_workspace.write("main.c", SOURCE), "-O2", "foreign.o")


def as_json(workspace, command, program):
    return json.loads(workspace.run(POLICY, command, "--json", program).assert_ok().stdout)


def test_show_gives_each_site_its_line_callers_and_grades(workspace, program):
    sites = as_json(workspace, "show", program)["sites"]
    [chmod] = [site for site in sites if site["syscall"] == "chmod"]
    assert (chmod["function"], chmod["line"]) == ("restrict_access", CHMOD_LINE)
    assert [argument["name"] for argument in chmod["arguments"]] == ["path", "mode"]
    inlined_in = {each["function"]: each for each in chmod["holders"]}
    assert set(inlined_in) == {"first", "second"}
    [caller] = inlined_in["first"]["callers"]
    assert (caller["function"], caller["line"]) == ("main", FIRST_CALL_LINE)

    [listen] = [site for site in sites if site["syscall"] == "listen"]
    assert (listen["function"], listen["compiled"]) == ("foreign", False)


def test_show_is_plain_and_fits_a_terminal(workspace, program):
    name = "n" * 150
    (workspace.path / name).write_bytes(program.read_bytes())
    output = workspace.run(POLICY, "show", "--files", name).assert_ok().stdout
    assert max(len(line) for line in output.splitlines()) <= TERMINAL_WIDTH
    assert name in "".join(output.split())
    for words in ("policy version 3", "constant 0600", "constant PROT_READ"):
        assert words in " ".join(output.split())


def test_show_gives_reachable_calls_their_call_types(workspace, program):
    calls = {call["name"]: call for call in as_json(workspace, "show", program)["reachable_calls"]}
    assert (calls["chmod"]["direct"], calls["chmod"]["indirect"]) == (True, False)
    assert calls["mprotect"]["indirect"]
    assert not {"ptrace", "mkdir", "setuid"} & set(calls)


def test_stats_keep_files_apart_and_count_unbound_sites_as_unchecked(workspace, program):
    stats = as_json(workspace, "stats", program)
    counts = stats["instrumentation"]
    assert counts["indirect_call_sites"] == 1
    assert counts["call_sites"] == counts["direct_call_sites"] + 1
    assert stats["arguments"]["files"]["sites"] == 1
    assert stats["arguments"]["default"]["unbound_sites"] == 1
    assert stats["arguments"]["default"]["overall"]["unchecked"] >= len(["fd", "backlog"])


@pytest.mark.parametrize("command", [["show"], ["show", "--json"], ["stats"]])
def test_a_programs_text_cannot_act_on_the_terminal(workspace, program, command):
    renamed = workspace.path / "name\033[2J"
    renamed.write_bytes(program.read_bytes())
    output = workspace.run(POLICY, *command, renamed).assert_ok().stdout
    assert "[2J" in output
    assert "\033" not in output


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["show", "/bin/sh"], 1, "has no policy"),
        (["stats", "missing"], 1, "No such file"),
        (["show", "short"], 1, "truncated"),
        (["show"], 2, "FILE is required"),
        ([], 2, "--help"),
    ],
)
def test_bad_input_is_named(workspace, program, words, status, message):
    (workspace.path / "short").write_bytes(program.read_bytes()[:9000])
    result = workspace.run(POLICY, *words)
    assert (result.status, result.stdout) == (status, "")
    assert message in result.stderr
