"""Where in memory a step's tensors lie, which must not depend on what the checks have left in the allocator's cache.

A tensor that is cut from a larger cached block starts at an arbitrary offset. A few kilobytes of offset make some of
cuDNN's convolutions 6% quicker or 8% slower, and the allocator gives every later step the same blocks.
"""

import torch
from torch import Tensor

from profharness.measure.timing.timers import Steppable

_LEAST_BYTES = 1 << 28  # for a smaller step, giving memory back to the driver would cost more than its samples
_DEFAULT_POOL = (0, 0)


class FreshLayout:
    """An untimed step that leaves the allocator's cache as it would in a new process, for the samples that follow."""

    def __init__(self, steps: Steppable, peak_bytes: int | None) -> None:
        self._steps, self._peak_bytes = steps, peak_bytes or 0

    def reset(self) -> None:
        self._steps.reset()

    def step(self) -> None:
        is_large = self._peak_bytes > _LEAST_BYTES and torch.cuda.get_allocator_backend() == "native"
        fillers = self._emptied_cache() if is_large else []
        self._steps.step()
        del fillers

    def _emptied_cache(self) -> list[Tensor]:
        """A block that shares a segment with a live tensor stays cached, so return a tensor that fills each one."""
        torch.cuda.empty_cache()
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
