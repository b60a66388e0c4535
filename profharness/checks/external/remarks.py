"""What a reader should know about a trace as a whole."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from profharness.checks.external.facts import launched_before_capture
from profharness.checks.external.found_steps import NOTHING_REPEATS, describe
from profharness.model.judged.traces import FoundSteps
from profharness.model.units import duration, plural
from profharness.trace.frames import Trace
from profharness.trace.intervals import covered_ns
from profharness.trace.timeline import Rows


def remarks_on(trace: Trace, facts: Rows, steps: FoundSteps | None, *, picked: bool) -> Iterator[str]:
    """Yield the remarks. `facts` has a row for each instance that was judged."""
    ops = trace.ops
    processes, gpus = len(pd.unique(ops["process"])), len(pd.unique(ops["device"]))
    if (ranks := len(set(trace.ranks.values()))) < len(trace.ranks):
        yield f"The folder has {len(trace.ranks)} recordings of {plural(ranks, 'rank')}. Names are pooled."
    elif processes > 1 or gpus > 1:
        yield f"The trace has GPU work of {plural(processes, 'process')} on {plural(gpus, 'GPU')}. Names are pooled."
    if steps:
        yield describe(steps)
    elif len(ops) and trace.ranges.empty and not picked:
        ranges = "NVTX ranges" if trace.tracer == "nsys" else "ranges"
        yield f"The trace has no {ranges}, and {NOTHING_REPEATS}, so all of a process's work is one instance."
    elif len(ops) and not picked and not facts["operations"].any():
        yield f"No range holds any of the trace's {plural(len(ops), 'GPU operation')}."
    yield from (f"nsys warned: {warning}" for warning in trace.warnings)
    if len(early := launched_before_capture(trace)):
        yield (
            f"Launched before the capture began, and so in no range: {plural(len(early), 'GPU operation')}, busy for "
            f"{duration(covered_ns(early) / 1e3)}. The first instance may have waited behind that work."
        )
    if left_open := int(facts["left_open"].sum()):
        yield f"Left open, and so running to the end of the capture: {plural(left_open, 'range')}."
    if len(ops) and (memsets := int(np.count_nonzero(facts["empty_memsets"]))):
        yield f"In {plural(memsets, 'instance')}, a memset left no GPU work. It is taken to have been of zero bytes."
    if graphs := int((ops["kind"] == "graph").sum()):
        yield (
            f"{plural(graphs, 'CUDA graph launch')} traced as a whole: each counts as busy time and as no kernel. "
            "nsys shows the kernels with --cuda-graph-trace=node."
        )
    ordered = facts[np.lexsort([facts["start"], facts["process"]])] if picked else facts[:0]
    if ((ordered["start"][1:] < ordered["end"][:-1]) & (np.diff(ordered["process"]) == 0)).any():
        yield "Some instances are open at once, and what their process launches meanwhile counts in each."
