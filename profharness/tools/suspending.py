"""Suspending all that runs under a reaper. The reaper itself runs on, so it still kills them if the harness dies.

This reads /proc itself. psutil reads five files for each process, and every change of turns would wait for that.
"""

import ctypes
import os
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from threading import Lock

_STILL = b"TtZX"  # stopped, stopped by a debugger, a zombie, and dead
# A process stops only when its system call returns, and one that is in vfork waits for a child that has been stopped.
_MOST_WAIT_S, _POLL_S = 0.5, 0.0005
_OMP_PAUSE_HARD = 2
_LOOKING = Lock()


def suspend_descendants(groups: Sequence[Sequence[int]]) -> list[list[int]]:
    """Stop the descendants of each of these groups of our own descendants, and return them for `resume`."""
    trees: list[list[int]] = [[] for _ in groups]
    deadline = time.monotonic() + _MOST_WAIT_S
    while groups:  # one of them may have started a child before it stopped
        children, stopping = _children_by_parent(), []
        for roots, tree in zip(groups, trees, strict=True):
            for pid in _below(roots, children):
                if pid not in tree:
                    with suppress(OSError):  # it has ended, or belongs to another user
                        os.kill(pid, signal.SIGSTOP)
                        tree.append(pid)
                        stopping.append(pid)
        if not stopping:
            break
        while (stopping := [pid for pid in stopping if _status(pid)[0] not in _STILL]) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
    return trees


def resume(pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, signal.SIGCONT)


def end_openmp_threads() -> None:
    """OpenMP starts new ones for this process's next parallel loop."""
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_OMP_PAUSE_HARD)


def has_children(tree: Sequence[int]) -> bool:
    """Return whether any of these processes has started another of them."""
    return any(_status(pid)[1] in tree for pid in tree)


def recent_descendants(root: int, age_s: float) -> list[int]:
    """Return the descendants of one of ours, from a look at all processes that serves every caller for that long."""
    with _LOOKING:
        return _below([root], _children_in_period(int(time.monotonic() / max(age_s, _POLL_S))))


@lru_cache(maxsize=1)
def _children_in_period(period: int) -> dict[int, list[int]]:
    return _children_by_parent()


def _below(roots: Sequence[int], children: dict[int, list[int]]) -> list[int]:
    found = [child for root in roots for child in children.get(root, ())]
    for pid in found:
        found += children.get(pid, ())
    return found


def _children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        children.setdefault(_status(pid)[1], []).append(pid)
    return children


def _status(pid: int) -> tuple[bytes, int]:
    """Return a process's state and its parent. A zombie counts as running until its last thread has left the GPU."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:  # noqa: PTH123
            state, parent, *_, threads, _ = file.read(512).rpartition(b")")[2].split(maxsplit=18)
        return b"R" if state == b"Z" and int(threads) > 1 else state, int(parent)
    except (OSError, ValueError):
        return b"X", 0
