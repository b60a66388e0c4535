"""The blocker: a kernel that holds a stream until the host has queued a whole step behind it."""

from ctypes import addressof, byref, c_uint64, c_void_p
from functools import cache
from importlib import resources

import torch

from profharness.measure.timing import cuda_driver
from profharness.model.protocol.nvtx_names import BLOCKER_KERNEL, MARKER_KERNEL

_SHORTEST_COUNTED_NS = 100_000  # some GPUs' timers tick only every microsecond


def kernel_source() -> bytes:
    return resources.files(__package__).joinpath("blocker.ptx").read_bytes()


@cache
def _kernels(device: torch.device) -> tuple[c_void_p, c_void_p]:
    """Load the blocker and the marker into the current context, which must be the device's."""
    module, blocker, marker = c_void_p(), c_void_p(), c_void_p()
    cuda_driver.call("cuModuleLoadData", byref(module), kernel_source())
    cuda_driver.call("cuModuleGetFunction", byref(blocker), module, BLOCKER_KERNEL.encode())
    cuda_driver.call("cuModuleGetFunction", byref(marker), module, MARKER_KERNEL.encode())
    return blocker, marker


class Blocker:
    def __init__(self, stream: torch.cuda.Stream) -> None:
        self._pinned = torch.zeros(12, dtype=torch.int32, pin_memory=True)  # blocker.ptx has the layout
        self._flags = self._pinned.numpy()
        self._stream = c_void_p(stream.cuda_stream)
        self._address, self._timeout_ns = c_uint64(self._pinned.data_ptr()), c_uint64()
        self._arguments = (c_void_p * 2)(addressof(self._address), addressof(self._timeout_ns))
        self._no_address = c_uint64()
        self._no_arguments = (c_void_p * 1)(addressof(self._no_address))
        self._kernel, self._marker = _kernels(stream.device)
        self._sms = torch.cuda.get_device_properties(stream.device).multi_processor_count
        self.launch_marker()

    def block(self, timeout_s: float) -> None:
        """Hold the stream until `release`. Without the timeout, a step that waits for the GPU would wait for ever."""
        self._flags[:] = 0
        self._timeout_ns.value = int(timeout_s * 1e9)
        cuda_driver.call("cuLaunchKernel", self._kernel, 1, 1, 1, 1, 1, 1, 0, self._stream, self._arguments, None)

    def launch_marker(self) -> None:
        """Launch an empty kernel, which shows in the trace when the stream got this far."""
        cuda_driver.call("cuLaunchKernel", self._marker, 1, 1, 1, 1, 1, 1, 0, self._stream, self._no_arguments, None)

    def mark_end_of_step(self) -> None:
        """Launch the marker on every SM, since each counts its own cycles, and the blocker ran on one of them."""
        cuda_driver.call(
            "cuLaunchKernel", self._marker, self._sms, 1, 1, 1, 1, 1, 0, self._stream, self._arguments, None
        )

    def release(self) -> None:
        self._flags[0] = 1

    @property
    def timed_out(self) -> bool:
        """Whether the last `block` ended by its timeout. Read it after synchronising."""
        return bool(self._flags[1])

    @property
    def sm_mhz(self) -> float | None:
        """The SM's mean clock during the last step. Under load it is often a few percent below what NVML reports."""
        first_cycle, first_ns, last_cycle, last_ns = self._flags.view("int64")[2:].tolist()
        ns = last_ns - first_ns
        return 1e3 * (last_cycle - first_cycle) / ns if ns > _SHORTEST_COUNTED_NS else None
