"""Starting a capture, and calibrating the CUDA events in it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from profharness.measure.step.passes import StepRunner
from profharness.measure.timing.timers import GpuTimer, Timer
from profharness.model.protocol import nvtx_names
from profharness.model.workload import Step

_ITERATIONS = 30
_BLOCKER_TIMEOUT_S = 0.1  # far longer than the host takes to launch one kernel


@contextmanager
def calibrated_capture(timer: Timer, run_id: str, iterations: int = _ITERATIONS) -> Iterator[list[float]]:
    """Open the tracer's capture, and yield the event times of the calibration steps. A CPU has none."""
    with timer.recorder.capture():
        yield _calibrate(timer, run_id, iterations) if isinstance(timer, GpuTimer) else []


def _calibrate(timer: GpuTimer, run_id: str, iterations: int) -> list[float]:
    """Time a step of one small kernel, from which the checks learn what a pair of events adds to a span.

    An empty pair of events would not do, because it reads about half as much.
    """
    runner = StepRunner(Step(torch.ones(16384, device=timer.device).neg_))
    timer.wall_us(runner, cold=True)  # a kernel is loaded on first use, which cannot happen behind the blocker
    name = nvtx_names.step_range(run_id, nvtx_names.CALIBRATION)
    return [timer.iterate(runner, name, cold=True, blocker_timeout_s=_BLOCKER_TIMEOUT_S).us for _ in range(iterations)]
