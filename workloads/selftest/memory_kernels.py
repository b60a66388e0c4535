"""The Triton kernels of the self-test's memory faults. Only a GPU's self-test imports this module."""

# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def negate(source, result, size, masks_loads: tl.constexpr, masks_stores: tl.constexpr):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(source + offsets, mask=offsets < size if masks_loads else None)
    tl.store(result + offsets, -values, mask=offsets < size if masks_stores else None)


@triton.jit
def first_of_row(source, result, width, is_wide: tl.constexpr):
    row = tl.program_id(0)
    offset = row.to(tl.int64) * width if is_wide else row * width
    tl.store(result + row, tl.load(source + offset, mask=offset >= 0, other=0))
