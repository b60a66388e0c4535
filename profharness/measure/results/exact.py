"""Eager's results in float64, whose activations take four times the memory of a half-precision step's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import psutil
import torch
from torch import Tensor

from profharness.measure.environment import allocator
from profharness.measure.results.trial import Results
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.passes import PassRunner

_RESIDENT_SHARE = 1 / 3  # of the room on the GPU; the rest is for gradients and temporaries
_HOST_RESERVE = 2 << 30


def in_float64(runner: PassRunner, trial: Callable[[], Results]) -> Results:
    inputs = runner.inputs

    def run(spill: bool) -> Results:
        with inputs.in_float64(), _spilling(inputs) if spill else nullcontext():
            return trial()

    try:
        return run(spill=False)
    except torch.OutOfMemoryError:
        runner.release()
    return run(spill=True)  # out here, the traceback no longer holds the first run's tensors


@contextmanager
def _spilling(inputs: Inputs) -> Iterator[None]:
    """Move tensors saved for backward to the host once a share of the room that the failed run found is used."""
    device = inputs.device
    held = allocator.allocated_bytes(device)
    limit = held + _RESIDENT_SHARE * ((allocator.peak_bytes(device) or held) - held)
    resident = {tensor.untyped_storage().data_ptr() for tensor in inputs.named.values()}

    def pack(tensor: Tensor) -> tuple[Tensor, torch.device]:
        stays = tensor.layout != torch.strided or tensor.untyped_storage().data_ptr() in resident
        if stays or allocator.allocated_bytes(device) < limit:
            return tensor.detach(), tensor.device
        if psutil.virtual_memory().available - tensor.nbytes < _HOST_RESERVE:
            raise torch.OutOfMemoryError("the float64 run fits neither on the GPU nor on the host. Try a smaller batch")
        return tensor.detach().cpu(), tensor.device

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed[0].to(packed[1])):
        yield
