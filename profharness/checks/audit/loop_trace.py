"""Where the time of a training loop's step goes, from its few traced steps and the samples of its stack."""

from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from profharness.checks.audit.loop_host import beside_the_gpu
from profharness.checks.audit.loop_times import TimedStep, steps_in
from profharness.checks.explaining.advice import Situation
from profharness.checks.explaining.host import covering, host_times
from profharness.checks.explaining.shares import counted_in, grouped, kernels_of
from profharness.checks.external.facts import range_facts
from profharness.checks.external.view.breakdown import breakdown_of_situation, situation_of
from profharness.checks.external.view.pieces import pieces_on_cpu
from profharness.checks.limits.floors import compute_us, flops_by_precision
from profharness.checks.limits.peaks import peaks_of
from profharness.model import loop_schedule
from profharness.model.judged.breakdown import Breakdown, HostTime, Idle, KernelTime
from profharness.model.judged.explanation import Explanation
from profharness.model.judged.result import CaseResult
from profharness.model.protocol import nvtx_names
from profharness.model.stored.audit import Loop
from profharness.model.units import duration
from profharness.trace.frames import Trace
from profharness.trace.timeline import as_rows

_FEWEST_SAMPLES = 20


def _traced_ranges(loop: Loop, trace: Trace) -> tuple[pd.DataFrame, int]:
    """Return the range of each usual traced step, and the trace's time less the host's, in nanoseconds."""
    marks = trace.ranges[trace.ranges["name"] == nvtx_names.STEP_END]
    first = next((at for at, step in enumerate(loop.steps) if step.phase == loop_schedule.STARTING_TRACER), None)
    if first is None or len(marks) != len(loop.steps) - first:
        return marks[:0], 0
    before = [step.number - first - 1 for step in steps_in(loop, "traced")]
    ranges = marks.iloc[before].assign(end=marks["start"].to_numpy()[[at + 1 for at in before]])
    return ranges, int(marks["start"].iloc[-1] - 1e3 * loop.steps[-1].end[0])


def _situation(loop: Loop, trace: Trace | None, step_us: float) -> tuple[Situation, dict[str, Any]]:
    """Return what advice rests on, but for the host's time, and the figures of the GPU's work."""
    situation = Situation(pieces=[], gpu=loop.gpu, gpu_us=0, wall_us=step_us)
    if not trace or (ranges := _traced_ranges(loop, trace)[0]).empty:
        return situation, {}
    if not loop.gpu:
        return replace(situation, pieces=pieces_on_cpu(trace, ranges)), {}
    steps = as_rows(range_facts(trace, ranges))
    if not len(steps := steps[steps["whole"] & (steps["operations"] > 0)]):
        return situation, {}
    traced, busy_us = situation_of(trace, steps), float(steps["busy_ns"].mean()) / 1e3
    figures = {"busy_us": busy_us, "kernels": round(float(np.median(steps["kernels"])))}
    return replace(traced, wall_us=step_us, gpu_us=min(traced.gpu_us, step_us), is_traced=False, syncs=0), figures


def _host(loop: Loop, gpu_trace: Trace | None, step_us: float, gpu_us: float) -> list[HostTime]:
    """Return the host's time in a step. With a trace of the GPU's work, it also has the waits and the idle time."""
    untraced = _samples(loop, steps_in(loop, "sampled"), step_us)
    untraced = untraced if len(untraced) >= _FEWEST_SAMPLES else untraced[:0]
    if not gpu_trace:
        return host_times(untraced)
    ranges, offset_ns = _traced_ranges(loop, gpu_trace)
    traced = _samples(loop, steps_in(loop, "traced"), None)
    traced["at"] = (1e3 * traced["moment"]).to_numpy(np.int64) + offset_ns
    return host_times(beside_the_gpu(untraced, traced, gpu_trace, ranges, step_us - gpu_us))


