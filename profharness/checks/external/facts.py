"""What happened in every range of a trace, worked out for all of them at once."""

import numpy as np
import pandas as pd

from profharness.trace.attribution import Ints, attribute, slices, sums
from profharness.trace.frames import NO_LAUNCH, Trace, are_memsets, while_capturing


def range_facts(trace: Trace, ranges: pd.DataFrame) -> pd.DataFrame:
    """Return `ranges` with the columns of `attribute`, and these:

    - syncs, loads: the number of calls that synchronise, and that load GPU code.
    - lost: the number of launches with no work, and of operations with no launch.
    - cut: the number of launches whose work came after the capture's end.
    - transfers_without_ops: the number of copy calls that left no work.
    - empty_memsets: the same for memsets. Libraries often clear a workspace of zero bytes, so these are no loss.
    - signature: a hash that is equal for ranges that ran the same operations.
    - own_overlap_ns, other_overlap_ns: work that ran on the range's GPUs during its span and that it did not launch,
      from its own process and from other processes.
    - whole: whether the range was closed and none of its work is missing.
    """
    facts = pd.concat([ranges.reset_index(drop=True), attribute(trace.ops, ranges)], axis=1)
    calls = slices(trace.calls, "start", ranges)
    role = trace.calls["role"]
    silent, late, orphans = _unmatched_records(trace, ranges)
    launch, transfer = (role == "launch").to_numpy(), (role == "transfer").to_numpy()
    memset = are_memsets(trace.calls)
    transfer = transfer & ~memset
    if not (trace.ops["kind"] == "copy").any():  # A table is missing, since not all copies can have been empty.
        launch, transfer = launch | transfer, np.zeros_like(transfer)
    if _lacks_memsets(trace, memset):
        launch, memset = launch | memset, np.zeros_like(memset)
    names = trace.ops["name"].cat
    hashes = np.array([hash(name) for name in names.categories], np.int64)
    own_ns, other_ns = _overlaps(trace.ops, facts)
    facts = facts.assign(
        syncs=sums((role == "sync").to_numpy(), *calls),
        loads=sums((role == "load").to_numpy(), *calls),
        lost=sums(silent & launch & ~late, *calls) + orphans,
        cut=sums(silent & (launch | transfer) & late, *calls),
        transfers_without_ops=sums(silent & transfer & ~late, *calls),
        empty_memsets=sums(silent & memset, *calls),
        signature=sums(hashes[names.codes], facts["low"].to_numpy(), facts["high"].to_numpy()),
        own_overlap_ns=own_ns,
        other_overlap_ns=other_ns,
    )
    return facts.assign(whole=~facts["left_open"] & (facts["lost"] + facts["cut"] == 0))


def _lacks_memsets(trace: Trace, is_memset: np.ndarray) -> bool:
    """Return whether an export has lost its table of memsets.

    nsys also leaves that table out if every memset was of zero bytes. Such a call returns without reaching the GPU,
    and so in much less time than a launch.
    """
    if trace.tracer != "nsys" or not is_memset.any() or (trace.ops["kind"] == "memset").any():
        return False
    lengths = trace.calls["end"] - trace.calls["start"]
    return not lengths[is_memset].median() < lengths[trace.calls["role"] == "launch"].median() / 2


def _rows_of(frame: pd.DataFrame, process: int) -> slice:
    """Return the rows of one process in a frame that is sorted by process."""
    return slice(*np.searchsorted(frame["process"].to_numpy(), [process, process + 1]))


def _unmatched_records(trace: Trace, ranges: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, Ints]:
    """Return the calls that have no operation, and the operations that have no call.

    The first array says for each call whether it left no work. The second says whether it came after the last call that
    did. The third counts, for each range, the operations without a call that it may have launched.
    """
    silent, late = np.zeros((2, len(trace.calls)), bool)
    orphans = np.zeros(len(ranges), np.int64)
    for process in pd.unique(ranges["process"]):
        rows = _rows_of(trace.calls, process)
        calls, ops = trace.calls[rows], trace.ops[_rows_of(trace.ops, process)]
        is_captured = while_capturing(calls["role"].cat.codes.to_numpy())
        silent[rows] = ~np.isin(calls["correlation"], ops["correlation"]) & ~is_captured
        launched = ops["launch"].to_numpy()
        if len(ops) and launched[-1] != NO_LAUNCH:
            late[rows] = calls["start"] > launched[-1]
        mine = (ranges["process"] == process).to_numpy()
        orphans[mine] = _orphans(ops[launched == NO_LAUNCH], calls, ranges[mine])
    return silent, late, orphans


