"""A trace's ranks and breakdowns in words and cells, the same for every format."""

from collections.abc import Iterator

from profharness.model.judged.catalogue.activity import ClockDisagreement
from profharness.model.judged.result import Result
from profharness.model.judged.trace_view import Share, TraceView
from profharness.model.judged.traces import RankTime
from profharness.model.text import first_of, one_line
from profharness.model.units import duration, flop_count
from profharness.reports.formatting import number
from profharness.reports.names import kernel_names, shortened

RANK_HEADERS = ["rank", "span ms", "compute", "hidden comm.", "exposed comm.", "copies", "idle", "others wait"]
SHARE_HEADERS = ["launches", "us", "%", "TFLOP/s", "least us", "could win"]


def rank_cells(rank: RankTime) -> list[str]:
    communication = rank.hidden_communication_ns, rank.exposed_communication_ns
    times = rank.span_ns, rank.compute_ns, *communication, rank.copy_ns, rank.idle_ns, rank.waited_for_ns
    return [str(rank.rank), *(number(ns, 1e6) for ns in times)]


def waiting(result: Result) -> str:
    """Return a sentence on the rank that the others wait for."""
    for rank in result.ranks:
        if rank.rank == result.waited_for_rank:
            return f"The others wait for rank {rank.rank}, each for {duration((rank.waited_for_ns or 0) / 1e3)} in all."
    if len(result.ranks) == 1:
        return "To see which rank the others wait for, give a trace or a folder that holds them all."
    if result.ranks[0].waited_for_ns is None:
        return "The ranks have no collective in common, so the trace does not show which one the others wait for."
    return "No one rank keeps the others waiting."


def not_checked(result: Result) -> str | None:
    """Return a sentence on the checks that the trace's format cannot support, if there are any."""
    ids = {name for case in result.cases for name, outcome in case.checks.items() if outcome == "not checked"}
    ids.discard(ClockDisagreement.id)
    return f"Not checked, since torch.profiler does not record enough: {', '.join(sorted(ids))}." if ids else None


def overview(view: TraceView) -> Iterator[str]:
    """Yield the sentences on a range's time, its idle time and its distance from the limit."""
    idle_us = max(view.span_us - view.busy_us - view.other_work_us, 0)
    group = " of the largest group" if view.result.cases[0].instance_groups else ""
    basis = f"as a mean of {view.instances} instances" if view.instances > 1 else "in one instance"
    yield f"The GPU is busy for {duration(view.busy_us)} of a span of {duration(view.span_us)}, {basis}{group}."
    if view.other_work_us > 0:
        yield f"For another {duration(view.other_work_us)}, it runs only work from outside the instance."
    yield f"It idles for {duration(idle_us)}, and for {duration(view.waiting_us)} of that it waits for the host."
    if not (view.flops and view.tflops):
        yield "No FLOPs were counted. That takes matmuls, convolutions or attention, traced with record_shapes=True."
        return
    least = "at least " if view.uncounted else ""
    yield f"Matmuls, convolutions and attention do {least}{flop_count(view.flops)}: {view.tflops:.1f} TFLOP/s."
    if view.limit_percent is None:
        yield "The trace does not give a precision and a GPU whose peak is known, so there is no limit."
    else:
        bound = f" {'The range is' if view.bound == 'launch' else 'They are'} {view.bound}-bound." if view.bound else ""
        share = f"They take {view.counted_percent:.0f}% of the time"
        yield f"{share}, and run at {view.limit_percent:.0f}% of the GPU's limit.{bound}"
    if view.uncounted:
        yield f"Not counted: {one_line(first_of(shortened(view.uncounted, 40), 3))}."


def breakdowns(view: TraceView) -> dict[str, list[Share]]:
    """Return the tables of a view by their titles, without those that divide nothing."""
    names = kernel_names([share.name for share in view.by_kernel])
    kernels = [share.model_copy(update={"name": name}) for share, name in zip(view.by_kernel, names, strict=True)]
    tables = {"kind": view.by_kind, "operator": view.by_operator, "innermost range": view.by_range, "kernel": kernels}
    return {
        title: shares
        for title, shares in tables.items()
        if title == "kernel" or len(shares) > 1 or (title == "operator" and shares and shares[0].flops)
    }


def share_cells(share: Share) -> list[str]:
    figures = number(share.time_us), number(share.share_percent, digits=1), number(share.tflops, digits=1)
    return [
        one_line(share.name),
        f"{round(share.launches, 1):g}",
        *figures,
        *map(number, (share.least_us, share.gain_us)),
    ]


def suggestions(view: TraceView) -> Iterator[str]:
    for place, suggestion in enumerate(view.suggestions, 1):
        yield f"{place}. At most {duration(suggestion.gain_us)}. {one_line(suggestion.text)}"