def _samples(loop: Loop, steps: list[TimedStep], step_us: float | None) -> pd.DataFrame:
    """Return the samples in these steps, each with its part of one step's time, which is scaled to `step_us`."""
    moments, places = np.array(loop.samples).reshape(-1, 2).T
    lengths = pd.DataFrame([(step.start_us, step.end_us) for step in steps], columns=["start", "end"])
    known = pd.DataFrame([(one.activity, one.label) for one in loop.places], columns=["activity", "place"])
    samples = known.iloc[places.astype(int)].assign(moment=moments, time_us=np.diff(moments, prepend=moments[:1]))
    samples = samples[covering(lengths, moments) >= 0].reset_index(drop=True)
    if total_us := samples["time_us"].sum():
        samples["time_us"] *= (step_us or fmean(step.end_us - step.start_us for step in steps)) / total_us
    return pd.DataFrame(samples)


def with_trace(case: CaseResult, loop: Loop, trace: Trace | None) -> CaseResult:
    """Return the step's case with the figures that come from the trace."""
    if not (trace and case.wall_us):
        return case
    return _with_figures(case, loop, *_situation(loop, trace, case.wall_us))


def explanation_of_loop(case: CaseResult, loop: Loop, trace: Trace | None, step_us: float) -> Explanation:
    """Explain a step that was judged without its trace."""
    situation, figures = _situation(loop, trace, step_us)
    situation = replace(situation, host=_host(loop, trace if figures else None, step_us, situation.gpu_us))
    case = _with_figures(case, loop, situation, figures) if trace else case
    return Explanation(case=case, breakdown=_breakdown(loop, situation, step_us, has_gpu_work=bool(figures)))


def _with_figures(case: CaseResult, loop: Loop, situation: Situation, figures: dict[str, Any]) -> CaseResult:
    operators = counted_in(situation.pieces)
    least_us = compute_us(flops_by_precision(operators), peaks_of(loop.gpu)) if loop.gpu else None
    by_name = grouped(kernels_of(situation.pieces, None) if loop.gpu else [], lambda kernel: kernel.name)
    times = [
        KernelTime(name=name, launches=sum(one.launches for one in own), time_us=sum(one.time_us for one in own))
        for name, own in by_name.items()
    ]
    busy = f" The GPU works for {duration(figures['busy_us'])} of a step." if figures else ""
    further = {
        "summary": f"{case.summary}{busy}",
        "flops": sum(operator.flops for operator in operators) or None,
        "flops_lower_bound": True if operators else None,
        "mfu_percent": 100 * least_us / case.wall_us if least_us and case.wall_us else None,
        "top_kernels": sorted(times, key=lambda kernel: -kernel.time_us),
    }
    return case.model_copy(update=figures | further)


def _breakdown(loop: Loop, situation: Situation, step_us: float, *, has_gpu_work: bool) -> Breakdown:
    breakdown = breakdown_of_situation(situation)
    remarks = [
        "The first table is of the traced steps, and its FLOPs are those of matmuls, convolutions and attention."
    ]
    if any("compilation" in step.asides for step in loop.steps):
        remarks.append(f"Compiled code has no modules{'' if loop.gpu else ', and on a CPU no rows of its own'}.")
    if situation.has_unnamed_nodes:
        remarks.append("Kernels in CUDA graphs have no operators. Audit the script without graphs to see those.")
    if not situation.pieces:
        has_traced = any(step.phase == "traced" for step in loop.steps)
        why = "the trace lacks records" if has_traced else f"the script ended too soon, after {len(loop.steps)} steps"
        remarks = [f"No step was traced: {loop.failure or why}."]
    if situation.pieces and not situation.host:
        remarks.append("The steps are too short for the host's time to be sampled.")
    idle_us = step_us - situation.gpu_us if has_gpu_work else 0
    idle = [Idle(cause="waiting for the host", time_us=idle_us)] if idle_us > 0 else []
    advice = breakdown.advice if has_gpu_work or not loop.gpu else []  # the GPU may be busy while the host is
    return breakdown.model_copy(update={"by_range": [], "advice": advice, "idle": idle, "remarks": remarks})
