"""One result for a case that was measured in several processes."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any, get_args

from profharness.checks.figures.clocks import shared_clock, time_on
from profharness.checks.figures.intervals import interval_around, measured_half_width
from profharness.checks.figures.spread import idle_percent, spread_of
from profharness.model.judged.catalogue.kind import Severity
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult, CheckOutcome, Figures, ResultsChecked, worst
from profharness.model.stored.evidence import SamplingEnd, WarmUpEnd

_AVERAGED = (
    "events_us",
    "span_us",
    "busy_us",
    "kernel_sum_us",
    "wall_us",
    "pipelined_us",
    "host_us",
    "items_per_s",
    "sm_mhz",
)
_LARGEST = ("max_abs_error", "relative_error", "dram_bytes", "peak_memory_bytes")
_BEST_TO_WORST = {
    "results_checked": get_args(ResultsChecked),
    "warmup_end": get_args(WarmUpEnd),
    "sampling_end": get_args(SamplingEnd),
}
_WORST_OUTCOME_FIRST: tuple[CheckOutcome, ...] = ("found", "unknown", "not checked", "passed", "not applicable")


def across_processes(results: Sequence[CaseResult]) -> CaseResult:
    """Return a case's result, given the result of each process in the order in which they ran.

    The case is valid only if it is valid in every process. The last result may be of one that failed or never ran.
    """
    measured = [result for result in results if result.clock]
    if len(results) == 1 or not measured:
        return results[-1]
    timed = [result for result in measured if result.time_us] or measured
    clock = shared_clock(timed)
    on_clock = sorted((result for result in timed if result.clock == clock), key=lambda result: result.time_us or 0)
    typical = on_clock[len(on_clock) // 2]  # its kernels, phases and residuals stand for all
    last = results[-1]
    fields = {
        **_times(timed, typical),
        **_worst_figures(measured),
        "verdict": worst(result.verdict if result.verdict != "skipped" else "unknown" for result in results),
        "ending": last.ending,
        "reason": last.reason and f"In process {len(results)}: {last.reason}",
        "findings": sorted(_findings(measured), key=lambda finding: get_args(Severity).index(finding.severity)),
        "checks": {
            name: min((result.checks[name] for result in measured), key=_WORST_OUTCOME_FIRST.index)
            for name in typical.checks
        },
        "checked_steps": sum(result.checked_steps or 0 for result in measured),
        "not_checked_reason": next(filter(None, (result.not_checked_reason for result in measured)), None),
        "compile_s": measured[0].compile_s,  # later processes find the compilers' caches filled
        "processes": len(measured),
        "by_process": [Figures(**result.model_dump(include=set(Figures.model_fields))) for result in measured],
    }
    return typical.model_copy(update=fields)


def _mean(values: Sequence[float | None]) -> float | None:
    """Return the geometric mean, with which a ratio of means is also the mean of the ratios."""
    positive = [value for value in values if value and value > 0]
    return geometric_mean(positive) if len(positive) == len(values) else None


def _times(timed: Sequence[CaseResult], typical: CaseResult) -> dict[str, Any]:
    """Return the times as means of the processes' medians, with the figures that follow from them."""
    clock = "cpu" if typical.clock == "host" else str(typical.clock)
    time_us = _mean([time_on(result, clock) for result in timed])
    if len(timed) == 1 or not (time_us and typical.time_us):
        return {}
    means = {name: _mean([getattr(result, name) for result in timed]) for name in _AVERAGED}
    samples_us = [us for result in timed if result.clock == typical.clock for us in result.samples_us]
    wall_us, rate = means["wall_us"], typical.time_us / time_us
    return {
        **means,
        **spread_of(samples_us),
        "samples_us": samples_us,
        "time_us": time_us,
        "ci_us": interval_around(time_us, measured_half_width([timed], clock)),
        "wall_ci_us": wall_us and interval_around(wall_us, measured_half_width([timed], "wall")),
        "idle_percent": idle_percent(means["busy_us"], means["span_us"]),
        "bandwidth_gbps": typical.bandwidth_gbps and typical.bandwidth_gbps * rate,
        "peak_percent": typical.peak_percent and typical.peak_percent * rate,
        "tflops": typical.tflops and typical.tflops * rate,
        "limit_percent": typical.limit_percent and typical.limit_percent * rate,
        "mfu_percent": _mean([result.mfu_percent for result in timed]),
    }


def _worst_figures(measured: Sequence[CaseResult]) -> dict[str, Any]:
    def known(name: str) -> list[Any]:
        return [value for result in measured if (value := getattr(result, name)) is not None]

    return {
        **{name: max(known(name), default=None) for name in (*_LARGEST, "atol", "rtol")},
        **{name: max(known(name), key=order.index, default=None) for name, order in _BEST_TO_WORST.items()},
        "differentiated": max(known("differentiated"), key=len),
    }


def _findings(measured: Sequence[CaseResult]) -> Iterator[Finding]:
    """Yield each kind of finding as the first process to raise it did, and say if only some processes raised it."""
    raised: dict[tuple[object, ...], dict[int, list[Finding]]] = {}
    for process, result in enumerate(measured):
        for finding in result.findings:
            raised.setdefault((finding.id, finding.severity, finding.decides), {}).setdefault(process, []).append(
                finding
            )
    for by_process in raised.values():
        some = f" This was found in {len(by_process)} of {len(measured)} processes."
        for finding in next(iter(by_process.values())):
            is_in_all = len(by_process) == len(measured)
            yield finding if is_in_all else finding.model_copy(update={"evidence": finding.evidence + some})
