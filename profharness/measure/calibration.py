"""Small steps of the harness's own, from which the checks learn what CUDA events add to a span.

The offset depends on what a step starts and ends with: a copy or a second stream hands over between
engines, and a graph has a launch of its own on the GPU. So each kind is timed first and last.
"""

from collections.abc import Callable
from ctypes import c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

import torch

from profharness.measure import driver
from profharness.measure.timers import GpuTimer
from profharness.model import ranges

_ITERATIONS = 15
_GATE_S = 0.1


@dataclass(frozen=True)
class _Probe:
    actions: tuple[Callable[[], object], ...]

    def reset(self) -> None:
        pass

    def step(self) -> None:
        for action in self.actions:
            action()


class Calibration:
    def __init__(self, timer: GpuTimer) -> None:
        self._timer = timer
        actions = _actions(timer)
        kernel = actions.pop("kernel")
        self._probes = {ranges.edges_name("kernel", "kernel"): _Probe((kernel,))}
        for kind, action in actions.items():
            self._probes[ranges.edges_name(kind, "kernel")] = _Probe((action, kernel))
            self._probes[ranges.edges_name("kernel", kind)] = _Probe((kernel, action))
        for probe in self._probes.values():
            probe.step()  # a kernel's first use loads it, which cannot be done behind a gate
        timer.synchronize()

    def sample(self, run_id: str) -> dict[str, list[float]]:
        times = {}
        for edges, probe in self._probes.items():
            name = ranges.step_range(run_id, ranges.calibration_id(edges))
            times[edges] = [self._timer.iterate(probe, name, True, _GATE_S).us for _ in range(_ITERATIONS)]
        return times


def _actions(timer: GpuTimer) -> dict[str, Callable[[], object]]:
    data, other = (torch.ones(16384, device=timer.device) for _ in range(2))
    host = torch.ones(16384, pin_memory=True)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def kernel() -> None:
        data.neg_()

    def memset() -> None:
        stream = c_void_p(timer.stream.cuda_stream)
        driver.call("cuMemsetD8Async", c_uint64(other.data_ptr()), 0, c_size_t(other.nbytes), stream)

    def forked() -> None:
        side.wait_stream(timer.stream)
        with torch.cuda.stream(side):
            kernel()
        timer.stream.wait_stream(side)

    kernel()
    timer.synchronize()
    with torch.cuda.stream(side):
        graph.capture_begin()
        kernel()
        graph.capture_end()
    return {
        "kernel": kernel,
        "memset": memset,
        "copy": lambda: other.copy_(data),
        "upload": lambda: other.copy_(host, non_blocking=True),
        "download": lambda: host.copy_(data, non_blocking=True),
        "graph": graph.replay,
        "side": forked,
    }
