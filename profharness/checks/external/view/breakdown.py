"""Where the time of one range of someone's trace goes, and what to do first."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from profharness.checks.external.groups import groups_of
from profharness.checks.external.ranks import COMMUNICATION
from profharness.checks.external.view.floors import floors_us
from profharness.checks.external.view.shapes import COUNTED, arithmetic_of
from profharness.checks.figures.composition import kind_of
from profharness.model.judged.result import Result
from profharness.model.judged.trace_view import Share, Suggestion, TraceView
from profharness.model.units import duration
from profharness.trace.attribution import slice_indices
from profharness.trace.enclosing import enclosing
from profharness.trace.frames import Trace
from profharness.trace.intervals import covered_ns
from profharness.trace.launch_waits import waiting_ns
from profharness.trace.operator_names import bare_operator
from profharness.trace.timeline import Rows, as_rows

_MOST_INSTANCES, _MOST_OPS = 20, 100_000
_NONE = "(none)"
_COLLECTIVE_DETAILS = "record_param_comms"
"""torch.profiler records this inside every collective, so the operator around it says more."""
_LEAST_GAIN_SHARE = 0.03
"""Nothing is suggested that could win less than this share of the span."""


def view_of(trace: Trace, instances: Rows, result: Result) -> TraceView:
    """Break down the usual instance of a range. `instances` has the facts of them all, and `result` their verdict."""
    working = instances[instances["operations"] > 0]
    used = working[working["whole"]] if working["whole"].any() else working
    used = max(reversed(groups_of(used)), key=len)
    most = int(np.clip(_MOST_OPS // max(used["operations"].mean(), 1), 1, _MOST_INSTANCES))
    used = used[np.unique(np.linspace(len(used) - 1, 0, most, dtype=int))]
    each = [trace.ops.iloc[low:high] for low, high in used[["low", "high"]].tolist()]
    rows, counts = np.unique(slice_indices(used["low"], used["high"]), return_counts=True)
    ops = _labelled(trace, trace.ops.iloc[rows], counts / len(used))
    other_us, waiting_us, exposed_us = np.mean([_gaps_ns(trace, one) for one in each], axis=0) / 1e3
    span_us, busy_us = (float(used[name].mean()) / 1e3 for name in ("span_ns", "busy_ns"))
    flops, limited = float(ops["flops"].sum()) or None, ops[ops["least_us"].notna()]
    by_operator, limited_us = _shares(ops, "operator"), limited["time_us"].sum()
    counted_us = ops["counted_us"].sum()
    copying_us = float(np.mean([covered_ns(one) - covered_ns(one[one["kind"] != "copy"]) for one in each])) / 1e3
    suggestions = _suggestions(ops, by_operator, waiting_us, exposed_us, copying_us, float(np.median(used["syncs"])))
    uncounted = ops[ops["kind"].isin(["matmul", "attention"]) & ops["flops"].isna()]
    bound = "memory" if 2 * limited.loc[limited["by_memory"], "time_us"].sum() > limited_us else "compute"
    fields: dict[str, Any] = {
        "bound": "launch" if 2 * waiting_us > span_us else bound if 4 * limited_us > busy_us else None
    }
    return TraceView(
        **fields,
        result=result,
        instances=len(used),
        span_us=span_us,
        busy_us=busy_us,
        other_work_us=other_us,
        waiting_us=waiting_us,
        flops=flops,
        tflops=flops / counted_us / 1e6 if flops and counted_us else None,
        counted_percent=100 * counted_us / (ops["time_us"].sum() or 1),
        limit_percent=100 * limited["least_us"].sum() / limited_us if limited_us else None,
        uncounted=sorted(set(uncounted["operator"].where(uncounted["operator"] != _NONE, uncounted["kernel"]))),
        by_kind=_shares(ops, "kind"),
        by_operator=by_operator,
        by_range=_shares(ops, "range"),
        by_kernel=_shares(ops, "kernel"),
        suggestions=sorted(
            (one for one in suggestions if one.gain_us > _LEAST_GAIN_SHARE * span_us), key=lambda one: -one.gain_us
        )[:3],
    )


def _gaps_ns(trace: Trace, own: pd.DataFrame) -> tuple[int, int, int]:
    """Return the time of an instance's span in only other work, in waits for the host and in exposed communication."""
    ops, first, last = trace.ops, own["start"].min(), own["end"].max()
    running = ops[(ops["start"] < last) & (ops["end"] > first) & ops["device"].isin(own["device"].unique())]
    running = running.assign(start=running["start"].clip(lower=first), end=running["end"].clip(upper=last))
    beside = pd.concat([own, running[~_communicates(running)]])
    exposed = covered_ns(beside) - covered_ns(running[~_communicates(running)])
    return covered_ns(running) - covered_ns(own), waiting_ns(as_rows(running), first, last), exposed


@cache
def _kind(name: str) -> str:
    if name in ("[copy]", "[memset]", "[graph]"):
        return "whole graphs" if name == "[graph]" else "copies and memsets"
    return "communication" if COMMUNICATION.match(name) else kind_of(name)


def _communicates(ops: pd.DataFrame) -> np.ndarray:
    return np.array([_kind(name) == "communication" for name in ops["name"]], bool)


