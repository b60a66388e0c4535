"""The Unix sockets at which the harness's own processes listen."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from profharness.tools.processes import STARTUP_S, Process

_POLL_S = 0.01


@contextmanager
def _short_address(path: Path) -> Iterator[str]:
    """Yield an address for a socket's path, which may itself be longer than the 108 bytes that Linux allows."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def listen(path: Path) -> socket.socket:
    """Return a socket that is already listening by the time that its path exists."""
    listener, draft = socket.socket(socket.AF_UNIX), path.with_suffix(".draft")
    with _short_address(draft) as address:
        listener.bind(address)
    listener.listen()
    draft.rename(path)
    return listener


def wait_until_listening(path: Path, process: Process) -> bool:
    """Return whether a process comes to listen at a path, rather than ending or hanging."""
    deadline = time.monotonic() + STARTUP_S
    while process.poll() is None and time.monotonic() < deadline:
        if path.exists():
            return True
        time.sleep(_POLL_S)
    return False


def connect(path: Path) -> socket.socket:
    with ExitStack() as stack, _short_address(path) as address:
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(address)
        stack.pop_all()
    return connection
