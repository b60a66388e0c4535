"""The GPU's clocks and other users, through NVML. Everything here reads; nothing sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pynvml
import torch

from profharness.model.stored.evidence import ClockReading, OtherProcesses

_T = TypeVar("_T")
# The bits of nvmlClocksEventReasons that mean a limit was hit, rather than idleness or a setting.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


def _if_offered(query: Callable[[], _T]) -> _T | None:
    """Return a query's answer, or None. Old drivers, MIG, WSL and containers refuse some, each with its own error."""
    try:
        return query()
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):
        return None


@dataclass(frozen=True)
class Monitor:
    handle: Any
    """The whole GPU, which has the clocks."""
    instance: Any
    """The MIG instance, which has the processes. Without MIG it is the whole GPU too."""

    @staticmethod
    def open(device: torch.device) -> "Monitor | None":
        # NVML ignores CUDA_VISIBLE_DEVICES and numbers GPUs its own way, so go by the UUID.
        return _if_offered(lambda: Monitor.of(str(torch.cuda.get_device_properties(device).uuid)))

    @staticmethod
    def of(uuid: str) -> "Monitor":
        """Find a GPU or a MIG instance by torch's UUID, which lacks the prefix that tells the two apart."""
        pynvml.nvmlInit()
        if (gpu := _if_offered(lambda: pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}"))) is not None:
            return Monitor(gpu, gpu)
        instance = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
        return Monitor(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance), instance)

    def uuid(self) -> str | None:
        return _if_offered(lambda: str(pynvml.nvmlDeviceGetUUID(self.instance)))

    def driver(self) -> str:
        return str(pynvml.nvmlSystemGetDriverVersion())

    def peak_bytes_per_s(self) -> float | None:
        bits = _if_offered(lambda: pynvml.nvmlDeviceGetMemoryBusWidth(self.handle))
        mhz = _if_offered(lambda: pynvml.nvmlDeviceGetMaxClockInfo(self.handle, pynvml.NVML_CLOCK_MEM))
        return 2 * bits / 8 * mhz * 1e6 if bits and mhz else None

    @cached_property
    def _max_sm_mhz(self) -> int:
        """NVML takes 1.4 ms to say, which is five iterations of a small step."""
        return int(pynvml.nvmlDeviceGetMaxClockInfo(self.handle, pynvml.NVML_CLOCK_SM))

    def max_sm_mhz(self) -> int | None:
        return _if_offered(lambda: self._max_sm_mhz)

    def _clock_reasons(self) -> int:
        try:
            return int(pynvml.nvmlDeviceGetCurrentClocksEventReasons(self.handle))
        except pynvml.NVMLError_FunctionNotFound:  # before driver 535, the function has only its older name
            return int(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self.handle))

    def reading(self, iteration: int) -> ClockReading | None:
        def read() -> ClockReading:
            reasons = self._clock_reasons()
            return ClockReading(
                iteration=iteration,
                sm_mhz=pynvml.nvmlDeviceGetClockInfo(self.handle, pynvml.NVML_CLOCK_SM),
                max_sm_mhz=self._max_sm_mhz,
                throttles=[name for bit, name in _THROTTLES.items() if reasons & bit],
            )

        return _if_offered(read)

    def other_processes(self) -> OtherProcesses | None:
        """Count the other processes that compute or draw on the GPU."""
        computing = _if_offered(lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(self.instance))
        if not computing:
            return None
        drawing = _if_offered(lambda: pynvml.nvmlDeviceGetGraphicsRunningProcesses(self.instance)) or []
        only_drawing = {process.pid for process in drawing} - {process.pid for process in computing}
        # In a container NVML gives the host's process ids, so ours is counted off rather than matched.
        return OtherProcesses(count=len(computing) - 1 + len(only_drawing))
