"""A trace cut into the windows that someone timed."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from profharness.model.protocol import nvtx_names
from profharness.trace.attribution import attribute, slices
from profharness.trace.frames import NO_LAUNCH, ROLES, FailedCall, Trace, while_capturing

Rows = npt.NDArray[Any]
"""The rows of a frame as a numpy record array, with categories as their codes. A frame is too slow to slice often.

`compress` and `take` pick such rows several times faster than indexing does, which copies them field by field.
"""


def with_role(calls: Rows, role: str) -> Rows:
    """Return the calls that have one of `ROLES`."""
    return calls.compress(calls["role"] == ROLES.index(role))


@dataclass(frozen=True)
class Window:
    """One timed step: what was launched in it, and what went on around it."""

    process: int
    opened_ns: int
    host_ns: int
    """How long the step's range was open."""
    ops: Rows
    calls: Rows
    kernels: int
    kernel_sum_ns: int
    busy_ns: int
    first_ns: int
    last_ns: int
    start_call: tuple[int, int] | None
    """The start and end of the call that recorded the start event."""
    stop_call: tuple[int, int] | None
    """The same for the stop event."""
    blocker_end_ns: int | None
    marker_start_ns: int | None
    """The start of the empty kernel that follows the stop event."""
    late_ops: Rows
    """Operations launched after the step returned, by a thread that it left running."""
    foreign_ops: Rows
    """Operations that ran on the same GPU during the step, but that something else launched."""
    orphans: int
    """The number of operations that ran during the step and have no record of their launch."""

    @property
    def span_ns(self) -> int:
        return self.last_ns - self.first_ns

    @cached_property
    def launches_without_ops(self) -> int:
        """The number of launches that left no operation in the trace."""
        return self._calls_without_ops("launch")

    @cached_property
    def transfers_without_ops(self) -> int:
        """The number of copy and memset calls that left no operation in the trace."""
        return self._calls_without_ops("transfer")

    @cached_property
    def paced_by_host_ns(self) -> int:
        """For how long copies ran while their own calls were open. The host stages pageable memory in that time."""
        calls = with_role(self.calls, "transfer")
        if not len(calls):
            return 0
        _, of_ops, of_calls = np.intersect1d(self.ops["correlation"], calls["correlation"], return_indices=True)
        ops, calls = self.ops.take(of_ops), calls.take(of_calls)
        return int((np.minimum(ops["end"], calls["end"]) - ops["start"]).clip(0).sum())

    def _calls_without_ops(self, role: str) -> int:
        recorded = set(self.ops["correlation"].tolist())
        roles = self.calls["role"]
        correlations = self.calls["correlation"][(roles == ROLES.index(role)) & ~while_capturing(roles)]
        return sum(correlation not in recorded for correlation in correlations.tolist())


def lost_records(windows: list[Window]) -> list[int]:
    """Return how many records the tracer lost in each window.

    A transfer of no bytes leaves no record either. But it does so in every window, so the least count is not a loss.
    """
    empty_transfers = min((window.transfers_without_ops for window in windows), default=0)
    return [
        window.launches_without_ops + window.transfers_without_ops - empty_transfers + window.orphans
        for window in windows
    ]


