"""Suspending all that runs under a reaper. The reaper itself runs on, so it still kills them if the harness dies."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import psutil

_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
# A process stops only when its system call returns, and one that is in vfork waits for a child that has been stopped.
_MOST_WAIT_S, _POLL_S = 0.5, 0.002


def suspend_descendants(roots: Sequence[int]) -> list[list[psutil.Process]]:
    """Stop the descendants of each of these processes, and return them for `resume`."""
    trees: list[list[psutil.Process]] = [[] for _ in roots]
    deadline = time.monotonic() + _MOST_WAIT_S
    while roots:  # one of them may have started a child before it stopped
        children, stopping = _children_by_parent(), []
        for root, tree in zip(roots, trees, strict=True):
            found = list(children.get(root, ()))
            for process in found:
                found += children.get(process.pid, ())
                if process not in tree:
                    with suppress(psutil.Error):  # it has ended, or belongs to another user
                        process.suspend()
                        tree.append(process)
                        stopping.append(process)
        if not stopping:
            break
        while (stopping := list(filter(_is_running, stopping))) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
    return trees


def resume(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.resume()


def _children_by_parent() -> dict[int, list[psutil.Process]]:
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
    return children


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() not in _STILL
    except psutil.Error:
        return False
