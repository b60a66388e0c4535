"""Starting the processes that import torch, and leaving none of them behind."""

import fcntl
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import IO, Protocol

import psutil

from profharness.model.errors import UsageError
from profharness.model.protocol.messages import USERS_TMPDIR
from profharness.tools import reaper

_MARK = "PROFHARNESS_PROCESS"
_IN_USE = ".profharness-scratch"
_POLL_S = 0.002
REAPING_S = 30  # a process that holds much memory takes seconds to die
STARTUP_S = 300.0
"""The time allowed for start-up, such as importing torch. `--timeout` is for a case, and may be shorter."""


class Process(Protocol):
    """A reaper, which ends when the process under it does."""

    pid: int

    def poll(self) -> int | None:
        """Return the exit status, or None while it runs."""


@dataclass(frozen=True)
class Workspace:
    """Where a process runs the user's code. By default that is where this one would."""

    python: str | None = None
    cwd: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


def refuse_nesting() -> None:
    """Raise if this process was started by the harness, since it would then start workers without end."""
    if _MARK in os.environ:
        raise UsageError(
            "the workload's file calls profharness.profile() when it is imported: "
            "put that call under `if __name__ == '__main__':`"
        )


@contextmanager
def scratch_folder(inside: Path | None = None) -> Iterator[Path]:
    """Make a private temporary folder, for raw traces to pass through.

    Its path has only plain characters. nsys fails on a space in its temporary folder, and reads `%` in its output or
    working folder as a pattern. Even an escaped `%` sends the raw export somewhere else.
    """
    parent = tempfile.gettempdir() if re.fullmatch(r"[\w/.-]+", tempfile.gettempdir()) else "/tmp"
    _remove_abandoned(Path(parent))
    folder = Path(tempfile.mkdtemp(prefix="profharness-", dir=inside or parent))
    with afterwards(partial(_remove, folder)), (folder / f"{_IN_USE}.new").open("wb") as mark:
        with suppress(OSError):  # on a file system that cannot lock, no other run may remove the folder
            fcntl.flock(mark, fcntl.LOCK_EX)
            Path(mark.name).rename(folder / _IN_USE)
        yield folder


def _remove(folder: Path) -> None:
    """A workload may have taken the rights to a folder away, which the owner can give back."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def afterwards(clean_up: Callable[[], object]) -> Iterator[None]:
    """Clean up on the way out, but not in a forked child, whose exit would otherwise end its parent's `Scorer`."""
    owner = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == owner:
            clean_up()


@cache
def _remove_abandoned(parent: Path) -> None:
    """Remove the raw traces that SIGKILL left. Only a folder that holds our mark, and whose lock is free, is one."""
    for path in parent.glob("profharness-*"):
        with suppress(OSError), (path / _IN_USE).open("rb+") as mark:
            if path.lstat().st_uid == os.getuid():
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(path)


def absolute_python_path() -> dict[str, str]:
    """Return PYTHONPATH, if it is set, in a form that holds for a process which starts in another folder."""
    given = os.environ.get("PYTHONPATH")
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, given.split(os.pathsep)))} if given else {}


def preloaded_without_nsys() -> dict[str, str]:
    """Return LD_PRELOAD for a child that nsys is not to follow."""
    libraries = os.environ.get("LD_PRELOAD", "").replace(" ", ":").split(":")
    return {"LD_PRELOAD": ":".join(library for library in libraries if "ToolsInjection" not in library)}


def scratch_environment(scratch: Path) -> dict[str, str]:
    """Return the variables that keep a tracer's temporary files, which are raw too, in the scratch folder.

    The traced program restores the user's own temporary folder from the second one.
    """
    return {"TMPDIR": str(scratch), USERS_TMPDIR: tempfile.gettempdir()}


@contextmanager
def contained(
    command: Sequence[str],
    output: IO[bytes] | int | None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    *,
    scratch: Path | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a process that Ctrl-C does not reach, and kill it with all its descendants on the way out.

    It runs under a reaper, which also does that if this process is killed, and then removes the folder `scratch`.
    In case the reaper itself was killed, descendants are also looked for by a mark in their environment.
    """
    mark = secrets.token_hex(8)
    process = subprocess.Popen(
        reaper.command(list(command), str(scratch or "")),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        cwd=cwd,
        env={**os.environ, **absolute_python_path(), **(env or {}), _MARK: mark},
        start_new_session=True,
    )

    def end() -> None:
        try:
            process.terminate()
            deadline = time.monotonic() + REAPING_S
            while process.poll() is None and time.monotonic() < deadline:  # `wait` would sleep for 50 ms at a time
                time.sleep(_POLL_S)
        finally:
            kill_marked(_MARK, mark)

    with afterwards(end):
        yield process


def kill_marked(variable: str, mark: str) -> None:
    """Kill every process whose environment has `variable` set to `mark`."""
    for pid in psutil.pids():
        with suppress(OSError):  # the process belongs to another user, or has just ended
            if f"{variable}={mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                os.kill(pid, signal.SIGKILL)


def send_signal(pid: int, which: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, which)


def describe_exit(status: int) -> str:
    """Say in words how a process ended. nsys and the reaper pass a signal on as 128 plus its number."""
    number = -status if status < 0 else status - 128
    if number not in signal.valid_signals():
        return f"exited with status {status}"
    hint = ", which is how the kernel ends a process that runs out of host memory" * (number == signal.SIGKILL)
    return f"was killed by signal {number} ({signal.strsignal(number)}){hint}"
