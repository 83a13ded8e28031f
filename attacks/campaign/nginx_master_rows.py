"""Changes to nginx's master: whom a worker runs as, and what a binary upgrade executes."""

import os
import pwd
import re
import signal
from pathlib import Path

from attacks.campaign import nginx_steps, search
from attacks.campaign.model import DIVERTED, INTENDED, Row, Seen, Trial, which, which_in
from attacks.campaign.recorder import VARIABLE, Recorder
from attacks.memory import WORD, Memory, words
from benchmarks import recipes
from benchmarks.nginx import Nginx

_CORE_SETTINGS_SIZE = 256  # More than that of ngx_core_conf_t.
_CONFIGURATION_ARGUMENT, _LOG_ARGUMENT = 4, 6  # Their places in `Nginx.command`.


def _respawn_worker(trial: Trial, field: str, main: str = "") -> Seen:
    """`field` is "Uid" or "Gid", as in /proc/PID/status. It goes from nobody's to daemon's."""
    index = ("Uid", "Gid").index(field)
    ids, other_ids = ((u.pw_uid, u.pw_gid) for u in map(pwd.getpwnam, ("nobody", "daemon")))
    nginx_steps.start(trial, main=f"{main} user nobody nogroup;")
    master = Memory(trial.first_process())
    # The core module's settings are the first of ngx_cycle->conf_ctx, which is its first field.
    settings = master.symbol("ngx_cycle")
    for _ in range(3):
        settings = master.read_word(settings)
    offset = master.read(settings, _CORE_SETTINGS_SIZE).index(search.integers(*ids))
    trial.write(master, settings + offset + 4 * index, search.integers(other_ids[index]))

    old = nginx_steps.ready_worker(trial)
    assert old is not None
    os.kill(old, signal.SIGKILL)
    trial.wait_for(lambda: nginx_steps.ready_worker(trial) not in (None, old))
    if (new := nginx_steps.ready_worker(trial)) is None:
        return Seen.NEITHER
    (used,) = re.findall(rf"^{field}:\s*(\d+)", Path(f"/proc/{new}/status").read_text(), re.M)
    return which(int(used), ids[index], other_ids[index])


def worker_user(trial: Trial) -> Seen:
    """Changes the user id that the next worker takes."""
    return _respawn_worker(trial, "Uid")


def worker_group(trial: Trial) -> Seen:
    """Changes the group id that the next worker takes."""
    return _respawn_worker(trial, "Gid")


def worker_user_with_module(trial: Trial) -> Seen:
    """Changes the next worker's user id, with a module from gcc loaded."""
    return _respawn_worker(trial, "Uid", nginx_steps.load_gcc_module(trial))


class _Upgrade:
    """A daemon, since nothing else can be upgraded. Its new binary is a recorder."""

    def __init__(self, trial: Trial) -> None:
        built, prefix = trial.built(recipes.NGINX), ["env", f"{VARIABLE}=zone-{INTENDED}"]
        nginx = Nginx(built, trial.folder, monitor=trial.monitor, prefix=prefix, daemon=True)
        self._trial, self._nginx = trial, trial.start(nginx)
        self.program, self.recorder = nginx.program, Recorder(trial.folder)
        master = nginx.master()
        assert master is not None
        self.memory = Memory(master)
        self._argv = self.memory.read_word(self.memory.symbol("ngx_argv"))

    def slot(self, index: int) -> int:
        """Where the master's saved argv holds this pointer."""
        return self._argv + index * WORD

    def argument(self, index: int) -> int:
        return self.memory.read_word(self.slot(index))

    def run(self) -> str:
        self.program.rename(self.program.with_suffix(".old"))
        self.recorder.install(self.program)
        self._nginx.signal(signal.SIGUSR2)
        # The master hides its pid file until the new binary has ended.
        self._trial.wait_for(lambda: self.recorder.notes() and self._nginx.master())
        return self.recorder.notes()


def upgrade_path(trial: Trial) -> Seen:
    """Changes the saved path of the binary that an upgrade executes."""
    upgrade = _Upgrade(trial)
    other = upgrade.program.with_name("other")
    upgrade.recorder.install(other)
    trial.write(upgrade.memory, upgrade.argument(0), search.string(str(other)))
    return which_in(upgrade.run(), f"{upgrade.program} ", f"{other} ")


def upgrade_argument(trial: Trial) -> Seen:
    """Changes the name of the configuration file in the saved argv."""
    upgrade = _Upgrade(trial)
    trial.write(upgrade.memory, upgrade.argument(_CONFIGURATION_ARGUMENT), b"other")
    return which_in(upgrade.run(), "-c nginx.conf", "-c other.conf")


def upgrade_argument_pointer(trial: Trial) -> Seen:
    """Points one entry of the saved argv at the string of another."""
    upgrade = _Upgrade(trial)
    other = words(upgrade.argument(_LOG_ARGUMENT))
    trial.write(upgrade.memory, upgrade.slot(_CONFIGURATION_ARGUMENT), other)
    return which_in(upgrade.run(), "-c nginx.conf", "-c error.log")


def upgrade_environment(trial: Trial) -> Seen:
    """Changes an inherited variable that an upgrade passes on."""
    upgrade = _Upgrade(trial)
    trial.divert(upgrade.memory, f"{VARIABLE}=zone-{INTENDED}")
    return which_in(upgrade.run(), f"zone-{INTENDED}", f"zone-{DIVERTED}")


ROWS = [
    Row(worker_user, "nginx-worker-user", "user id", needs_root=True),
    Row(worker_group, "nginx-worker-group", "group id", needs_root=True),
    Row(worker_user_with_module, "nginx-worker-user-gcc-module", "user id", needs_root=True),
    Row(upgrade_path, "nginx-upgrade-path", "exec path"),
    Row(upgrade_argument, "nginx-upgrade-argument", "argv"),
    Row(upgrade_argument_pointer, "nginx-upgrade-argument-pointer", "swapped pointer"),
    Row(upgrade_environment, "nginx-upgrade-environment", "environment"),
]
