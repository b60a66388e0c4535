"""Checks that each timed window holds all of the step's work, no other work, and the same work each time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median

from profharness.checks import common
from profharness.checks.check import TRACE, Check, Need, on_gpu
from profharness.checks.context import Context
from profharness.model.judged.catalogue.activity import (
    EmptyStep,
    EscapedWork,
    FailedLaunch,
    ForeignWork,
    MissingActivity,
)
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.catalogue.overhead import HiddenSync
from profharness.model.judged.catalogue.stability import UnstableKernels
from profharness.model.judged.finding import Finding
from profharness.model.units import duration, plural
from profharness.trace.timeline import Rows, Timeline, Window, with_role


def short_name(name: str) -> str:
    """Return a kernel's name, cut to 60 characters."""
    return name if len(name) <= 60 else f"{name[:57]}..."


def _longest_op_name(ops: Rows, timeline: Timeline) -> str:
    return short_name(timeline.op_names[ops["name"][(ops["end"] - ops["start"]).argmax()]])


def _total_us(ops: Rows) -> float:
    return float((ops["end"] - ops["start"]).sum()) / 1e3


def missing_activity(lost_records: Sequence[int]) -> Iterator[Finding]:
    """Yield a finding if the tracer lost records. `lost_records` has a count for each iteration."""
    if lost := sum(lost_records):
        yield Finding.of(
            MissingActivity,
            evidence=f"{plural(lost, 'record')} missing, in {sum(map(bool, lost_records))} of {len(lost_records)} "
            "iterations: a launch with no GPU work, or GPU work with no launch.",
            cause="The tracer dropped records, or the trace was cut or edited.",
            remedy="Trace it again. If that fails too, use an nsys at least as new as the driver.",
            numbers={"missing": lost},
        )


def empty_step(windows: Sequence[Window]) -> Iterator[Finding]:
    """Yield a finding if most iterations launched nothing. One whose records were lost does not count as empty."""
    empty = sum(
        not (len(window.ops) or len(window.late_ops) or window.launches_without_ops or window.orphans)
        for window in windows
    )
    return mostly_empty(empty, len(windows))


def mostly_empty(empty: int, iterations: int) -> Iterator[Finding]:
    """Yield a finding if most of the iterations are empty."""
    if empty > EmptyStep.share * iterations:
        yield Finding.of(
            EmptyStep,
            evidence=f"{empty} of {iterations} iterations launched no kernel, copy or memset.",
            cause="The step returns a view or a lazy result, or its tensors are on the CPU.",
            remedy="Make it compute its result on the GPU: create inputs with device=device, and use "
            ".contiguous() or .clone() if a copy is what you mean to time.",
            numbers={"empty": empty, "iterations": iterations},
        )


def failed_launch(windows: Sequence[Window], timeline: Timeline) -> Iterator[Finding]:
    """Yield a finding if CUDA refused work that the steps asked for."""
    if refused := [calls for window in windows if (calls := timeline.failed_calls_in(window))]:
        call = refused[0][0]
        yield Finding.of(
            FailedLaunch,
            evidence=f"In {len(refused)} of {len(windows)} iterations, {call.name} returned {call.error}.",
            cause="CUDA refused the work and nothing read the error code, so the time leaves that work out.",
            remedy="Check the code that every launch returns, or call C10_CUDA_KERNEL_LAUNCH_CHECK() after it. Look "
            "first at the block size, the grid size and the shared memory.",
            numbers={"iterations": len(refused)},
        )


def _replays_empty_graph(context: Context) -> bool:
    """An empty graph leaves no record, as a lost one does. But it does so every time, and takes no time."""
    names, events_us = _timeline(context).call_names, context.evidence.timing.events_us

    def is_empty_replay(window: Window) -> bool:
        launches = [names[name] for name in with_role(window.calls, "launch")["name"].tolist()]
        has_work = len(window.ops) or window.orphans
        return bool(launches) and not has_work and all(name.endswith("GraphLaunch") for name in launches)

    is_quick = context.queued_ahead and median(events_us) < EmptyStep.empty_graph_us
    return is_quick and all(map(is_empty_replay, context.windows))


def _empty_step_of_case(context: Context) -> Iterator[Finding]:
    if not _replays_empty_graph(context):
        yield from empty_step(context.windows)
        return
    yield Finding.of(
        EmptyStep,
        evidence=f"All {len(context.windows)} iterations replay a CUDA graph that has no kernel, copy or memset.",
        cause="The work was launched on another stream than the one being captured, so it ran once and is not in the "
        "graph.",
        remedy="Launch every kernel on the current stream, which is the capturing one.",
        numbers={"empty": len(context.windows), "iterations": len(context.windows)},
    )


