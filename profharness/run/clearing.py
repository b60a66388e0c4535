"""When the driver will have cleared the GPU memory that any process has freed.

It does that in the background, and a kernel that memory binds is 16% slower meanwhile. A worker cannot see what was
freed while it waited or was suspended, so its lane keeps count.
"""

import threading
from contextlib import suppress
from time import monotonic
from typing import Any

# An H100 clears 400 GB/s. But the memory of a process that ends counts as free some time before that begins.
_BYTES_PER_S = 250e9


class Clearing:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._gpu: Any = None
        self._free_bytes: int | None = None
        self._done_at = 0.0

    @property
    def left_s(self) -> float:
        return max(self._done_at - monotonic(), 0)

    def watch(self, uuid: str) -> None:
        """Take a reading, which costs 20 us. Memory that is taken and freed between two of them goes unseen."""
        import pynvml  # it is slow to import, and most commands never ask

        with self._lock, suppress(pynvml.NVMLError):  # NVML may refuse the query
            if self._gpu is None:
                pynvml.nvmlInit()
                self._gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            free = pynvml.nvmlDeviceGetMemoryInfo(self._gpu).free
            freed = 0 if self._free_bytes is None else max(free - self._free_bytes, 0)
            self._free_bytes = free
            self._done_at = monotonic() + min(self.left_s + freed / _BYTES_PER_S, free / _BYTES_PER_S)
