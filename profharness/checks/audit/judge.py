"""Judging the intervals that someone else's script timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median, median_low

import pandas as pd

from profharness.checks.audit.cases import audit_case, with_unique_ids
from profharness.checks.audit.launch_time import host_bound, launch_time
from profharness.checks.audit.loop import NO_STEP, judge_loop, prefix_of
from profharness.checks.audit.own_clocks import clock_faults
from profharness.checks.audit.series import IntervalSeries, figure_of, interval_series, params_of
from profharness.checks.audit.suites import (
    TIMER_NOT_SEEN,
    calls_in_interval,
    for_one_call,
    reported_by_tests,
    unseen_tests,
)
from profharness.checks.audit.timers import (
    TracedInterval,
    as_loop_steps,
    draws_inside,
    far_from_median,
    flush_inside,
    holds_start_up,
    is_running_loop,
    match_to_trace,
    never_waited,
    residuals,
    start_up_inside,
    written_after_flush,
)
from profharness.checks.common import missing_evidence, no_gpu_activity
from profharness.checks.figures.kernels import median_kernel_times
from profharness.checks.figures.spread import spread_of
from profharness.checks.rules import activity, stability
from profharness.checks.rules.clocks import disagreement
from profharness.checks.rules.executors import compile_in_loop
from profharness.checks.rules.gradients import grad_accumulation
from profharness.checks.suppression import suppress_explained
from profharness.model.judged.catalogue.stability import Noisy
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult, Tolerances, verdict_of
from profharness.model.protocol import nvtx_names
from profharness.model.stored.audit import Audit, AuditLog
from profharness.model.stored.evidence import Proof
from profharness.model.units import duration
from profharness.trace.frames import PID_MASK, Trace
from profharness.trace.timeline import Timeline, lost_records, with_role

_NO_INTERVAL = missing_evidence(
    evidence="No timed interval was found.",
    cause="The hook sees torch.cuda.Event's elapsed_time, and the difference of two readings of time.time, "
    "perf_counter or monotonic, in a Python process that imports torch and exits normally.",
    remedy="Check that the script's Python has the nvtx package, and is not started with -I, -E or -S. If it "
    "trains a model, pass --steps 20.",
)


def judge_audit(
    audit: Audit,
    trace_of: Callable[[int], Trace | None],
    tolerances: Tolerances,
    waivers: Mapping[str, str],
) -> list[CaseResult]:
    """Return a result for each thing that the script timed. `trace_of` reads a trace by its number."""
    cases = [audit_case("command", "failed", ending="crashed", reason=audit.failure)] if audit.failure else []
    if audit.follows_loop:
        for number, log in enumerate(audit.logs, 1):
            cases += judge_loop(log, trace_of(number), prefix_of(log, audit.logs), waivers) if log.loop else ()
        return list(with_unique_ids(cases)) or [audit_case("command", "unknown", findings=[NO_STEP])]
    if any(log.intervals for log in audit.logs):
        if (trace := trace_of(1)) is None or trace.ops.empty:
            cases += _without_gpu_work(audit)
        else:
            cases += _traced(audit, Timeline(trace), tolerances, waivers)
    cases += [
        audit_case(test, "unknown", findings=[TIMER_NOT_SEEN]) for log in audit.logs for test in unseen_tests(log)
    ]
    return list(with_unique_ids(cases)) or [audit_case("command", "unknown", findings=[_NO_INTERVAL])]


def _without_gpu_work(audit: Audit) -> list[CaseResult]:
    findings = [no_gpu_activity("No GPU was used, or nsys could not attach to it.")]
    tests = [found for log in audit.logs for found in reported_by_tests(log)]
    return [audit_case(name, "unknown", findings=findings, **fields) for name, fields in tests or [("command", {})]]


def _prefix(log: AuditLog, audit: Audit) -> str:
    return f"process {log.pid}: " if len(audit.logs) > 1 else ""


def _stamps_of(log: AuditLog, timeline: Timeline) -> pd.DataFrame:
    stamps = timeline.own_ranges(nvtx_names.STAMP)
    return stamps[stamps["process"] & PID_MASK == log.pid]


def _name(series: IntervalSeries, prefix: str) -> str:
    return series.name if series.site.test else prefix + series.name


def series_by_id(audit: Audit, trace: Trace) -> dict[str, tuple[AuditLog, IntervalSeries]]:
    """Return the intervals behind each case. Where several processes ran the same test, those are the first one's."""
    timeline = Timeline(trace)
    return {
        _name(series, _prefix(log, audit)): (log, series)
        for log in reversed(audit.logs)
        if len(stamps := _stamps_of(log, timeline)) == len(log.stamps)
        for series in interval_series(log, stamps, timeline)
    }


