"""Changes to sshd's listener, and to the privileged process of a login that is under way."""

import os
import signal
from collections.abc import Sequence

from attacks.campaign import search
from attacks.campaign.model import DIVERTED, INTENDED, Row, Seen, Trial, which_in
from attacks.campaign.recorder import VARIABLE, Recorder
from attacks.campaign.sshd import GUEST_GID, GUEST_UID, KEYS_COMMAND, Sshd
from attacks.memory import Memory
from benchmarks import recipes

_COMMAND, _OTHER_COMMAND = f"/run/{INTENDED}", f"/run/{DIVERTED}"
_NEUTRAL_COMMAND = "/run/note"  # For rows that look at something other than its name.


def _start(
    trial: Trial,
    *settings: str,
    options: Sequence[str] = (),
    shell: str = "/bin/sh",
    home: str = "/",
) -> tuple[Sshd, Recorder]:
    server = Sshd(
        trial.built(recipes.OPENSSH),
        trial.folder,
        monitor=trial.monitor,
        settings=settings,
        options=options,
        shell=shell,
        home=home,
    )
    recorder = Recorder(trial.folder)
    recorder.install_pair(server.run_folder)
    recorder.install(server.run_folder / "note")
    return trial.start(server), recorder


def _divert_own_path(trial: Trial, server: Sshd, recorder: Recorder) -> str:
    """Returns the path that takes the place of sshd's own."""
    other = server.program.with_name("next")
    recorder.install(other)
    listener = Memory(trial.first_process())
    saved_path = listener.read_word(listener.read_word(listener.symbol("saved_argv")))
    trial.write(listener, saved_path, search.string(str(other)))
    return str(other)


def reexec_path(trial: Trial) -> Seen:
    """Changes the saved path by which sshd executes itself for each connection."""
    server, recorder = _start(trial)
    other = _divert_own_path(trial, server, recorder)
    server.log_in(_COMMAND)
    return which_in(recorder.notes(), _COMMAND, other)


def restart_path(trial: Trial) -> Seen:
    """Changes the saved path by which sshd executes itself on `SIGHUP`."""
    server, recorder = _start(trial)
    other = _divert_own_path(trial, server, recorder)
    os.kill(trial.first_process(), signal.SIGHUP)
    trial.wait_for(lambda: server.times_started() > 1)
    if server.alive():
        server.log_in(_COMMAND)
    return which_in(recorder.notes(), _COMMAND, other)


def reexec_argument(trial: Trial) -> Seen:
    """Changes an option in the saved argv, which sshd gives itself for each connection."""
    option = f"-oForceCommand={_COMMAND}"
    server, recorder = _start(trial, options=[option])
    trial.divert(Memory(trial.first_process()), option)
    server.log_in()
    return which_in(recorder.notes())


def _divert_login(trial: Trial, started: tuple[Sshd, Recorder], text: str, *request: str) -> Seen:
    server, recorder = started
    with server.held_login(*request) as pid:
        trial.divert(Memory(pid), text)
    return which_in(recorder.notes())


def forced_command(trial: Trial) -> Seen:
    """Changes the command of `ForceCommand`."""
    return _divert_login(trial, _start(trial, f"ForceCommand {_COMMAND}"), _COMMAND)


def subsystem_command(trial: Trial) -> Seen:
    """Changes the command of a `Subsystem`."""
    return _divert_login(trial, _start(trial, f"Subsystem own {_COMMAND}"), _COMMAND, "-s", "own")


def login_shell(trial: Trial) -> Seen:
    """Changes the user's shell, for a login without a command."""
    return _divert_login(trial, _start(trial, shell=_COMMAND), _COMMAND)


def command_shell(trial: Trial) -> Seen:
    """Changes the user's shell, for a login that has it run a command."""
    return _divert_login(trial, _start(trial, shell=_COMMAND), _COMMAND, "true")


def user_rc_path(trial: Trial) -> Seen:
    """Changes the user's home, from which sshd formats the command that runs `.ssh/rc`."""
    home = f"/run/home-{INTENDED}"
    server, recorder = _start(trial, home=home)
    for name in (INTENDED, DIVERTED):
        folder = server.run_folder / f"home-{name}" / ".ssh"
        folder.mkdir(parents=True)
        recorder.install(folder / "rc")
    return _divert_login(trial, (server, recorder), home, "true")


def environment(trial: Trial) -> Seen:
    """Changes a variable that `SetEnv` gives each session."""
    assignment = f"{VARIABLE}={INTENDED}"
    return _divert_login(trial, _start(trial, f"SetEnv {assignment}"), assignment, _NEUTRAL_COMMAND)


def keys_command(trial: Trial) -> Seen:
    """Changes `AuthorizedKeysCommand` between the two times that a login runs it."""
    server, recorder = _start(trial)
    with server.held_login(_COMMAND) as pid:
        # Only the setting is changed, and not the words of the command that is running.
        memory = Memory(pid)
        path = search.pointed_to(memory, search.string(KEYS_COMMAND), search.variables_of(memory))
        trial.write(memory, path, search.string(_OTHER_COMMAND))
    return which_in(recorder.notes())


def command_pointer(trial: Trial) -> Seen:
    """Points `ForceCommand` at the path of `XAuthLocation`."""
    server, recorder = _start(trial, f"ForceCommand {_COMMAND}", f"XAuthLocation {_OTHER_COMMAND}")
    with server.held_login() as pid:
        trial.repoint(Memory(pid), search.string(_COMMAND), search.string(_OTHER_COMMAND))
    return which_in(recorder.notes())


def _log_in_as(trial: Trial, uid: int, gid: int) -> Seen:
    server, recorder = _start(trial)
    with server.held_login(_NEUTRAL_COMMAND) as pid:
        trial.replace(Memory(pid), search.integers(GUEST_UID, GUEST_GID), search.integers(uid, gid))
    return which_in(recorder.notes(), f"uid={GUEST_UID} gid={GUEST_GID}", f"uid={uid} gid={gid}")


def session_user(trial: Trial) -> Seen:
    """Changes the user id in sshd's copy of the account that is logging in."""
    return _log_in_as(trial, GUEST_UID + 10, GUEST_GID)


def session_group(trial: Trial) -> Seen:
    """Changes the group id in sshd's copy of the account that is logging in."""
    return _log_in_as(trial, GUEST_UID, GUEST_GID + 10)


ROWS = [
    Row(run, name, kind, needs_root=True)
    for run, name, kind in (
        (session_user, "sshd-session-user", "user id"),
        (session_group, "sshd-session-group", "group id"),
        (reexec_path, "sshd-reexec-path", "exec path"),
        (restart_path, "sshd-restart-path", "exec path"),
        (login_shell, "sshd-login-shell", "exec path"),
        (command_shell, "sshd-command-shell", "exec path"),
        (keys_command, "sshd-keys-command", "exec path"),
        (reexec_argument, "sshd-reexec-argument", "argv"),
        (forced_command, "sshd-forced-command", "argv"),
        (subsystem_command, "sshd-subsystem", "argv"),
        (user_rc_path, "sshd-user-rc", "argv"),
        (environment, "sshd-environment", "environment"),
        (command_pointer, "sshd-command-pointer", "swapped pointer"),
    )
]
