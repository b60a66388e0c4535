"""The part of each tracer that works inside the measured process. `profharness.tools.tracers` has the rest."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import torch

from profharness.measure.tracers.cupti import CuptiRecorder
from profharness.measure.tracers.kineto import KinetoRecorder
from profharness.measure.tracers.nsys import WorkersNsys
from profharness.model.request.spec import TracerName


class Recorder(Protocol):
    def marked(self, name: str) -> AbstractContextManager[object]:
        """Return a context that appears in the trace as one of the harness's ranges."""

    def capture(self) -> AbstractContextManager[object]:
        """Return the context within which the tracer records."""

    def naming_operators(self) -> AbstractContextManager[object]:
        """Return a context within which each of torch's operators appears in the trace under its name."""


RECORDERS: dict[TracerName, Callable[[torch.device, Path], Recorder]] = {
    "nsys": lambda device, folder: WorkersNsys(device),
    "kineto": KinetoRecorder,
    "cupti": CuptiRecorder,
}
"""Each takes the device, and a folder in which it may leave its raw trace."""
