"""Starts and stops servers that outlive this program.

A server's record holds its process id and when that process began. Ids are reused, so a process is taken for ours only
if both match: a record left by a killed server, or from before a reboot, never gets another process signalled.
"""

import contextlib
import hashlib
import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from . import RigError
from .layout import ACCESS_KEY, HOST, REGION, RIG, SECRET_KEY

START_SECONDS = 600
STOP_SECONDS = 30

# Servers inherit nothing, so they cannot pick up the user's cloud credentials or proxy.
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": REGION,
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
}


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    command: Sequence[str | Path]
    is_ready: Callable[[], bool]
    environment: dict[str, str] = field(default_factory=dict)
    # Written into the server's folder, which is also its working directory.
    files: dict[str, str] = field(default_factory=dict)
    # Runs before each start, ahead of the writing of `files`.
    prepare: Callable[[], None] = lambda: None
    user: pwd.struct_passwd | None = None
    stop_signal: signal.Signals = signal.SIGTERM

    def settings(self) -> str:
        return hashlib.sha256(repr((self.command, self.environment, self.files)).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    pid: int
    birth: str | None
    settings: str
    stop_signal: int

    def is_alive(self) -> bool:
        return self.birth is not None and birth(self.pid) == self.birth


def birth(pid: int) -> str | None:
    """Tells a living process from every other that has had its id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    # It shows as a zombie once its first thread ends, but holds its ports until the last one does.
    has_ended = state == "Z" and int(fields[16]) <= 1
    return None if has_ended else f"{boot} {fields[18]}"


def record_path(name: str) -> Path:
    return RIG / f"{name}.pid"


def running(name: str) -> Record | None:
    try:
        record = Record(**json.loads(record_path(name).read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return record if record.is_alive() else None


def spawn(server: Server, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
    """Runs a command as the server runs: in its folder, as its user, and into its log."""
    folder, user = RIG / server.name, server.user
    with (RIG / f"{server.name}.log").open("ab") as log:
        return subprocess.Popen(
            command,
            cwd=folder,
            env={**ENVIRONMENT, "HOME": str(folder), **server.environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            user=user.pw_uid if user else None,
            group=user.pw_gid if user else None,
            extra_groups=[] if user else None,
        )


def start(server: Server) -> None:
    """Leaves the server alone if it is running with these settings."""
    record = running(server.name)
    if record and record.settings == server.settings():
        return
    stop(server.name)
    require_free_port(server)
    print(f"starting {server.name} on {HOST}:{server.port}", file=sys.stderr)
    folder = RIG / server.name
    folder.mkdir(exist_ok=True)
    if server.user:
        os.chown(folder, server.user.pw_uid, server.user.pw_gid)
    (RIG / f"{server.name}.log").write_text("")
    furnish(server, folder)
    pid = spawn(server, server.command).pid
    record_path(server.name).write_text(
        json.dumps(vars(Record(pid, birth(pid), server.settings(), server.stop_signal)))
    )


def become(server: Server, folder: Path) -> NoReturn:
    """Replaces this process with the server, so that whoever started it has its id. No record is kept."""
    require_free_port(server)
    folder.mkdir(parents=True, exist_ok=True)
    furnish(server, folder)
    os.chdir(folder)
    command = [str(word) for word in server.command]
    os.execve(command[0], command, {**ENVIRONMENT, "HOME": str(folder), **server.environment})


def furnish(server: Server, folder: Path) -> None:
    server.prepare()
    for name, text in server.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def require_free_port(server: Server) -> None:
    """Otherwise a stranger's server would pass for ours."""
    try:
        socket.create_server((HOST, server.port)).close()
    except OSError as error:
        advice = "TIDEGATE_RIG_PORT moves the rig's ports"
        raise RigError(f"{server.name} cannot have port {server.port} ({advice}): {error.strerror}") from error


def wait_until_ready(server: Server) -> None:
    deadline = time.monotonic() + START_SECONDS
    while running(server.name):
        if server.is_ready():
            return
        if time.monotonic() > deadline:
            raise failure(server, f"was not ready after {START_SECONDS} s")
        time.sleep(0.25)
    raise failure(server, "ended before it was ready")


def failure(server: Server, what: str) -> RigError:
    log = RIG / f"{server.name}.log"
    tail = "\n".join(log.read_text(errors="replace").splitlines()[-40:])
    return RigError(f"{server.name} {what}. The end of {log}:\n{tail}")


def stop(name: str) -> None:
    if record := running(name):
        print(f"stopping {name}", file=sys.stderr)
        if not (ends(record, record.stop_signal) or ends(record, signal.SIGKILL)):
            raise RigError(f"{name} (process {record.pid}) does not stop")
    record_path(name).unlink(missing_ok=True)


def ends(record: Record, how: int) -> bool:
    with contextlib.suppress(ProcessLookupError):
        os.kill(record.pid, how)
    deadline = time.monotonic() + STOP_SECONDS
    while record.is_alive() and time.monotonic() < deadline:
        time.sleep(0.1)
    return not record.is_alive()
