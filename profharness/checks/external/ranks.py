"""Each rank's time in compute, in communication and idle, and the rank that the others wait for."""

import re
from collections.abc import Sequence

import numpy as np

from profharness.model.judged.traces import RankTime
from profharness.trace.frames import NO_LAUNCH, Trace
from profharness.trace.intervals import covered_ns
from profharness.trace.timeline import Rows, as_rows

COMMUNICATION = re.compile(
    r"(void )?([nr]ccl|msccl)\w*Kernel|.*\bcross_device_reduce|.*_shot_all_reduce|.*multimem_all_"
)
"""The kernels of NCCL and RCCL, and the collectives of vLLM and of torch's symmetric memory."""
_LEAST_WAIT_SHARE = 0.01
"""Waits that add up to less than this share of the span single out no rank."""
_LEAD = 2
"""The others wait for a rank if it causes this many times as much waiting as any other."""


def rank_times(trace: Trace, rows: np.ndarray | None) -> list[RankTime]:
    """Return the split of each rank's time, or nothing for one GPU that does not communicate.

    `rows` picks the operations that count. Without it, all count that were launched during the capture.
    """
    ops = trace.ops
    names = ops["name"].cat
    communicates = np.array([bool(COMMUNICATION.match(name)) for name in names.categories], bool)
    recorded_again = len(trace.ranks) > 1 and len(set(trace.ranks.values())) == 1
    if not communicates.any() and (recorded_again or ops["device"].nunique() < 2):
        return []
    ranks = ops["process"].map(trace.ranks) if trace.ranks else ops["device"]  # Without stated ranks, each GPU is one.
    work = as_rows(
        ops[["start", "end", "name"]],
        rank=ranks.to_numpy(),
        recording=(ops["process"] if trace.ranks else ranks).to_numpy(),  # A rank has a file for each cycle.
        communicates=communicates[names.codes],
        is_kernel=ops["kind"].isin(["kernel", "graph"]).to_numpy(),
    )
    work = work[(ops["launch"] != NO_LAUNCH).to_numpy() if rows is None else rows]
    by_rank = {int(rank): work[work["rank"] == rank] for rank in np.unique(work["rank"])}
    waits = _waits([theirs[theirs["communicates"]] for theirs in by_rank.values()], shared_clock=not trace.ranks)
    return [_split(rank, theirs, wait) for (rank, theirs), wait in zip(by_rank.items(), waits, strict=True)]


def waited_for(ranks: Sequence[RankTime]) -> int | None:
    """Return the rank that the others wait for, if one stands out."""
    if len(ranks) < 2:
        return None
    first, second = sorted(ranks, key=lambda rank: -(rank.waited_for_ns or 0))[:2]
    least = max(_LEAD * (second.waited_for_ns or 0), _LEAST_WAIT_SHARE * first.span_ns)
    return first.rank if (first.waited_for_ns or 0) > least else None


def _split(rank: int, ops: Rows, waited_for_ns: int | None) -> RankTime:
    communicates, is_kernel = ops["communicates"], ops["is_kernel"]
    compute, either, busy = covered_ns(ops[is_kernel & ~communicates]), covered_ns(ops[is_kernel]), covered_ns(ops)
    recordings = (ops[ops["recording"] == recording] for recording in np.unique(ops["recording"]))
    span = sum(int(part["end"].max() - part["start"].min()) for part in recordings)
    return RankTime(
        rank=rank,
        span_ns=span,
        compute_ns=compute,
        hidden_communication_ns=covered_ns(ops[communicates]) - (either - compute),
        exposed_communication_ns=either - compute,
        copy_ns=busy - either,
        idle_ns=span - busy,
        waited_for_ns=waited_for_ns,
    )


def _waits(collectives: Sequence[Rows], shared_clock: bool) -> Sequence[int | None]:
    """Return how long each rank kept the others waiting, or None for each if their collectives cannot be paired.

    A collective ends at about the same time on every rank, so the rank whose kernel is shortest joined last. That
    holds even if the ranks' clocks disagree.
    """
    caused, paired = np.zeros(len(collectives)), False
    by_end = [ops[np.argsort(ops["end"], kind="stable")] for ops in collectives]
    for name in np.unique(collectives[0]["name"]) if len(collectives) > 1 else ():
        lengths = _paired_lengths([ops[ops["name"] == name] for ops in by_end], shared_clock)
        if lengths.size:
            paired = True
            waits = (lengths - lengths.min(axis=0)).sum(axis=0) / (len(collectives) - 1)
            caused += np.bincount(lengths.argmin(axis=0), waits, len(collectives))
    return [round(float(ns)) if paired else None for ns in caused]


def _paired_lengths(by_rank: Sequence[Rows], shared_clock: bool) -> np.ndarray:
    """Return the durations of one kind of collective, with a row for each rank and a column for each collective.

    They are paired by their order if the ranks have as many but no common clock, and otherwise by running at once.
    """
    starts, ends = ([ops[column] for ops in by_rank] for column in ("start", "end"))
    if not all(map(len, ends)):
        return np.empty(0)
    if not shared_clock and len(set(map(len, ends))) == 1:
        return np.asarray(np.subtract(ends, starts))
    nearest = [np.searchsorted((end[:-1] + end[1:]) // 2, ends[0]) for end in ends]
    start, end = (np.array([own[at] for own, at in zip(times, nearest, strict=True)]) for times in (starts, ends))
    return np.asarray((end - start)[:, start.max(axis=0) < end.min(axis=0)])
