"""What the host does during a step, and for how much of that the GPU is idle.

Both come from samples. A training loop's are of its Python stack, and those of someone's trace are of its ranges.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from profharness.model.activity import Activity
from profharness.model.judged.breakdown import HostTime
from profharness.trace.attribution import Ints
from profharness.trace.frames import Trace, are_memsets
from profharness.trace.operator_names import bare_operator

_SAMPLES_OF_A_TRACE = 20_000
_RANGES: dict[Activity, str] = {
    "backward pass": r"autograd::engine::",
    "optimizer": r"Optimizer\.",
    "data loader": r"enumerate\(DataLoader\)|.*_dataloader_next$",
}


def covering(intervals: pd.DataFrame, moments: Ints) -> Ints:
    """Return for each moment the position of the outermost interval that holds it, or -1."""
    if intervals.empty:
        return np.full(len(moments), -1)
    order = np.argsort(intervals["start"].to_numpy(), kind="stable")
    starts, ends = (intervals[name].to_numpy()[order] for name in ("start", "end"))
    reach = np.maximum.accumulate(ends)
    latest = np.searchsorted(starts, moments, "right") - 1
    return np.where((latest >= 0) & (moments < reach[latest]), order[np.searchsorted(reach, reach[latest])], -1)


def gpu_states(trace: Trace, process: int, moments: Ints) -> pd.DataFrame:
    """Return for each moment whether the GPU is `idle`, and whether the host is `waiting` for it or `copying`.

    A copy to or from pageable memory blocks too. While kernels run, it is waiting for them.
    """
    ops, calls = (frame[frame["process"] == process] for frame in (trace.ops, trace.calls))
    calls = calls[~are_memsets(calls)]  # a memset of the GPU's memory does not block
    blocked = covering(calls[calls["role"].isin(["sync", "transfer"])], moments) >= 0
    computing, copying = (covering(ops[(ops["kind"] == "copy") == is_copy], moments) >= 0 for is_copy in (False, True))
    transferring = covering(calls[calls["role"] == "transfer"], moments) >= 0
    states = {"idle": ~computing & ~copying, "waiting": blocked & computing}
    return pd.DataFrame({**states, "copying": blocked & ~computing & (copying | transferring)})


def host_times(samples: pd.DataFrame) -> list[HostTime]:
    """Sum the columns `time_us` and `idle_us` by `activity` and `place`, longest first. A CPU has no `idle_us`."""
    sums = samples.groupby(["activity", "place"], as_index=False).sum(numeric_only=True)
    return [HostTime.model_validate(row) for row in sums.sort_values("time_us", ascending=False).to_dict("records")]


def host_times_of_ranges(trace: Trace, process: int, instances: Sequence[tuple[int, int]]) -> list[HostTime]:
    """Return the host's time in the mean instance of a range, from each one's start and end."""
    each = max(_SAMPLES_OF_A_TRACE // len(instances), 1)
    moments = np.concatenate([np.linspace(*ends, each, endpoint=False) for ends in instances]).astype(np.int64)
    time_us = np.repeat([(end - start) / 1e3 / each / len(instances) for start, end in instances], each)
    frames = [frame[frame["process"] == process] for frame in (trace.ranges, trace.operators) if frame is not None]
    activity, place = np.full(len(moments), "other Python", object), np.full(len(moments), "", object)
    for name, pattern in _RANGES.items():
        for frame in frames:
            activity[covering(_matching(frame, pattern), moments) >= 0] = name
    states = gpu_states(trace, process, moments)
    activity[states["copying"] & (activity != "data loader")] = "copying"
    activity[waiting := states["waiting"].to_numpy()] = "waiting for the GPU"
    for operators in (_matching(frame, "aten::") for frame in frames):
        found = covering(operators, moments)
        named = waiting & (found >= 0)
        place[named] = operators["name"].iloc[found[named]].astype(str).map(bare_operator)
    columns = {"activity": activity, "place": place, "time_us": time_us, "idle_us": time_us * states["idle"]}
    return host_times(pd.DataFrame(columns))


def _matching(ranges: pd.DataFrame, pattern: str) -> pd.DataFrame:
    return ranges[ranges["name"].str.match(pattern).to_numpy(bool)]
