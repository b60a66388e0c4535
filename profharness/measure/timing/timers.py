"""Timing one step, on a GPU or on a CPU."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Protocol

import torch
from torch import Tensor

from profharness.measure.environment import allocator
from profharness.measure.step.tensors import SAME_SIZE_INTEGER, unbroadcast
from profharness.measure.timing import cuda_driver
from profharness.measure.timing.blocker import Blocker
from profharness.measure.tracers import Recorder
from profharness.model.errors import SetupError
from profharness.model.protocol import nvtx_names

_SMALL_SHARE_OF_L2 = 1 / 8  # an H100's L2 is two halves, and a write takes room for its source too
# An empty kernel and the wait for it take about 10 us on an idle GPU, and 2 ms beside another process's work.
_PROMPT_NS, _PROMPT_LAUNCHES = 200_000, 30


class Steppable(Protocol):
    def reset(self) -> object: ...
    def step(self) -> object: ...


@dataclass(frozen=True)
class Sample:
    us: float
    """On a GPU, the time between the CUDA events. On a CPU, the clock read just inside the step's range."""
    outer_us: float = 0
    """On a CPU, the clock read just outside the step's range."""
    blocker_timed_out: bool = False
    sm_mhz: float | None = None


class Timer:
    """Times a step on the CPU. `GpuTimer` overrides what differs on a GPU."""

    def __init__(self, device: torch.device, recorder: Recorder) -> None:
        self.device, self.recorder = device, recorder
        self.cleared_at = 0.0
        """When the driver will have cleared the memory that is known to have been freed."""

    def synchronize(self) -> None:
        """Wait until the device has done all its work."""

    def wait_until_idle(self, timeout_s: float) -> bool:
        """Wait until the device has done other processes' work too, and return whether that happened in time."""
        return True

    def release_lasting_lines(self) -> None:
        """Let the next flush evict the lines of L2 that were loaded with `evict_last`, which outlast any traffic.

        Later work waits for every stream. So this comes before the reset, whose unfinished work must stay visible.
        """

    def use_second_stream(self) -> None:
        """Put the gaps between small kernels into one known state.

        They are up to a sixth shorter from when another process has used the GPU, until this one uses a second stream.
        """

    def flush(self) -> None:
        """Evict everything from the GPU's L2 cache."""

    def rewarm(self, inputs: Sequence[Tensor], written: Sequence[Tensor]) -> None:
        """Leave the GPU's L2 cache as a step leaves it, after some of its inputs have been given new values."""

    def allocated_bytes(self) -> int:
        """Return the memory that tensors have asked the GPU's allocator for."""
        return 0

    def live_bytes(self) -> int:
        """Return a figure that rises if a step leaks tensors.

        A CPU has no allocator to ask, so this adds up the tensors that were made since the last `gc.freeze()`.
        """
        total = 0
        for value in gc.get_objects():
            if type(value) is torch.Tensor:
                with suppress(RuntimeError):  # sparse and symbolic tensors have no size in bytes
                    total += value.nbytes
        return total

    def wall_us(self, runner: Steppable, *, cold: bool = False) -> float:
        """Run one iteration with no ranges, and return the time of its step and a synchronise."""
        if cold:
            self.release_lasting_lines()
        runner.reset()
        if cold:
            self.flush()
        self.synchronize()
        start = perf_counter_ns()
        runner.step()
        self.synchronize()
        return (perf_counter_ns() - start) / 1e3

    def iterate(
        self, runner: Steppable, range_name: str, *, cold: bool = False, blocker_timeout_s: float | None = None
    ) -> Sample:
        """Run one iteration with its step in a range. With a timeout, a GPU's step is queued behind the blocker."""
        marked = self.recorder.marked
        step_range = marked(range_name)
        with marked(nvtx_names.ITERATION):
            with marked(nvtx_names.RESET):
                runner.reset()
            before = perf_counter_ns()
            with step_range:
                start = perf_counter_ns()
                runner.step()
                stop = perf_counter_ns()
            after = perf_counter_ns()
        return Sample((stop - start) / 1e3, (after - before) / 1e3)


