"""How much a confined candidate may use. Its supervisor looks from outside.

Resource limits would not do: CUDA reserves terabytes of addresses, the limit on processes does not bind root, and the
one on files is for each file. A control group takes rights that a container does not give.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from profharness.tools.suspending import recent_descendants

MOST_PROCESSES, MOST_DISK_BYTES, MEMORY_SHARE = 256, 8 * 10**9, 0.5
_EVERY_S = 0.25


class Limits:
    def __init__(self, root: int, folders: Sequence[Path]) -> None:
        """`root` is the reaper, which adopts every process that the candidate leaves behind."""
        self._root, self._folders, self._next_look = root, folders, time.monotonic() + _EVERY_S

    def exceeded(self) -> str | None:
        """Return what the candidate has too much of, if it is time to look again."""
        if time.monotonic() < self._next_look:
            return None
        found = self._look()
        self._next_look = time.monotonic() + _EVERY_S
        return found

    def _look(self) -> str | None:
        processes = recent_descendants(self._root, _EVERY_S)
        if len(processes) > MOST_PROCESSES:
            return f"it ran more than {MOST_PROCESSES} processes at once"
        most_bytes = MEMORY_SHARE * psutil.virtual_memory().total
        # Forks share most of their pages. Dividing those among them is slow, so it is done only to confirm.
        if all(
            sum(_memory_bytes(one, is_exact=is_exact) for one in processes) > most_bytes for is_exact in (False, True)
        ):
            return f"it used more than {most_bytes / 1e9:.3g} GB of the host's memory"
        if sum(map(_disk_bytes, self._folders)) > MOST_DISK_BYTES:
            return f"it wrote more than {MOST_DISK_BYTES / 1e9:.3g} GB to disk"
        return None


def _memory_bytes(pid: int, *, is_exact: bool) -> int:
    try:
        process = psutil.Process(pid)
        return int(process.memory_full_info().pss if is_exact else process.memory_info().rss)
    except psutil.Error:
        return 0


def _disk_bytes(folder: Path) -> int:
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(OSError):
                total += max(Path(parent, name).lstat().st_blocks * 512, 4096)
    return total