def _orphans(unlaunched: pd.DataFrame, calls: pd.DataFrame, ranges: pd.DataFrame) -> Ints:
    """Count, for each range, the operations that it may have launched although their calls are missing.

    Correlation ids rise with time, so a missing call lay between the calls with the neighbouring ids. An id below them
    all was launched before the capture, and page migrations have no id and no call. Neither is counted.
    """
    if unlaunched.empty:
        return np.zeros(len(ranges), np.int64)
    known = calls[calls["correlation"] > 0].sort_values("correlation")
    ids, starts = known["correlation"].to_numpy(), known["start"].to_numpy()
    unlaunched = unlaunched[unlaunched["correlation"] > (ids[0] if len(ids) else 0)]
    index = np.searchsorted(ids, unlaunched["correlation"])
    earliest = np.concatenate([[0], starts])[index]
    latest = np.minimum(np.concatenate([starts, [np.iinfo(np.int64).max]])[index], unlaunched["start"])
    begun = np.searchsorted(np.sort(earliest), ranges["end"])
    return np.asarray(np.maximum(begun - np.searchsorted(np.sort(latest), ranges["start"], "right"), 0))


def _running_ns(start: Ints, end: Ints, first: Ints, last: Ints) -> Ints:
    """Return, for each interval, the total time that operations with these starts and ends ran inside it."""
    total = np.zeros(len(first), np.int64)
    for times, sign in ((start, 1), (end, -1)):
        moments = np.sort(times, kind="stable")
        before, within = np.searchsorted(moments, first), np.searchsorted(moments, last)
        total += sign * (within * last - before * first - sums(moments, before, within))
    return total


def _overlaps(ops: pd.DataFrame, facts: pd.DataFrame) -> tuple[Ints, Ints]:
    """Return, for each range, the time of other work during its span: its own process's, and other processes'."""
    own, other = np.zeros((2, len(facts)), np.int64)
    if all(ops[column].nunique() <= 1 for column in ("process", "stream")):
        return own, other
    low, high, first, last = (facts[name].to_numpy() for name in ("low", "high", "first_ns", "last_ns"))
    start, end, devices, processes = (ops[name].to_numpy() for name in ("start", "end", "device", "process"))
    owners = facts["process"].to_numpy()
    for device in pd.unique(devices):
        here = devices == device
        launched_ns = sums((end - start) * here, low, high)
        other += np.where(launched_ns > 0, _running_ns(start[here], end[here], first, last), 0)
        for process in pd.unique(processes[here]):
            theirs, mine = here & (processes == process), (launched_ns > 0) & (owners == process)
            running_ns = _running_ns(start[theirs], end[theirs], first[mine], last[mine])
            own[mine] += running_ns - launched_ns[mine]
            other[mine] -= running_ns
    return own, other


def launched_before_capture(trace: Trace) -> pd.DataFrame:
    """Return the operations that have no call because they were launched before the capture began."""
    unlaunched = trace.ops[(trace.ops["launch"] == NO_LAUNCH) & (trace.ops["correlation"] > 0)]
    if unlaunched.empty:
        return unlaunched
    return unlaunched[unlaunched["correlation"] < unlaunched["process"].map(_first_ids(trace))]


def _first_ids(trace: Trace) -> "pd.Series[int]":
    """Return the correlation id of each process's first recorded launch.

    Other calls do not count: a tracer that is starting up can record some of those and still miss launches.
    """
    return trace.ops[trace.ops["launch"] != NO_LAUNCH].groupby("process")["correlation"].min()
