"""The breakdown of one of an audit's cases."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from profharness.checks.audit.judge import series_by_id
from profharness.checks.audit.loop import STEP, prefix_of
from profharness.checks.audit.loop_trace import explanation_of_loop
from profharness.checks.audit.suites import calls_in_interval
from profharness.checks.external.facts import range_facts
from profharness.checks.external.view.breakdown import breakdown_of_situation, situation_of, usual_instances
from profharness.model.errors import UsageError
from profharness.model.judged.explanation import Explanation
from profharness.model.judged.result import CaseResult
from profharness.model.stored.audit import Audit
from profharness.trace.frames import Trace
from profharness.trace.timeline import as_rows


def explanation_of_audited(audit: Audit, trace_of: Callable[[int], Trace | None], case: CaseResult) -> Explanation:
    """A loop's case must have been judged without its trace, whose figures are added here."""
    if audit.follows_loop:
        for number, log in enumerate(audit.logs, 1):
            if log.loop and case.wall_us and case.id == prefix_of(log, audit.logs) + STEP:
                return explanation_of_loop(case, log.loop, trace_of(number), case.wall_us)
        raise UsageError(f"{case.id} cannot be explained: in a training script, only a {STEP} that was timed can")
    if not (case.busy_us and (trace := trace_of(1)) and (found := series_by_id(audit, trace).get(case.id))):
        raise UsageError(f"{case.id} has no GPU work to explain. Its verdict is: {case.verdict}")
    log, series = found
    ends = [(one.opened[1], one.closed[0], one.window.process, False) for one in series.intervals]
    ranges = pd.DataFrame(ends, columns=["start", "end", "process", "left_open"])
    whole = situation_of(trace, usual_instances(as_rows(range_facts(trace, ranges))))
    calls = calls_in_interval(log, series.site)
    pieces = [replace(one, time_us=one.time_us / calls, launches=one.launches / calls) for one in whole.pieces]
    times = {name: getattr(whole, name) / calls for name in ("gpu_us", "wall_us", "exposed_us", "copying_us")}
    remark = "A benchmark's trace names no operators, so there are no FLOPs and no modules. A workload has them."
    is_one_call = calls == 1 and series.site.clock == "events"  # separate calls in a row cannot be fused
    breakdown = breakdown_of_situation(replace(whole, pieces=pieces, may_fuse=whole.may_fuse and is_one_call, **times))
    breakdown = breakdown.model_copy(update={"by_operator": [], "by_range": [], "remarks": [remark]})
    return Explanation(case=case, breakdown=breakdown)
