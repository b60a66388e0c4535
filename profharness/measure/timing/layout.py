"""Where in memory a step's tensors lie, which must depend neither on the checks nor on the luck of one allocation.

A tensor that is cut from a larger cached block starts at an arbitrary offset. A few kilobytes of offset change the time
of some of cuDNN's convolutions by 13%, and the allocator gives every later step the same blocks. The pages that the
driver chooses matter too, by 8% for a large batch norm, and no process can choose those.
"""

from itertools import count
from time import monotonic, sleep

import torch
from torch import Tensor

from profharness.measure.environment import allocator
from profharness.measure.timing.timers import Steppable, Timer
from profharness.model.stored.evidence import LARGE_STEP_BYTES

_DEFAULT_POOL = (0, 0)
_RENEWED_BEFORE = (4, 9, 15)  # these samples. Even spacing could hide a heavy step that has the same period
# The driver clears freed memory in the background, and a kernel that memory binds is 16% slower meanwhile.
_CLEARED_BYTES_PER_S = 400e9  # on an H100
_MOST_WAITING_STEPS = 16  # they keep the GPU's clock as it is, but thousands could exhaust a step that leaks


class FreshLayout:
    """Untimed steps that leave the allocator's cache as it would be in a new process, for the samples that follow."""

    def __init__(self, steps: Steppable, timer: Timer, peak_bytes: int | None) -> None:
        self._steps, self._timer, self._peak_bytes = steps, timer, peak_bytes or 0
        self._is_large = self._peak_bytes > LARGE_STEP_BYTES and torch.cuda.get_allocator_backend() == "native"

    def is_due(self, number: int) -> bool:
        """Return whether that sample is to have other pages than the one before it."""
        return self._is_large and number in _RENEWED_BEFORE

    def renew(self) -> None:
        self._timer.wall_us(self)
        for number in count():
            if (left_s := self._timer.cleared_at - monotonic()) <= 0:
                return
            if number >= _MOST_WAITING_STEPS:
                sleep(left_s)
            self._timer.wall_us(self._steps)

    def reset(self) -> None:
        self._steps.reset()

    def step(self) -> None:
        fillers = self._emptied_cache() if self._is_large else []
        self._steps.step()
        del fillers

    def _emptied_cache(self) -> list[Tensor]:
        """A block that shares a segment with a live tensor stays cached, so return a tensor that fills each one."""
        spare = allocator.spare_bytes()
        torch.cuda.empty_cache()
        freed = spare - allocator.spare_bytes() + self._peak_bytes  # a check may have freed as much again
        self._timer.cleared_at = max(self._timer.cleared_at, monotonic()) + freed / _CLEARED_BYTES_PER_S
        if torch.cuda.mem_get_info()[0] < self._peak_bytes:  # the step may need those blocks
            return []
        own = torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream, _DEFAULT_POOL, "large"
        return [
            torch.empty(block["size"], dtype=torch.uint8, device="cuda")
            for segment in torch.cuda.memory_snapshot()
            if tuple(segment[key] for key in ("device", "stream", "segment_pool_id", "segment_type")) == own
            for block in segment["blocks"]
            if block["state"] == "inactive"
        ]
