"""Recording with CUPTI, the library beneath both nsys and torch.profiler, through `cupti-python`."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from profharness.measure import internals
from profharness.model.errors import SetupError
from profharness.model.protocol.messages import CUPTI_FILE
from profharness.tools.cupti import bindings_version

_THREAD_MASK = 0xFFFFFFFF  # CUPTI keeps this much of `pthread_self()`


def _check_fit(device: torch.device) -> None:
    bindings_version(str(torch.version.cuda) if device.type == "cuda" else None)


def is_available(device: torch.device) -> bool:
    """Return whether this process can trace the device with CUPTI.

    It cannot while torch.profiler does, or once that has left CUPTI on a clock of its own.
    """
    try:
        _check_fit(device)
    except SetupError:
        return False
    from cupti import cupti

    own_clocks = (time.CLOCK_REALTIME, time.CLOCK_MONOTONIC_RAW)  # the second is CUPTI's on WSL
    has_own_clock = any(abs(cupti.get_timestamp() - time.clock_gettime_ns(clock)) < 1e9 for clock in own_clocks)
    return has_own_clock and not internals.is_profiling()


class _Range:
    def __init__(self, name: str, now_ns: Callable[[], int], ended: list[tuple[int, int, int, str]]) -> None:
        self._name, self._now_ns, self._ended = name, now_ns, ended

    def __enter__(self) -> None:
        self._start = self._now_ns()

    def __exit__(self, *raised: object) -> None:
        self._ended.append((self._start, self._now_ns(), threading.get_ident() & _THREAD_MASK, self._name))


class CuptiRecorder:
    def __init__(self, device: torch.device, folder: Path) -> None:
        _check_fit(device)
        from cupti import cupti

        for part in ("activity", "tables"):  # before any candidate, so that `score` sees a patch of them
            import_module(f"{__name__}.{part}")
        self._path = folder / CUPTI_FILE
        self._now_ns: Callable[[], int] = cupti.get_timestamp
        self._ranges: list[tuple[int, int, int, str]] | None = None

    def marked(self, name: str) -> AbstractContextManager[object]:
        return nullcontext() if self._ranges is None else _Range(name, self._now_ns, self._ranges)

    @contextmanager
    def capture(self) -> Iterator[None]:
        from profharness.measure.tracers.cupti.activity import collecting
        from profharness.measure.tracers.cupti.tables import Texts, tables_of

        texts = Texts()
        with collecting() as collector:
            ranges = self._ranges = []
            try:
                yield
            finally:
                self._ranges = None
            tables = tables_of(collector.records(), ranges, texts)
            dropped = collector.dropped()
        encoded = np.frombuffer(json.dumps(list(texts)).encode(), np.uint8)
        np.savez(self._path, texts=encoded, dropped=dropped, **tables)

    def naming_operators(self) -> AbstractContextManager[object]:
        """torch names its operators only to its own profiler and to NVTX, and CUPTI hears neither."""
        return nullcontext()
