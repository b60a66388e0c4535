"""A training step taken apart into its phases, and run back to back as a training loop runs it."""

from collections.abc import Callable
from contextlib import nullcontext
from time import monotonic, perf_counter_ns

from profharness.measure.results.values.steps import FreshSteps, StepsDrawnAhead
from profharness.measure.timing.timers import Steppable, Timer
from profharness.model.protocol import nvtx_names

_FEWEST, _MOST = 3, 10  # repeats, as time allows
_IN_A_ROW = 10  # steps between two synchronises
_TRACED = 3  # the fewest steps whose median ignores an outlier


def _in_phases(steps: FreshSteps, timer: Timer, range_name: Callable[[str], str] | None) -> dict[str, float]:
    """Return the wall time of each phase. Each ends in a synchronise, so their sum is more than a step's time."""
    steps.reset()
    timer.synchronize()
    times = {}
    for name, phase in steps.runner.phases().items():
        start = perf_counter_ns()
        with timer.recorder.marked(range_name(name)) if range_name else nullcontext():
            phase()
        timer.synchronize()
        times[name] = (perf_counter_ns() - start) / 1e3
    return times


def _pipelined_us(runner: Steppable, timer: Timer) -> float:
    timer.synchronize()
    start = perf_counter_ns()
    for _ in range(_IN_A_ROW):
        runner.reset()
        runner.step()
    timer.synchronize()
    return (perf_counter_ns() - start) / 1e3 / _IN_A_ROW


def phase_walls(steps: FreshSteps, timer: Timer, seconds: float) -> dict[str, list[float]]:
    walls: dict[str, list[float]] = {}
    deadline = monotonic() + seconds
    for done in range(_MOST):
        if done >= _FEWEST and monotonic() > deadline:
            break
        for name, us in _in_phases(steps, timer, None).items():
            walls.setdefault(name, []).append(us)
    return walls


def pipelined(steps: FreshSteps, timer: Timer, seconds: float) -> list[float]:
    runner = StepsDrawnAhead(steps.runner, steps.values, _IN_A_ROW)
    deadline, times = monotonic() + seconds, [_pipelined_us(runner, timer)]
    while len(times) < _MOST and monotonic() < deadline:
        times.append(_pipelined_us(runner, timer))
    return times


def trace_phases(steps: FreshSteps, timer: Timer, run_id: str, case_id: str) -> None:
    for _ in range(_TRACED):
        _in_phases(steps, timer, lambda name: nvtx_names.phase_range(run_id, case_id, name))
