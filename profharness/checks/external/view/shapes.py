"""The FLOPs and bytes of matmuls, convolutions and attention, from the shapes that a trace recorded."""

import json
import re
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from profharness.model.flop_formulas import attention_flops, convolution_flops, matmul_flops
from profharness.model.stored.counts import ALIGNMENT_BYTES, OperatorCount, Precision

_SIZES = re.compile(r", sizes = (\[[][\d, ]*\])")
_PLAIN_FLOAT32 = re.compile(r"sgemm|simt|ffma|gemv|scudnn")
_UNALIGNED_KERNEL = re.compile(r"_align[124]\b")  # CUTLASS names a kernel by how many elements it loads at once
_TYPES: dict[str, tuple[Precision, int]] = {
    "double": ("fp64", 8),
    "float": ("fp32", 4),
    "c10::Half": ("fp16", 2),
    "c10::BFloat16": ("bf16", 2),
    "c10::Float8_e4m3fn": ("fp8", 1),
    "c10::Float8_e5m2": ("fp8", 1),
    "signed char": ("int8", 1),
}
_Dims = list[list[int]]


def _matmul(first: int, dims: _Dims, values: list[str]) -> tuple[int, int]:
    left, right = dims[first : first + 2]
    return matmul_flops(left, right), prod(left) + prod(right) + prod(left[:-1]) * right[-1]


def _convolution(dims: _Dims, values: list[str]) -> tuple[int, int]:
    data, weight = dims[:2]
    stride, padding, dilation = (json.loads(value) * len(data) for value in values[3:6])
    if values[6] == "True":  # transposed
        return convolution_flops(data, weight), prod(data) + prod(weight)
    sides = zip(data[2:], weight[2:], stride, padding, dilation, strict=False)
    output = [data[0], weight[0], *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in sides)]
    return convolution_flops(output, weight), prod(data) + prod(weight) + prod(output)


def _convolution_backward(dims: _Dims, values: list[str]) -> tuple[int, int]:
    gradient, data, weight = dims[:3]
    wanted = [flag == "True" for flag in re.findall("True|False", values[10])]
    one = convolution_flops(data if values[7] == "True" else gradient, weight)
    return one * (wanted[0] + wanted[1]), prod(gradient) + prod(data) + prod(weight)


def _attention(first: int, causal_at: int, dims: _Dims, values: list[str], *, flash: bool = False) -> tuple[int, int]:
    """Return the work of attention, whose query is the argument `first`. In a backward pass, a gradient precedes it."""
    query, key, value = dims[first : first + 3]
    causal = {"True": True, "False": False}[values[causal_at]]
    flops = int(attention_flops(query, value, is_causal=causal, from_the_end=flash))
    passes = 2 if first else 1
    return passes * flops, passes * (2 * prod(query) + prod(key) + prod(value))


_COUNTERS: dict[str, Callable[[_Dims, list[str]], tuple[int, int]]] = {
    **dict.fromkeys(("aten::mm", "aten::bmm", "aten::_scaled_mm", "aten::_int_mm"), partial(_matmul, 0)),
    **dict.fromkeys(("aten::addmm", "aten::addmm_", "aten::baddbmm", "aten::_addmm_activation"), partial(_matmul, 1)),
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    "aten::_scaled_dot_product_flash_attention": partial(_attention, 0, 4, flash=True),
    "aten::_scaled_dot_product_flash_attention_for_cpu": partial(_attention, 0, 4),
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": partial(_attention, 1, 7),
    "aten::_scaled_dot_product_efficient_attention": partial(_attention, 0, 6),
    "aten::_scaled_dot_product_cudnn_attention": partial(_attention, 0, 6),
    "aten::_scaled_dot_product_flash_attention_backward": partial(_attention, 1, 11, flash=True),
    "aten::_scaled_dot_product_efficient_attention_backward": partial(_attention, 1, 11),
    "aten::_scaled_dot_product_cudnn_attention_backward": partial(_attention, 1, 14),
}
COUNTED = frozenset(_COUNTERS)
"""The operators whose work can be counted."""


def operator_count(
    operator: str, label: str, inputs: str | None, kernels: str = "", weight: float = 1
) -> OperatorCount | None:
    """Return the work of one call of an operator in `COUNTED`, times `weight`, or None if too little was recorded.

    torch.profiler's `inputs` has shapes, types and values. Under nsys, `emit_nvtx` puts the shapes into the `label`.
    Unless the names of its `kernels` show otherwise, float32 is taken to have run as TF32, whose least time is lower.
    """
    try:
        sizes = _SIZES.search(label)
        recorded: list[Any] = [json.loads(sizes[1]), [], []] if sizes else json.loads(inputs or "[]")
        dims, types, values = recorded
        flops, elements = _COUNTERS[operator](dims, values)
        precision, width = _TYPES.get(types[1] if types else "", (None, 0))
        if precision == "fp32" and not _PLAIN_FLOAT32.search(kernels):
            precision = "tf32"
        sides = {side for shape in dims for side in shape[-2:]} if _UNALIGNED_KERNEL.search(kernels) else set()
        count = OperatorCount(
            name=operator,
            kind="attention" if "attention" in operator else "convolution" if "convolution" in operator else "matmul",
            precision=precision or "fp32",
            flops=round(flops * weight),
            size_bytes=round(elements * width * weight),
            unaligned=sorted(side for side in sides - {1} if side * width % ALIGNMENT_BYTES),
            has_no_type=None if precision else True,
        )
    except (ValueError, LookupError, TypeError, ArithmeticError):
        return None
    return count if flops < 1e30 else None