def as_rows(frame: pd.DataFrame, **further: npt.NDArray[Any]) -> Rows:
    """Return a frame, and any further columns, as `Rows`."""
    arrays = {str(name): column.array for name, column in frame.items()}
    columns = {name: np.asarray(getattr(array, "codes", array)) for name, array in arrays.items()} | further
    rows = np.empty(len(frame), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    return rows


class Timeline:
    """A trace, indexed so that the window of any range can be cut out of it quickly."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._ops, self._calls = as_rows(trace.ops), as_rows(trace.calls)
        kernels = (nvtx_names.BLOCKER_KERNEL, nvtx_names.MARKER_KERNEL)
        self._blocker, self._marker = (self.op_names.index(name) if name in self.op_names else -1 for name in kernels)
        self._by_start = np.argsort(self._ops["start"], kind="stable")
        self._starts = self._ops["start"][self._by_start]
        self._reached = np.maximum.accumulate(self._ops["end"][self._by_start])
        self._orphans = trace.ops[trace.ops["launch"] == NO_LAUNCH]
        self._own = trace.ranges[trace.ranges["domain"] == nvtx_names.DOMAIN]

    @cached_property
    def op_names(self) -> list[str]:
        return list(self.trace.ops["name"].cat.categories)

    @cached_property
    def has_side_streams(self) -> bool:
        return self.trace.ops["stream"].nunique() > 1

    @cached_property
    def call_names(self) -> list[str]:
        return list(self.trace.calls["name"].cat.categories)

    @cached_property
    def links(self) -> dict[tuple[int, int], tuple[int, int]]:
        """The stream and event of a record or wait call, by its process and correlation id."""
        rows = self.trace.links[["process", "correlation", "stream", "event"]].to_numpy().tolist()
        return {(process, correlation): (stream, event) for process, correlation, stream, event in rows}

    @cached_property
    def first_use_ns(self) -> dict[int, int]:
        """When each process first made a call that needs a CUDA context. Asking for a GPU's properties needs none."""
        calls = self.trace.calls
        allocating = [name for name in self.call_names if "alloc" in name.lower()]
        first = calls[(calls["role"] != "other") | calls["name"].isin(allocating)].drop_duplicates("process")
        return dict(zip(first["process"].tolist(), first["start"].tolist(), strict=True))

    def own_range_names(self) -> list[str]:
        """Return the names of the ranges in the harness's NVTX domain."""
        return list(self._own["name"].unique())

    def own_ranges(self, name: str) -> pd.DataFrame:
        """Return the ranges of that name in the harness's NVTX domain."""
        return self._own[self._own["name"] == name]

    def recorded_stream(self, process: int, during: tuple[int, int], default: int) -> int:
        """Return the stream of the event that was recorded in an interval, or `default` if the trace does not say."""
        low, high = (
            bisect_left(self._calls, (process, moment), key=itemgetter("process", "start")) for moment in during
        )
        records = with_role(self._calls[low:high], "record")["correlation"].tolist()
        return next(
            (self.links[process, correlation][0] for correlation in records if (process, correlation) in self.links),
            default,
        )

    def failed_calls_in(self, window: Window) -> tuple[FailedCall, ...]:
        """Return the calls that CUDA refused while a window's range was open."""
        failed = self.trace.failed_calls or ()
        low, high = (bisect_left(failed, (window.process, window.opened_ns + ns)) for ns in (0, window.host_ns))
        return failed[low:high]

    def steps(self, name: str) -> list[Window]:
        """Return a window for each of the harness's step ranges of that name, with its iteration as surroundings."""
        located, indices = self._all_steps
        return self._windows(located[indices[name]]) if name in indices else []

    def ranges_outside_iterations(self, name: str) -> list[Window]:
        """Return a window for each of the harness's ranges of that name, which must lie in no iteration."""
        found = self.own_ranges(name)
        return self.windows(found, found)

    @cached_property
    def _all_steps(self) -> tuple[Rows, dict[Any, Any]]:
        """The located step ranges of all cases, and their indices by name.

        Locating any number of steps takes one pass over the trace, so it is done once for every case.
        """
        steps = surroundings = self._own[~self._own["name"].isin(nvtx_names.SCAFFOLDING)]
        iterations = self.own_ranges(nvtx_names.ITERATION)
        if not iterations.empty:
            around = np.searchsorted(iterations["start"].to_numpy(), steps["start"].to_numpy(), "right") - 1
            surroundings = iterations.iloc[np.maximum(around, 0)]
        return self._locate(steps, surroundings), steps.groupby("name", observed=True).indices

    def windows(self, steps: pd.DataFrame, surroundings: pd.DataFrame) -> list[Window]:
        """Return a window for each step.

        `surroundings` has, for each step, a wider interval that also holds its events and its blocker.
        """
        return self._windows(self._locate(steps, surroundings))

    def _locate(self, steps: pd.DataFrame, surroundings: pd.DataFrame) -> Rows:
        """Return the bounds of each step's operations and calls, and those of its surroundings as `wide_*`."""
        ops, calls = self.trace.ops, self.trace.calls
        orphan_low, orphan_high = slices(self._orphans, "start", surroundings)
        columns = {
            "orphans": orphan_high - orphan_low,
            **{name: steps[name].to_numpy() for name in ("process", "thread", "start", "end")},
            **dict(zip(("call_low", "call_high"), slices(calls, "start", steps), strict=True)),
            **dict(zip(("wide_low", "wide_high"), slices(ops, "launch", surroundings), strict=True)),
            **dict(zip(("wide_call_low", "wide_call_high"), slices(calls, "start", surroundings), strict=True)),
        }
        return as_rows(attribute(ops, steps), **columns)

    def _windows(self, located: Rows) -> list[Window]:
        columns = located.dtype.names or ()
        return [self._window(dict(zip(columns, row, strict=True))) for row in located.tolist()]

    def _window(self, row: dict[str, int]) -> Window:
        ops = self._ops[row["low"] : row["high"]]
        earlier = self._ops[row["wide_low"] : row["low"]]
        blocker_ends = earlier["end"][earlier["name"] == self._blocker]
        blocker_end = int(blocker_ends[-1]) if len(blocker_ends) else None
        later = self._ops[row["high"] : row["wide_high"]]
        is_marker = later["name"] == self._marker
        before = self._event_record_calls(row["wide_call_low"], row["call_low"], row["thread"])
        after = self._event_record_calls(row["call_high"], row["wide_call_high"], row["thread"])
        opened = row["start"] if blocker_end is None else blocker_end
        foreign, orphans = self._others(row, min(opened, row["first_ns"] or opened))
        return Window(
            process=row["process"],
            opened_ns=row["start"],
            host_ns=row["end"] - row["start"],
            ops=ops,
            calls=self._calls[row["call_low"] : row["call_high"]],
            kernels=row["kernels"],
            kernel_sum_ns=row["kernel_sum_ns"],
            busy_ns=row["busy_ns"],
            first_ns=row["first_ns"],
            last_ns=row["last_ns"],
            start_call=before[-1] if before else None,
            stop_call=after[0] if after else None,
            blocker_end_ns=blocker_end,
            marker_start_ns=next(iter(later["start"][is_marker].tolist()), None),
            late_ops=later.compress(~is_marker),
            foreign_ops=foreign,
            orphans=max(row["orphans"], orphans),
        )

    def _others(self, row: dict[str, int], since_ns: int) -> tuple[Rows, int]:
        """Return the foreign operations that ran on a step's GPU with it, and the number of orphans that did."""
        indices = self._running(since_ns, row["last_ns"])
        others = self._ops.take(indices[(indices < row["low"]) | (indices >= max(row["high"], row["wide_high"]))])
        if not len(others):
            return others, 0
        device = self._ops["device"][row["low"]] if row["high"] > row["low"] else -1
        others = others.compress((others["name"] != self._blocker) & (others["device"] == device))
        orphaned = (others["launch"] == NO_LAUNCH) & (others["process"] == row["process"])
        return others.compress(~orphaned), int(orphaned.sum())

    def _event_record_calls(self, low: int, high: int, thread: int) -> list[tuple[int, int]]:
        """Return the start and end of each call in a slice with which this thread recorded an event."""
        indices, records = self._event_records
        found = records[bisect_left(indices, low) : bisect_left(indices, high)]
        return [(start, end) for start, end, by_thread in found if by_thread == thread]

    @cached_property
    def _event_records(self) -> tuple[list[int], list[tuple[int, int, int]]]:
        """The indices of the calls that record an event, and the start, end and thread of each."""
        indices = np.flatnonzero(self._calls["role"] == ROLES.index("record"))
        return indices.tolist(), self._calls.take(indices)[["start", "end", "thread"]].tolist()

    def _running(self, start_ns: int, end_ns: int) -> Rows:
        """Return the indices of the operations that run at some time in the interval."""
        low, high = self._reached.searchsorted(start_ns, "right"), self._starts.searchsorted(end_ns)
        indices = self._by_start[low:high]
        return indices[self._ops["end"][indices] > start_ns]
