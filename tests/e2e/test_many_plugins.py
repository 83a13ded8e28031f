"""A graph that lacks the latest plugins serves only for the stacks that it accepts."""

import shutil

import pytest

from monitor_programs import EVERY_CHECK

PLUGINS = 40
HOST = """
#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>

void (*volatile hook)(void);
void publish(void) { printf("%d", chmod(".", 0755)); }

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    void* plugin = dlopen(argv[i], RTLD_NOW);
    if (plugin == NULL || (argv[1][0] == 'u' && dlclose(plugin) != 0)) return 1;
  }
  hook();
  return 0;
}
"""
# Nothing else takes the address of publish.
SETS_HOOK = """
extern void (*volatile hook)(void);
void publish(void);
__attribute__((constructor)) static void start(void) { hook = publish; }
"""


@pytest.mark.parametrize("options", [[], EVERY_CHECK], ids=["default", "all"])
@pytest.mark.parametrize("protected", [True, False], ids=["protected", "foreign"])
@pytest.mark.parametrize("fate", ["stay", "unloaded"])
def test_the_first_of_many_plugins_leaves_a_pointer(workspace, fate, protected, options):
    def library(name, text):
        source = workspace.write(f"{name}.c", text)
        return workspace.build(source, "-O2", "-shared", "-fPIC", protected=protected)

    host = workspace.build(workspace.write("host.c", HOST), "-O2", "-rdynamic")
    idle = library("idle", "int idle(void) { return 0; }")
    plugins = [library("sets_hook", SETS_HOOK)]
    plugins += [shutil.copy(idle, f"{idle}-{number}") for number in range(PLUGINS)]
    assert workspace.monitor(host, fate, *plugins, options=options).assert_clean().stdout == "0"