def _traced(audit: Audit, timeline: Timeline, tolerances: Tolerances, waivers: Mapping[str, str]) -> list[CaseResult]:
    cases = []
    for log in audit.logs:
        prefix, stamps = _prefix(log, audit), _stamps_of(log, timeline)
        if len(stamps) != len(log.stamps):
            lost = missing_evidence(
                f"The trace has {len(stamps)} of {len(log.stamps)} clock readings.", "The tracer lost ranges."
            )
            cases.append(audit_case(f"{prefix}command", "unknown", findings=[lost]))
            continue
        all_series = list(interval_series(log, stamps, timeline))
        starts, ends = stamps["start"].tolist(), stamps["end"].tolist()
        flushes = sorted((starts[stamp], ends[stamp], size) for stamp, size in log.flushes)
        cases += [
            audit_case(series.name, "skipped", reason="The test launches no work on the GPU.")
            for series in all_series
            if series.site.benchmark is not None and _is_host_only(series, all_series)
        ]
        for series in _benchmarks(all_series, log, timeline):
            case = _judged(_name(series, prefix), series, log, flushes, timeline, tolerances, waivers)
            cases.append(case.model_copy(update={"params": params_of(log, series.site)}))
    return cases


def _judged(
    name: str,
    series: IntervalSeries,
    log: AuditLog,
    flushes: Sequence[tuple[int, int, int]],
    timeline: Timeline,
    tolerances: Tolerances,
    waivers: Mapping[str, str],
) -> CaseResult:
    site, work_us = series.site, None
    every = [match_to_trace(interval, site.clock, timeline) for interval in series.intervals]
    if site.clock == "host" and site.benchmark is None and is_running_loop(every):
        (every, work_us), series = as_loop_steps(every), replace(series, intervals=series.intervals[1:])
    timed, calls = _without_gradient_probes(every, log), calls_in_interval(log, site)
    idle = (len(timed) == 1 and _one_off(series, log, timeline)) or "launch time"
    counted = timed if site.timer_call is None else every  # a timer's own figure is of all its intervals
    reported = figure_of(log, site, [measured.interval.reported_us for measured in counted])
    summary = _summary(timed, reported, idle, "test" if site.test else "script", calls)
    windows = [measured.window for measured in timed]
    if work_us:
        summary += " That leaves out the loop's first step, which holds start-up."
        findings = list(clock_faults([interval.reported_us for interval in series.intervals], work_us, summary))
    else:
        findings = list(stability.uneven_gpu_work(windows))
        findings += never_waited(timed, summary) if site.clock == "host" else ()
    findings += [
        *_findings(series, timed, log, timeline, tolerances),
        *flush_inside(timed, flushes),
        *written_after_flush(timed, flushes, timeline),
        *activity.failed_launch(windows, timeline),
    ]
    if site.clock == "events":
        findings += launch_time(counted, partial(figure_of, log, site), summary, timeline)
    else:
        findings += host_bound(timed, summary)
    findings += far_from_median(reported, counted)
    case = _result(name, series, timed, reported, summary, suppress_explained(findings, waivers), timeline)
    return for_one_call(case, calls)


def _compile_times_s(series: IntervalSeries, log: AuditLog) -> list[float]:
    """Return the length in seconds of each interval in which Dynamo compiled."""
    return [
        interval.reported_us / 1e6
        for interval in series.intervals
        if log.stamps[interval.start][1] != log.stamps[interval.stop][1]
    ]


def _one_off(series: IntervalSeries, log: AuditLog, timeline: Timeline) -> str | None:
    """Name what the series holds that a later call would not."""
    if _compile_times_s(series, log):
        return "compilation"
    return "start-up" if holds_start_up(series.intervals[0], timeline) else None


def _op_names(series: IntervalSeries) -> set[int]:
    return {name for interval in series.intervals for name in interval.window.ops["name"].tolist()}


def _is_host_only(series: IntervalSeries, all_series: Sequence[IntervalSeries]) -> bool:
    return series.site.clock == "host" and not _op_names(series) and any(map(_op_names, all_series))


