"""What is observed between a case's samples: memory, the GPU's clocks, and other processes."""

import gc
from collections.abc import Callable
from itertools import count
from time import monotonic

import torch

from profharness.measure.environment.nvml import Monitor
from profharness.measure.timing.timers import Timer
from profharness.model.stored.evidence import ClockReading, OtherProcesses

# An observation costs as much as several small steps, so it is made only after this many samples or seconds.
_EVERY_SAMPLES, _EVERY_S = 10, 0.05
_LEAK_LIMIT = 0.1  # of the GPU's memory: a leaking step is stopped before it makes the other cases run out
_EVERY_LEVEL_SAMPLES = 5  # how often the alarm asks the allocator, while the memory does not grow


class Observer:
    def __init__(self, timer: Timer, monitor: Monitor | None) -> None:
        self._timer, self._monitor = timer, monitor
        self._observed_at = 0.0
        self.memory: list[tuple[int, int]] = []
        """Pairs of the number of samples taken, and the bytes in use then."""
        self.readings: list[ClockReading] = []
        self.other_processes: OtherProcesses | None = None
        """The most that were seen at once."""

    def observe_if_due(self, samples: int) -> None:
        if samples % _EVERY_SAMPLES == 0 or monotonic() - self._observed_at > _EVERY_S:
            self.read_clocks(samples)
            self.read_memory(samples)
            self._observed_at = monotonic()

    def read_clocks(self, samples: int) -> None:
        if self._monitor and (reading := self._monitor.reading(samples)):
            self.readings.append(reading)

    def read_memory(self, samples: int) -> None:
        gc.collect()  # garbage that is only waiting to be collected is no leak
        self.memory.append((samples, self._timer.live_bytes()))

    def poll_processes(self) -> None:
        seen = self._monitor.other_processes() if self._monitor else None
        if seen and (self.other_processes is None or seen.count > self.other_processes.count):
            self.other_processes = seen


def leak_alarm(timer: Timer) -> Callable[[], bool]:
    """Return a function that says whether the GPU's memory has grown dangerously since it was first called."""
    if timer.device.type != "cuda":
        return lambda: False
    limit = _LEAK_LIMIT * torch.cuda.get_device_properties(timer.device).total_memory
    allocated: list[int] = []
    calls = count()

    def alarm() -> bool:
        is_level = len(allocated) > 1 and allocated[-1] == allocated[-2]
        if next(calls) % _EVERY_LEVEL_SAMPLES and is_level:
            return False
        allocated.append(timer.allocated_bytes())
        return bool(allocated[-1] - allocated[0] > limit)

    return alarm
