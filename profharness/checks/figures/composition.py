"""What a step is made of: its phases, its kinds of kernel, and how much of it CUDA graphs hold."""

import re
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from profharness.checks.context import Context
from profharness.model.judged.result import KernelTime, Phase
from profharness.model.protocol import nvtx_names
from profharness.trace.frames import KINDS
from profharness.trace.timeline import Window

# The first pattern that matches wins. Inductor names a fusion after nearby operators, which can include attention and
# matmuls, so its prefixes are tried first.
_KINDS = [
    ("attention", re.compile(r"^triton_tem_.*attention")),
    ("matmul", re.compile(r"^triton_tem_")),
    ("fused", re.compile(r"^triton_(poi|red|per|spl|for|unk)_|nvfuser_")),
    (
        "attention",
        re.compile(
            r"flash(?!infer)|fmha|sdpa|attention|(?<![a-z])attn(?![a-z])|With(Paged|Ragged)?KVCache", re.IGNORECASE
        ),
    ),
    ("matmul", re.compile(r"(?<!fb)gemm|gemv|nvjet|cublas|cutlass|xmma|fprop|dgrad|wgrad|conv(?!ert)", re.IGNORECASE)),
    # rocBLAS, cuDNN before Ampere, and the kernels of inference servers.
    ("matmul", re.compile(r"^Cijk_|_[shi]\d*cudnn|winograd|^_?matmul_|^bmm_|\bMarlin\b|^fused_moe_kernel")),
]
_OTHER = "other"


def kind_of(kernel: str) -> str:
    """Return `matmul`, `attention`, `fused` or `other`, from a kernel's name.

    Template arguments are ignored, since they name other things than the kernel.
    """
    name = kernel.replace("<unnamed>", "").replace("(anonymous namespace)", "").partition("<")[0].partition("(")[0]
    return next((kind for kind, pattern in _KINDS if pattern.search(name)), _OTHER)


def time_by_kind(kernels: Iterable[KernelTime]) -> dict[str, float]:
    """Return the total time of each kind of kernel, or an empty dict if no kernel took any time."""
    times = dict.fromkeys(("matmul", "attention", "fused", _OTHER), 0.0)
    for kernel in kernels:
        times[kind_of(kernel.name)] += kernel.time_us
    return times if any(times.values()) else {}


def graph_percent(windows: Sequence[Window]) -> float | None:
    """Return the median share of a step's kernels that CUDA graphs launched."""
    kernels = [window.ops["in_graph"][window.ops["kind"] == KINDS.index("kernel")] for window in windows]
    shares = [100 * (int(np.count_nonzero(in_graph)) / len(in_graph)) for in_graph in kernels if len(in_graph)]
    return median(shares) if shares else None


def phases_of(context: Context, run_id: str) -> list[Phase]:
    """Return the times of the step's phases, such as forward and backward.

    Tracing slows the host but not the GPU, so the idle share compares the traced busy time with the untraced wall time.
    """
    phases = []
    for name, walls in context.evidence.timing.phase_wall_us.items():
        timeline, wall_us, figures = context.timeline, median(walls), {}
        windows = (
            timeline.ranges_outside_iterations(nvtx_names.phase_range(run_id, context.spec.id, name))
            if timeline and context.gpu
            else []
        )
        if whole := [window for window in windows if not window.launches_without_ops]:
            busy_us = median(window.busy_ns for window in whole) / 1e3
            span_us = median(window.span_ns for window in whole) / 1e3
            figures = {"busy_us": busy_us, "span_us": span_us, "idle_percent": max(100 * (1 - busy_us / wall_us), 0)}
        phases.append(Phase(name=name, wall_us=wall_us, **figures))
    return phases