class GpuTimer(Timer):
    def __init__(self, device: torch.device, recorder: Recorder) -> None:
        super().__init__(device, recorder)
        torch.cuda.set_device(device)
        self.stream = torch.cuda.current_stream()
        self._l2_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        self._filler = torch.ones(self._l2_bytes, dtype=torch.float32, device=device)  # four times L2
        self._start, self._stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._second_stream = torch.cuda.Stream(device)
        self._blocker, self._on_second_stream = Blocker(self.stream), Blocker(self._second_stream)
        try:
            cuda_driver.call("cuCtxResetPersistingL2Cache")
            self._has_lasting_lines = True
        except SetupError:  # the driver refuses where it keeps no such lines, as before the A100
            self._has_lasting_lines = False
        self._filler.neg_()  # loads the calibration's kernel now, while no other worker waits for this one
        self.flush()

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device.index)

    def wait_until_idle(self, timeout_s: float) -> bool:
        """Processes share a GPU in time slices, so an empty kernel returns at once only if no other has work."""
        self.synchronize()
        deadline_ns, prompt = perf_counter_ns() + timeout_s * 1e9, 0
        while prompt < _PROMPT_LAUNCHES and (start_ns := perf_counter_ns()) < deadline_ns:
            self._blocker.launch_marker()
            self.synchronize()
            prompt = prompt + 1 if perf_counter_ns() - start_ns < _PROMPT_NS else 0
        return prompt == _PROMPT_LAUNCHES

    def release_lasting_lines(self) -> None:
        if self._has_lasting_lines:
            cuda_driver.call("cuCtxResetPersistingL2Cache")

    def use_second_stream(self) -> None:
        self._on_second_stream.launch_marker()
        self._second_stream.synchronize()

    def flush(self) -> None:
        # Reading leaves clean lines. Writing would leave dirty ones, and the step would pay for evicting them.
        self._filler.sum()

    def rewarm(self, inputs: Sequence[Tensor], written: Sequence[Tensor]) -> None:
        """New values and their source, if they are large, push the other inputs out and leave dirty lines behind."""
        if sum(tensor.nbytes for tensor in written) > _SMALL_SHARE_OF_L2 * self._l2_bytes:
            self._filler.sum()
            for tensor in inputs:
                if tensor.numel() and not (tensor.is_complex() or tensor.is_quantized):
                    unbroadcast(tensor).view(SAME_SIZE_INTEGER[tensor.itemsize]).amax()

    def allocated_bytes(self) -> int:
        return allocator.allocated_bytes(self.device)

    def live_bytes(self) -> int:
        return self.allocated_bytes() if allocator.counts_bytes() else super().live_bytes()

    def _follow_current_stream(self) -> None:
        """Keep the events on the step's stream. A step that survives a failed graph capture stays on that capture's."""
        if (current := torch.cuda.current_stream(self.device)).cuda_stream != self.stream.cuda_stream:
            self.stream, self._blocker = current, Blocker(current)

    def iterate(
        self, runner: Steppable, range_name: str, *, cold: bool = False, blocker_timeout_s: float | None = None
    ) -> Sample:
        marked = self.recorder.marked
        step_range = marked(range_name)
        self._follow_current_stream()
        if cold:
            self.release_lasting_lines()
        with marked(nvtx_names.ITERATION):
            with marked(nvtx_names.RESET):
                runner.reset()
            if cold:
                with marked(nvtx_names.FLUSH):
                    self.flush()
            # Only our own stream is waited for. Work that the reset left on another is a fault, and must stay visible.
            self.stream.synchronize()
            try:
                if blocker_timeout_s is not None:
                    with marked(nvtx_names.BLOCKER):
                        self._blocker.block(blocker_timeout_s)
                self._start.record(self.stream)
                with step_range:
                    runner.step()
                self._stop.record(self.stream)
                if blocker_timeout_s is not None:
                    self._blocker.mark_end_of_step()
            finally:
                self._blocker.release()
            self.synchronize()
        us = round(self._start.elapsed_time(self._stop) * 1e3, 3)
        if blocker_timeout_s is None:
            return Sample(us)
        return Sample(us, blocker_timed_out=self._blocker.timed_out, sm_mhz=self._blocker.sm_mhz)


def timer_for(device: torch.device, recorder: Recorder) -> Timer:
    return GpuTimer(device, recorder) if device.type == "cuda" else Timer(device, recorder)