def escaped_work(windows: Sequence[Window], unjoined: Sequence[Rows], timeline: Timeline) -> Iterator[Finding]:
    """Yield a finding if the stop event does not wait for some of the step's work.

    `unjoined` has, for each window, its operations on streams that the timed stream never waits for.
    """
    if escaped := [ops for ops in unjoined if len(ops)]:
        where = f"on stream {escaped[0]['stream'][0]}, which the timed stream never waits for"
        cause = "The stop event is recorded on one stream, and does not cover work on another."
        remedy = "End the step with torch.cuda.current_stream().wait_stream(side)."
    elif escaped := [window.late_ops for window in windows if len(window.late_ops)]:
        where = "launched after the step had returned"
        cause = "A thread that the step started is still launching work when the stop event is recorded."
        remedy = "Wait for the thread before the step returns."
    else:
        return
    escaped_us = median(map(_total_us, escaped))
    yield Finding.of(
        EscapedWork,
        evidence=f"In {len(escaped)} of {len(windows)} iterations, {duration(escaped_us)} of GPU work "
        f"({_longest_op_name(escaped[0], timeline)}) is {where}.",
        cause=cause,
        remedy=remedy,
        numbers={"escaped_us": escaped_us, "iterations": len(escaped)},
    )


def foreign_work(windows: Sequence[Window], timeline: Timeline) -> Iterator[Finding]:
    """Yield a finding if work that the step did not launch ran on its GPU at the same time."""
    if shared := [window for window in windows if len(window.foreign_ops)]:
        ops, foreign_us = shared[0].foreign_ops, median(_total_us(window.foreign_ops) for window in shared)
        ours = (ops["process"] == shared[0].process).any()
        yield common.foreign_work(
            common.STEP_TERMS,
            foreign_us,
            len(shared),
            len(windows),
            how=f"({_longest_op_name(ops, timeline)}, stream {ops['stream'][0]}) overlaps it",
            cause=f"{'Set-up or a thread left work running' if ours else 'Another process is at work'}, "
            "and it competes with the step for the GPU.",
            remedy="End the set-up with torch.cuda.synchronize()." if ours else "Stop the other process.",
        )


def unstable_kernels(windows: Sequence[Window], timeline: Timeline) -> Iterator[Finding]:
    """Yield a finding if the iterations do not all run the same operations, in whatever order."""
    signatures = [tuple(sorted(window.ops["name"].tolist())) for window in windows]
    if len(kinds := Counter(signatures).most_common()) > 1:
        (usual, count), (other, _) = kinds[:2]
        differing = (Counter(other) - Counter(usual)) or (Counter(usual) - Counter(other))
        busy_us = [window.busy_ns / 1e3 for window in windows]
        yield common.unstable_kernels(
            common.STEP_TERMS,
            count,
            len(windows),
            len(usual),
            others=f"{len(other)}, differing in {short_name(timeline.op_names[next(iter(differing))])}. Busy time has "
            f"a median of {duration(median(busy_us))} and a mean of {duration(fmean(busy_us))}",
            remedy="Make one step cover the whole cycle, or time each kind of step as a workload of its own.",
            bias_percent=100 * (median(busy_us) / fmean(busy_us) - 1) if any(busy_us) else None,
        )


def hidden_sync(windows: Sequence[Window], timeline: Timeline) -> Iterator[Finding]:
    """Yield a note if the step waits for the GPU."""
    if waiting := [syncs for window in windows if len(syncs := with_role(window.calls, "sync"))]:
        yield common.hidden_sync(
            common.STEP_TERMS,
            len(waiting),
            len(windows),
            detail=f", with {plural(len(waiting[0]), 'call')} such as {timeline.call_names[waiting[0]['name'][0]]}",
            cause="The step reads a result on the host, as .item(), .tolist(), nonzero() and boolean indexing do. "
            "It cannot be queued ahead, so GPU time is the time that the GPU was busy, without the gaps.",
            remedy="Keep the value on the GPU, or judge this step by its wall time.",
        )


def _timeline(context: Context) -> Timeline:
    assert context.timeline is not None
    return context.timeline


def _complete_windows(context: Context) -> list[Window]:
    """Return the windows in which the tracer lost no record."""
    return [window for window, lost in zip(context.windows, context.lost_records, strict=True) if not lost]


def _missing_activity_of_case(context: Context) -> Iterator[Finding]:
    if dropped := _timeline(context).trace.dropped_records:
        yield Finding.of(
            MissingActivity,
            evidence=f"The tracer dropped {plural(dropped, 'record')} in this process, and any step may lack some.",
            cause="The tracer had no room for them.",
            remedy="Trace it again, with fewer cases at a time.",
            numbers={"missing": dropped},
        )
    elif not _replays_empty_graph(context):
        yield from missing_activity(context.lost_records)


_RULES: dict[type[FindingKind], Callable[[Context], Iterator[Finding]]] = {
    MissingActivity: _missing_activity_of_case,
    EmptyStep: _empty_step_of_case,
    EscapedWork: lambda context: escaped_work(context.windows, context.escaped, _timeline(context)),
    ForeignWork: lambda context: foreign_work(context.windows, _timeline(context)),
    UnstableKernels: lambda context: unstable_kernels(_complete_windows(context), _timeline(context)),
    HiddenSync: lambda context: hidden_sync(context.windows, _timeline(context)),
}
_ERROR_CODES = Need(lambda context: context.timeline is not None and context.timeline.trace.failed_calls is not None)
CHECKS = [
    *(Check(kind, rule, (TRACE,), on_gpu) for kind, rule in _RULES.items()),
    Check(
        FailedLaunch,
        lambda context: failed_launch(context.windows, _timeline(context)),
        (TRACE, _ERROR_CODES),
        on_gpu,
    ),
]
