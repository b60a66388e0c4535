"""Whether a worker's process is still as it was before its first case.

Some of what a case leaves behind cannot be put back, such as a broken CUDA context or a mode that it never left. The
worker's other cases then need a new process.
"""

from contextlib import suppress
from pathlib import Path

import torch

from profharness.measure import internals
from profharness.measure.environment.torch_settings import TorchSettings


class ProcessState:
    """A snapshot of the process."""

    def __init__(self, device: torch.device) -> None:
        self._device, self.settings = device, TorchSettings()
        self._lasting = self._lasting_state()

    def restore(self) -> bool:
        """Put torch's settings back, and return whether the process is then as it was."""
        try:
            self.settings.apply()
            return self.is_unchanged()
        except (RuntimeError, OSError):
            return False

    def is_unchanged(self) -> bool:
        """Return whether the process is as it was. A broken CUDA context may raise."""
        return self.settings.in_force and self._lasting_state() == self._lasting and self._is_device_sound()

    def _lasting_state(self) -> list[object]:
        state = [Path.cwd(), torch.is_inference_mode_enabled(), torch.get_num_interop_threads()]
        state += internals.modes_and_hooks()
        if self._device.type == "cuda":
            # A CUDA graph's capture that fails leaves its own stream as the current one.
            state += [torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream]
            with suppress(RuntimeError):  # only torch's own allocator has this limit
                state.append(torch.cuda.get_per_process_memory_fraction(self._device))
        return state

    def _is_device_sound(self) -> bool:
        """Return False, or raise, if the CUDA context is broken or is still capturing a graph."""
        if self._device.type != "cuda":
            return True
        if torch.cuda.is_current_stream_capturing():
            return False
        torch.rand(1, device=self._device)  # after a failed capture, the generator refuses to draw
        torch.cuda.synchronize(self._device)  # an illegal access or a failed assertion breaks the context for good
        return True
