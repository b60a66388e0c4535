"""Recording in a process that nsys has started."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import cast

import nvtx
import torch

from profharness.model.protocol import nvtx_names


class NsysRecorder:
    def __init__(self, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"

    def marked(self, name: str) -> AbstractContextManager[object]:
        return cast(AbstractContextManager[object], nvtx.annotate(name, domain=nvtx_names.DOMAIN))

    def capture(self) -> AbstractContextManager[object]:
        """Without a GPU there is no `cudaProfilerStart`, so nsys is told to wait for a range instead."""
        return torch.cuda.profiler.profile() if self._on_gpu else self.marked(nvtx_names.CAPTURE)

    def naming_operators(self) -> AbstractContextManager[object]:
        return torch.autograd.profiler.emit_nvtx()


class WorkersNsys(NsysRecorder):
    """Leaves a GPU's capture for the worker's exit to end. That takes nsys 1.6 s, and `cudaProfilerStop` 3.2 s."""

    def capture(self) -> AbstractContextManager[object]:
        return _until_exit() if self._on_gpu else super().capture()


@contextmanager
def _until_exit() -> Iterator[None]:
    torch.cuda.profiler.start()
    try:
        yield
        torch.cuda.synchronize()
    except BaseException:
        torch.cuda.profiler.stop()
        raise
