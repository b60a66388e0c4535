"""How near a case comes to the limit that binds it."""

from collections.abc import Mapping
from typing import Any

from profharness.checks.context import Context
from profharness.checks.limits.floors import LEAST_KERNEL_US, compute_us, product_flops, step_compute_us
from profharness.checks.limits.peaks import peaks_of
from profharness.checks.rules.arithmetic import breaks_floor
from profharness.checks.rules.clocks import wall_is_disturbed
from profharness.model.judged.result import Bound, Figures

_BOOST = 1.2  # a GPU can run about this far above the clock of its data sheet
_MUCH_OF_THE_STEP = 0.25
_CLEARLY_BINDING_PERCENT = 50


def _uncounted(context: Context, figures: Figures) -> list[str]:
    """Return what the count names as left out, and the work that only the trace shows."""
    if not (counts := context.evidence.counts):
        return []
    if context.is_reference and figures.graph_percent:
        return [*counts.uncounted, "the kernels of the workload's own CUDA graph"]
    if figures.kernels and not counts.operators and not counts.uncounted:
        return ["kernels that no operator of torch launched"]
    return counts.uncounted


def nearest_limit(figures: Figures, time_us: float, compute_percent: float) -> tuple[Bound, float]:
    """Return the limit that asks for the largest share of a step's time, and that share."""
    shares: dict[Bound, float] = {
        "memory": figures.peak_percent or 0,
        "compute": compute_percent,
        "launch": min(100 * (figures.kernels or 0) * LEAST_KERNEL_US / time_us, 100),
    }
    return max(shares.items(), key=lambda pair: pair[1])


def limit_figures(context: Context, figures: Figures, time_by_kind_us: Mapping[str, float]) -> dict[str, Any]:
    """Return the fields of a `CaseResult` that follow from its FLOPs, and from the GPU's peaks."""
    evidence, gpu, time_us = context.evidence, context.gpu, figures.time_us
    declared, counts = evidence.declared_flops, evidence.counts
    flops = declared or (counts.flops if counts else None)
    uncounted = [] if declared else _uncounted(context, figures)
    fields: dict[str, Any] = {"flops": flops, "uncounted": uncounted}
    if flops is not None:
        fields["flops_lower_bound"] = bool(uncounted)
    if not time_us or (breaks_floor(context) and not declared):
        return fields
    if flops is not None:
        fields["tflops"] = flops / time_us / 1e6
    if gpu is None:
        return fields
    peaks, arithmetic_us = peaks_of(gpu), step_compute_us(evidence, gpu)
    if arithmetic_us and arithmetic_us > _BOOST * time_us and not breaks_floor(context):
        return fields  # the step works at a lower precision than was counted, so its peak is not known
    if arithmetic_us and flops and peaks:
        fields |= {"peak_tflops": flops / arithmetic_us / 1e6, "peak_source": peaks.source}
    wall_us = figures.wall_us if context.spec.compare_wall and not wall_is_disturbed(context) else None
    if wall_us and (products_us := compute_us(product_flops(evidence), peaks)):
        fields["mfu_percent"] = 100 * products_us / wall_us
    bound, share = nearest_limit(figures, time_us, 100 * (arithmetic_us or 0) / time_us)
    multiplying_us = time_by_kind_us.get("matmul", 0) + time_by_kind_us.get("attention", 0)
    lacks_flops = (arithmetic_us is None or bool(uncounted)) and multiplying_us > _MUCH_OF_THE_STEP * time_us
    # A limit that is not known could be the one that binds, unless a known one leaves it little room.
    is_open = lacks_flops or (figures.peak_percent is None and not (bound == "compute" and declared))
    if share and (not is_open or share >= _CLEARLY_BINDING_PERCENT):
        fields |= {"bound": bound, "limit_percent": share}
    return fields