def _labelled(trace: Trace, ops: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
    """Return a row for each operation, with what it belongs to and its part of the figures of one instance."""
    ranges, operators = trace.ranges, trace.operators
    if operators is None:  # Under nsys, `emit_nvtx` makes a range of each operator.
        is_operator = ranges["name"].str.contains(r"^aten::|, (?:seq|op_id) = ").to_numpy(bool)
        ranges, operators = ranges[~is_operator], ranges[is_operator]
    range_names, labels = ranges["name"].tolist(), operators["name"].tolist()
    bare = cache(bare_operator)
    stacks = [
        [at for at in stack if labels[at] != _COLLECTIVE_DETAILS] or stack
        for stack in enclosing(ops, trace.calls, operators)
    ]
    # Autograd's thread opens no ranges of its own, so its work belongs to those of the thread that waits for it.
    around = zip(*(enclosing(ops, trace.calls, ranges, any_thread=other) for other in (False, True)), strict=True)
    # The outermost counted operator has the shapes. Its kernels may be launched by others inside it.
    calls = [next((at for at in stack if bare(labels[at]) in COUNTED), -1) for stack in stacks]
    counted_calls = np.where((ops["kind"] == "kernel").to_numpy(), np.array(calls, np.int64), -1)
    frame = pd.DataFrame(
        {
            "kernel": ops["name"].astype(str).to_numpy(),
            "kind": [
                _kind(name) if call < 0 else "attention" if "attention" in labels[call] else "matmul"
                for name, call in zip(ops["name"], counted_calls, strict=True)
            ],
            "in_graph": ops["in_graph"].to_numpy(),
            "operator": [
                bare(labels[call if call >= 0 else stack[-1]]) if stack else _NONE
                for call, stack in zip(calls, stacks, strict=True)
            ],
            "range": [
                bare(range_names[stack[-1]]).partition("ProfilerStep#")[0] or "ProfilerStep" if stack else _NONE
                for stack in (own or others for own, others in around)
            ],
            "launches": weights,
            "time_us": (ops["end"] - ops["start"]).to_numpy() * weights / 1e3,
        }
    )
    flops, least_us = np.full((2, len(frame)), np.nan)
    by_memory, times, kernels = np.zeros(len(frame), bool), frame["time_us"].to_numpy(), frame["kernel"].to_numpy()
    inputs = operators["inputs"].tolist() if "inputs" in operators else [None] * len(operators)
    for call, rows in frame.groupby(counted_calls).indices.items():
        at = int(str(call))
        if at >= 0 and (work := arithmetic_of(bare(labels[at]), labels[at], inputs[at])):
            lengths = times[rows] + 1e-9
            parts = weights[rows] * lengths / lengths.sum()  # The call's work is shared out by its kernels' times.
            flops[rows] = work.flops * parts
            if floors := floors_us(work, " ".join(kernels[rows]), trace.gpu):
                least_us[rows], by_memory[rows] = max(floors) * parts, floors[1] > floors[0]
    frame["counted_us"] = np.where(np.isnan(flops), 0, times)
    return frame.assign(flops=flops, least_us=least_us, by_memory=by_memory, gain_us=times - least_us)


def _shares(ops: pd.DataFrame, column: str) -> list[Share]:
    """Return the sums for each value of a column, longest first."""
    groups = ops.assign(unlimited=ops["least_us"].isna() & (ops["kernel"] != "[memset]")).groupby(column)
    sums = groups[["launches", "time_us", "flops", "least_us", "gain_us", "counted_us", "unlimited"]].sum(min_count=1)
    total_us = ops["time_us"].sum() or 1
    return [
        Share(
            name=str(name),
            launches=launches,
            time_us=time_us,
            share_percent=100 * time_us / total_us,
            flops=None if np.isnan(flops) else flops,
            tflops=flops / counted_us / 1e6 if 2 * counted_us > time_us else None,
            least_us=None if unlimited or np.isnan(least_us) else least_us,
            gain_us=None if np.isnan(gain_us) else max(gain_us, 0),
        )
        for name, launches, time_us, flops, least_us, gain_us, counted_us, unlimited in sums.sort_values(
            "time_us", ascending=False
        ).itertuples()
    ]


def _suggestions(
    ops: pd.DataFrame, by_operator: list[Share], waiting_us: float, exposed_us: float, copying_us: float, syncs: float
) -> Iterator[Suggestion]:
    remedy = f"remove its synchronising calls ({syncs:g}), then use a CUDA graph" if syncs else "use a CUDA graph"
    if 2 * ops.loc[ops["in_graph"], "launches"].sum() > ops["launches"].sum():
        remedy = "most work is in CUDA graphs already, so look at what the host does between them"
    yield Suggestion(text=f"The GPU waits for the host: {remedy}. An untraced host is quicker.", gain_us=waiting_us)
    yield Suggestion(text="No other work hides this communication: overlap it with compute.", gain_us=exposed_us)
    yield Suggestion(
        text="Only copies run for this long: keep the data in place, or copy it from pinned memory on another stream.",
        gain_us=copying_us,
    )
    for share in by_operator:
        if share.gain_us and share.least_us:
            text = f"{share.name} takes {duration(share.time_us)} and needs {duration(share.least_us)}"
            yield Suggestion(text=f"{text}: check its shapes and its precision.", gain_us=share.gain_us)
    unfused = ops[ops["kernel"].str.contains("elementwise_kernel", regex=False)]
    if (launches := unfused["launches"].sum()) >= 2:
        text = f"{launches:.0f} pointwise kernels each pass over memory: fuse them, as torch.compile does."
        yield Suggestion(text=text, gain_us=unfused["time_us"].sum())
