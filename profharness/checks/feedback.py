"""What a model is told about its candidate, so that the next one can be better."""

from collections.abc import Iterator

from profharness.checks.figures.clocks import compared_on, time_on
from profharness.checks.figures.limit import nearest_limit
from profharness.model.judged.result import Bound, CaseResult, Clock
from profharness.model.judged.score import Score
from profharness.model.library_kernels import is_library_kernel
from profharness.model.units import duration, flop_count, plural, size

MOST_LINES = 25
_MOST_KERNELS, _MOST_NOTES, _MOST_OF_NAME = 5, 4, 100
_CLOCKS: dict[Clock, str] = {
    "span": "on the GPU",
    "busy": "on the GPU, without its idle time",
    "host": "on the CPU",
    "wall": "by the host's clock, launches included",
}
_LIMITS: dict[Bound, str] = {
    "memory": "Memory bandwidth is the limit that binds, and the candidate reaches {:.0f}% of it.",
    "compute": "Arithmetic is the limit that binds, and the candidate reaches {:.0f}% of the GPU's peak.",
    "launch": "The number of kernels is the limit that binds: even the shortest would take {:.0f}% of the time.",
}


def with_references_flops(case: CaseResult, baseline: CaseResult | None) -> CaseResult:
    """Nothing can count a candidate's own kernels, so the problem's FLOPs are counted once, on the reference."""
    if not (case.candidate and case.time_us and baseline and baseline.flops):
        return case
    tflops = baseline.flops / case.time_us / 1e6
    figures = {name: getattr(baseline, name) for name in ("flops", "flops_lower_bound", "peak_tflops")}
    percent = 100 * tflops / baseline.peak_tflops if baseline.peak_tflops else 0
    bound, share = nearest_limit(case, case.time_us, percent)
    is_open = baseline.flops_lower_bound and bound != "compute"  # the FLOPs that were not counted may bind
    if percent > 100:  # it does other arithmetic than the reference, so which limit binds is not known
        figures |= {"bound": None, "limit_percent": None}
    elif percent and not is_open and share > (case.limit_percent or 0):
        figures |= {"bound": bound, "limit_percent": share}
    return case.model_copy(update={**figures, "tflops": tflops})


def feedback(score: Score, case: CaseResult, baseline: CaseResult | None) -> str:
    lines = [f"Verdict: {score.verdict}.", *filter(str.strip, score.message.splitlines())]
    if score.verdict == "valid":
        lines += [*_times(score, case, baseline), *_kernels(case), *_limit(case)]
    lines += [f"Warning, {name}: {' '.join(note.split())}" for name, note in list(score.notes.items())[:_MOST_NOTES]]
    if len(lines) > MOST_LINES:  # a compiler's first error is at the start, and Python's at the end
        lines[MOST_LINES // 2 : -(MOST_LINES // 2)] = ["..."]
    return "\n".join(lines)


def _times(score: Score, case: CaseResult, baseline: CaseResult | None) -> Iterator[str]:
    if score.speedup and score.speedup_ci:
        low, high = score.speedup_ci
        yield f"The speed-up over the reference is {score.speedup:.2f}x (95% interval: {low:.2f} to {high:.2f})."
    if case.params:
        yield f"The rest is about its slowest size, {', '.join(map('='.join, case.params.items()))}."
    clock = case.speedup_clock or case.clock
    if clock and (own_us := time_on(case, compared_on(clock))):
        theirs_us = time_on(baseline, compared_on(clock)) if baseline and baseline.verdict == "valid" else None
        beside = f", and the reference {duration(theirs_us)}" if theirs_us else ""
        yield f"The candidate takes {duration(own_us)} {_CLOCKS[clock]}{beside}."


def _kernels(case: CaseResult) -> Iterator[str]:
    if not (total_us := sum(kernel.time_us for kernel in case.top_kernels)):
        return
    own_us = sum(kernel.time_us for kernel in case.top_kernels if not is_library_kernel(kernel.name))
    launches = plural(round(sum(kernel.launches for kernel in case.top_kernels)), "launch")
    yield f"It makes {launches}, and its own kernels have {own_us / total_us:.0%} of their time. The costliest are:"
    for kernel in case.top_kernels[:_MOST_KERNELS]:
        name = kernel.name.removeprefix("void ")
        name = name if len(name) <= _MOST_OF_NAME else f"{name[:_MOST_OF_NAME]}..."
        whose = "a library's" if is_library_kernel(kernel.name) else "its own"
        count = plural(round(kernel.launches), "launch")
        yield f"- {duration(kernel.time_us)} ({kernel.time_us / total_us:.0%}) in {count}, {whose}: {name}"


def _limit(case: CaseResult) -> Iterator[str]:
    if case.io_bytes:
        at_least = "at least " if case.flops_lower_bound else ""
        arithmetic = f", and the reference does {at_least}{flop_count(case.flops)}" if case.flops else ""
        yield f"The inputs and outputs are {size(case.io_bytes)}{arithmetic}."
    if case.speedup_clock == "wall" and case.busy_us and case.wall_us and case.busy_us < case.wall_us / 2:
        yield f"The host is the limit that binds: the GPU works for only {case.busy_us / case.wall_us:.0%} of the time."
    elif case.bound and case.limit_percent:
        yield _LIMITS[case.bound].format(case.limit_percent)
    elif case.tflops and case.peak_tflops and case.tflops > case.peak_tflops:
        yield "It is quicker than the GPU could do those FLOPs, so it does fewer, or in a lower precision."
