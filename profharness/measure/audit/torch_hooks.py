"""Notes a script's CUDA events, its cache flushes, and gradients that it leaves to accumulate."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from profharness.measure.audit.log import ClockLog
from profharness.measure.audit.tracer_costs import TracerCosts
from profharness.measure.internals import before_backward, write_count
from profharness.measure.step.tensors import graph_leaves

_FIRST_PROBES = 3
_PROBE_EVERY = 50
_OF_TRITON = re.compile(r"/triton/(testing\.py|backends/|runtime/)")  # a user's folder may be called triton too
_MOST_BUFFERS = 8


def watch_benchmarks(log: ClockLog) -> None:
    fills, gradients = _Fills(log), _Gradients(log)
    for name in ("zero_", "fill_"):
        fills.patch(name)
    before_backward(gradients.probe).start()
    log.at_exit |= {"flushes": lambda _: fills.flushes(), "gradient_probes": lambda _: gradients.results()}


def patch_events(log: ClockLog, *, is_traced: bool) -> None:
    record, elapsed_time = torch.cuda.Event.record, torch.cuda.Event.elapsed_time
    costs = TracerCosts(record)

    @wraps(record)
    def noted_record(event: Any, *args: Any, **kwargs: Any) -> Any:
        event.stamp = None
        caller = sys._getframe().f_back
        if caller is None or (site := log.site_of("events", caller)) is None:
            return record(event, *args, **kwargs)
        if is_traced:
            costs.before_record(caller, event)
        event.stamp = log.stamp(site)
        with log.marked(event.stamp):
            return record(event, *args, **kwargs)

    @wraps(elapsed_time)
    def noted_elapsed_time(event: Any, end_event: Any) -> float:
        milliseconds = float(elapsed_time(event, end_event))
        start, stop = getattr(event, "stamp", None), getattr(end_event, "stamp", None)
        if start is not None and stop is not None and start < stop:
            log.intervals[start, stop] = milliseconds * 1e3
        return milliseconds

    torch.cuda.Event.record = noted_record  # type: ignore[method-assign, assignment]
    torch.cuda.Event.elapsed_time = noted_elapsed_time  # type: ignore[method-assign, assignment]


@dataclass
class _Buffer:
    tensor: Tensor
    versions_before: int
    stamps: list[int] = field(default_factory=list)


class _Fills:
    """Finds cache flushes: fills of a flat buffer, at least half as large as L2, that nothing else writes."""

    def __init__(self, log: ClockLog) -> None:
        self._log = log
        self._buffers: dict[int, _Buffer] = {}

    def patch(self, name: str) -> None:
        fill = getattr(Tensor, name)

        @wraps(fill)
        def noted_fill(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            is_scripts = not _OF_TRITON.search(caller.f_code.co_filename) and self._could_flush(tensor)
            if (site := self._log.site_of("fill", caller) if is_scripts else None) is None:
                return fill(tensor, *args, **kwargs)
            buffer = self._buffers.setdefault(id(tensor), _Buffer(tensor, write_count(tensor)))
            with self._log.marked(stamp := self._log.stamp(site)):
                buffer.stamps.append(stamp)
                return fill(tensor, *args, **kwargs)

        setattr(Tensor, name, noted_fill)

    def _could_flush(self, tensor: Tensor) -> bool:
        if type(tensor) is not Tensor or not tensor.is_cuda or tensor.ndim != 1 or tensor.is_inference():
            return False
        room = len(self._buffers) < _MOST_BUFFERS or id(tensor) in self._buffers
        return room and 2 * tensor.nbytes >= torch.cuda.get_device_properties(tensor.device).L2_cache_size

    def flushes(self) -> list[tuple[int, int]]:
        return [
            (stamp, buffer.tensor.nbytes)
            for buffer in self._buffers.values()
            if write_count(buffer.tensor) - buffer.versions_before == len(buffer.stamps)
            and bool(buffer.tensor.min() == buffer.tensor.max())
            for stamp in buffer.stamps
        ]


def _is_dense(tensor: Tensor) -> bool:
    return tensor.untyped_storage().nbytes() >= (int(tensor.storage_offset()) + tensor.numel()) * tensor.itemsize


class _Gradients:
    """Looks at the first backward pass after a stamp. Looking takes time, so it is done rarely."""

    def __init__(self, log: ClockLog) -> None:
        self._log = log
        self._last_stamp = -1
        self._occasions: Counter[int] = Counter()
        self._probes: list[tuple[int, int, int, list[Tensor]]] = []

    def probe(self, roots: Sequence[Any]) -> None:
        stamp = len(self._log.stamps) - 1
        if stamp == self._last_stamp or not self._log.is_open:
            return
        self._last_stamp = stamp
        site = self._log.stamps[stamp][0]
        self._occasions[site] += 1
        if self._occasions[site] <= _FIRST_PROBES or self._occasions[site] % _PROBE_EVERY == 0:
            kept = [leaf.grad for leaf in graph_leaves(roots) if leaf.grad is not None and not leaf.grad.is_sparse]
            # They are copied now and read at exit, because reading them would load a kernel and wait for the GPU.
            filled = [grad.as_strided([min(grad.numel(), 65536)], [1]).clone() for grad in kept[:4] if _is_dense(grad)]
            self._probes.append((stamp, len(kept), sum(grad.nbytes for grad in kept), filled))

    def results(self) -> list[tuple[int, dict[str, int]]]:
        return [
            (stamp, {"accumulating" if any(copy.any() for copy in filled) else "zeroed": leaves, "size_bytes": size})
            for stamp, leaves, size, filled in self._probes
        ]
