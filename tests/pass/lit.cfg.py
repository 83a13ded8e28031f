"""Tests of the two plugins. `ninja check-pass` runs them."""

import os
from pathlib import Path

import lit.formats

lib = lit_config.params["lib"]
config.name = "pass"
config.test_format = lit.formats.ShTest()
config.suffixes = [".c", ".cpp"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = lit_config.params["llvm"] + os.pathsep + os.environ["PATH"]
config.environment["BASTION_RUNTIME"] = f"{lib}/runtime.bc"

frontend = (
    "clang -O2 -flto -S -emit-llvm -o - -Xclang -fsanitize=kcfi -fno-discard-value-names"
    f" -fplugin={lib}/bastion-frontend.so -fpass-plugin={lib}/bastion-frontend.so"
)
link = f"opt -S -load-pass-plugin={lib}/bastion-link.so"
config.substitutions += [
    ("%frontend", frontend),
    ("%instrument", f"{link} -passes=bastion-instrument"),
    ("%describe", f"{link} -passes=bastion-instrument,bastion-describe"),
    # The strings in the facts of a described module.
    ("%facts", "llc -O0 -filetype=obj | llvm-readelf --string-dump=.bastion.facts -"),
]
