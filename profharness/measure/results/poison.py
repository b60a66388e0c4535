"""Fresh memory that reads as NaN, so that a kernel which skips elements cannot find old answers in it."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

NAN_BYTE = 0xFF  # in every floating-point format
_M_PERTURB = -6
_ON = 0x100 | (NAN_BYTE ^ 0xFF)  # any value but 0 turns it on, and malloc fills with its low byte's complement


@contextmanager
def poisoned_memory(device: torch.device, sizes: Sequence[int]) -> Iterator[None]:
    """On a GPU, fill the free blocks of these sizes, which the allocator hands out next. glibc can fill every block."""
    if device.type != "cpu":
        blocks = [torch.full((size,), NAN_BYTE, dtype=torch.uint8, device=device) for size in sizes]
        del blocks
        torch.cuda.current_stream(device).synchronize()  # the step may take such a block on another stream
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _ON)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)
