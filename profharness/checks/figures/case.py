"""The figures of one measured case."""

from collections.abc import Iterable
from statistics import median, median_low

from profharness.checks.context import Context
from profharness.checks.figures.composition import graph_percent
from profharness.checks.figures.spread import idle_percent, spread_of
from profharness.checks.rules.bandwidth import exceeds_peak
from profharness.checks.rules.clocks import residuals, wall_is_disturbed
from profharness.model.judged.result import Figures
from profharness.model.stats import median_interval
from profharness.trace.timeline import Window, with_role


def _median_or_none(values: Iterable[float]) -> float | None:
    listed = list(values)
    return median(listed) if listed else None


def _launching_us(window: Window) -> float:
    """Return the time that the host spent in the step, without its waits for the GPU."""
    syncs = with_role(window.calls, "sync")
    return max(window.host_ns - int((syncs["end"] - syncs["start"]).sum()), 0) / 1e3


def figures_of(context: Context) -> Figures:
    """Return a case's figures, as medians over its usable iterations."""
    evidence, timing, time_us, gpu = context.evidence, context.evidence.timing, context.time_us, context.gpu
    windows = context.usable_windows
    on_device = windows if gpu else []
    residuals_us = [residual for residual, _ in residuals(context)]
    offsets = context.offsets if context.queued_ahead else None
    wall_us = _median_or_none(timing.wall_us)
    span_us = _median_or_none((window.span_ns if gpu else window.host_ns) / 1e3 for window in windows)
    busy_us = _median_or_none(window.busy_ns / 1e3 for window in on_device)
    in_graphs, gbps = graph_percent(on_device), None
    if context.io_bytes and time_us and (evidence.declared_bytes or not exceeds_peak(context, context.io_bytes)):
        gbps = context.io_bytes / time_us / 1e3
    items_per_s = None
    if evidence.items and wall_us and not wall_is_disturbed(context):
        items_per_s = evidence.items / wall_us * 1e6
    return Figures(
        clock=context.clock,
        **spread_of(context.times_us),
        gated=context.queued_ahead,
        events_us=_median_or_none(timing.events_us),
        span_us=span_us,
        busy_us=busy_us,
        idle_percent=idle_percent(busy_us, span_us),
        kernel_sum_us=_median_or_none(window.kernel_sum_ns / 1e3 for window in on_device),
        host_us=_median_or_none(map(_launching_us, on_device)),
        wall_us=wall_us,
        pipelined_us=_median_or_none(timing.pipelined_us),
        graph_percent=in_graphs,
        wall_ci_us=median_interval(timing.wall_us) if timing.wall_us else None,
        offset_us=offsets.offset_us if offsets else None,
        residual_us=_median_or_none(residuals_us),
        worst_residual_us=max(residuals_us, key=abs, default=None),
        kernels=median_low(window.kernels for window in on_device) if on_device else None,
        io_bytes=context.io_bytes,
        dram_bytes=sum(evidence.dram_bytes) if evidence.dram_bytes else None,
        bandwidth_gbps=gbps,
        peak_percent=100 * gbps * 1e9 / gpu.peak_bytes_per_s if gbps and gpu and gpu.peak_bytes_per_s else None,
        items_per_s=items_per_s,
        compile_s=evidence.compile_s,
        processes=1,
        sm_mhz=timing.sm_mhz,
        warmup_end=timing.warmup_end,
        sampling_end=timing.sampling_end,
        # A graph's kernels use the graph's own memory pool, which the peak does not include, so the peak is withheld.
        peak_memory_bytes=None if in_graphs or (evidence.peak_memory_bytes or 0) < 0 else evidence.peak_memory_bytes,
    )
