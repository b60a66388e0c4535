"""Which GPU work belongs to which range: that which the range's process launched while it was open."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

Ints = npt.NDArray[np.int64]
_PAIRS_AT_ONCE = 500_000


def slices(rows: pd.DataFrame, time: str, ranges: pd.DataFrame) -> tuple[Ints, Ints]:
    """For each range, the bounds of the rows that fall in it. `rows` is sorted by process and `time`."""
    process, when = rows["process"].to_numpy(), rows[time].to_numpy()
    owner, start, end = (ranges[column].to_numpy() for column in ("process", "start", "end"))
    low, high = np.zeros(len(ranges), np.int64), np.zeros(len(ranges), np.int64)
    for each in np.unique(owner):
        first, last = np.searchsorted(process, each, "left"), np.searchsorted(process, each, "right")
        mine = owner == each
        low[mine] = first + np.searchsorted(when[first:last], start[mine])
        high[mine] = first + np.searchsorted(when[first:last], end[mine])
    return low, np.maximum(low, high)


def attribute(ops: pd.DataFrame, ranges: pd.DataFrame) -> pd.DataFrame:
    """A row for each range, in the same order.

    Columns: kernels, operations, kernel_sum_ns, busy_ns, span_ns; first_ns and last_ns, the ends of
    the span; low and high, the bounds of its rows in `ops`.
    """
    low, high = slices(ops, "launch", ranges)
    start, end = ops["start"].to_numpy(), ops["end"].to_numpy()
    is_kernel = (ops["kind"] == "kernel").to_numpy()
    first, last, busy = (np.zeros(len(ranges), np.int64) for _ in range(3))
    for chunk in _chunks(high - low):
        first[chunk], last[chunk], busy[chunk] = _extents(start, end, low[chunk], high[chunk])

    def total(values: npt.NDArray[Any]) -> Ints:
        running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
        return np.asarray(running[high] - running[low])

    return pd.DataFrame(
        {
            "kernels": total(is_kernel),
            "operations": high - low,
            "kernel_sum_ns": total((end - start) * is_kernel),
            "busy_ns": busy,
            "span_ns": last - first,
            "first_ns": first,
            "last_ns": last,
            "low": low,
            "high": high,
        }
    )


def _chunks(counts: Ints) -> Iterator[Ints]:
    """The ranges that hold any work, in groups of bounded size: nesting multiplies the pairs."""
    occupied = np.flatnonzero(counts)
    if len(occupied):
        group = np.cumsum(counts[occupied]) // _PAIRS_AT_ONCE
        yield from np.split(occupied, np.flatnonzero(np.diff(group)) + 1)


def _extents(start: Ints, end: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints, Ints]:
    counts = high - low
    heads = np.cumsum(counts) - counts
    rows = np.arange(counts.sum()) + np.repeat(low - heads, counts)
    start, end = start[rows], end[rows]
    first, last = np.minimum.reduceat(start, heads), np.maximum.reduceat(end, heads)
    # Laying the ranges end to end on one axis lets one sort and one running maximum serve them all.
    lengths = last - first + 1
    shift = np.repeat(np.cumsum(lengths) - lengths - first, counts)
    order = np.argsort(start + shift, kind="stable")
    start, end = (start + shift)[order], (end + shift)[order]
    reached = np.concatenate([[0], np.maximum.accumulate(end)[:-1]])
    fresh = np.maximum(end - np.maximum(start, reached), 0)
    return first, last, np.add.reduceat(fresh, heads)