def _benchmarks(all_series: Sequence[IntervalSeries], log: AuditLog, timeline: Timeline) -> Iterator[IntervalSeries]:
    """Yield the series that are benchmarks of GPU work.

    A script may also time work on the CPU, or a first call in order to report start-up or compile time.
    Those are left out.
    """
    for index, series in enumerate(all_series):
        first = series.intervals[0]
        is_first_call = len(series.intervals) == 1 and series.site.benchmark is None
        is_one_off = is_first_call and (_one_off(series, log, timeline) or len(with_role(first.window.calls, "load")))
        timed_again = is_one_off and any(
            _op_names(later) and _op_names(later) <= _op_names(series) for later in all_series[index + 1 :]
        )
        if not (_is_host_only(series, all_series) or timed_again):
            yield series


def _without_gradient_probes(timed: list[TracedInterval], log: AuditLog) -> list[TracedInterval]:
    """Return the intervals in which the hook did not probe the gradients, or all of them if it always did."""
    probed = [stamp for stamp, _ in log.gradient_probes]
    return [
        measured
        for measured in timed
        if not any(measured.interval.start <= stamp < measured.interval.stop for stamp in probed)
    ] or timed


def _summary(timed: Sequence[TracedInterval], reported: float, idle: str, subject: str, calls: int) -> str:
    """Return a sentence that compares the script's time with the GPU's. `idle` names what the GPU waited for."""
    busy = median(measured.window.busy_ns / 1e3 for measured in timed)
    waiting = median(measured.waiting_us for measured in timed)
    rest = f"; the rest is {idle}" if busy < 0.9 * reported and waiting > (reported - busy) / 2 else ""
    each = f" for each of the {calls} calls in a round" if calls > 1 else ""
    claim = f"Your {subject} reported {duration(reported / calls)}{each}"
    return f"{claim}; the GPU worked for {duration(busy / calls)}{rest}."


def _findings(
    series: IntervalSeries,
    timed: Sequence[TracedInterval],
    log: AuditLog,
    timeline: Timeline,
    tolerances: Tolerances,
) -> Iterator[Finding]:
    """Yield the findings that a benchmark and a running loop have in common, except for those of a cache flush."""
    windows, clock = [measured.window for measured in timed], series.site.clock
    busy_us = [window.busy_ns / 1e3 for window in windows]
    if clock == "events":
        yield from activity.escaped_work(windows, [measured.escaped for measured in timed], timeline)
        yield from activity.hidden_sync(windows, timeline)
    yield from activity.missing_activity(lost_records(windows))
    yield from activity.empty_step(windows)
    yield from activity.foreign_work(windows, timeline)
    yield from activity.unstable_kernels(windows, timeline)
    yield from start_up_inside(series, timeline)
    yield from draws_inside(timed, timeline)
    yield from disagreement(residuals(timed, tolerances), "script's timer")
    compiling = _compile_times_s(series, log)
    proof = Proof(compiling_steps=len(compiling), compiling_s=sum(compiling))
    yield from compile_in_loop(proof, [interval.window for interval in series.intervals])
    # The first interval may inherit gradients from the warm-up, so the last probe is the one that counts. Probes are
    # rare, so one that was taken for an earlier size on the same line serves too.
    site, last = log.stamps[series.intervals[0].start][0], series.intervals[-1].stop
    probes = [gradients for stamp, gradients in log.gradient_probes if stamp < last and log.stamps[stamp][0] == site]
    yield from grad_accumulation(probes[-1] if probes else None, median(busy_us), timeline.trace.gpu)
    yield from stability.drift(busy_us)
    if len(busy_us) >= Noisy.audit_fewest_samples:
        yield from stability.noisy(busy_us)


def _result(
    name: str,
    series: IntervalSeries,
    timed: Sequence[TracedInterval],
    reported: float,
    summary: str,
    findings: list[Finding],
    timeline: Timeline,
) -> CaseResult:
    windows = [measured.window for measured in timed]
    busy_us = [window.busy_ns / 1e3 for window in windows]
    return audit_case(
        name,
        verdict_of(findings),
        executor=series.site.clock,
        summary=summary,
        findings=[finding.for_audience("audit") for finding in findings],
        clock="busy",
        **spread_of(busy_us),
        reported_us=reported,
        events_us=reported if series.site.clock == "events" else None,
        busy_us=median(busy_us),
        span_us=median(window.span_ns / 1e3 for window in windows),
        kernel_sum_us=median(window.kernel_sum_ns / 1e3 for window in windows),
        kernels=median_low(window.kernels for window in windows),
        samples_us=busy_us,
        top_kernels=median_kernel_times(windows, timeline),
    )
