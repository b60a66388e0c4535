"""Comparing two traces, range by range. A range is compared as a case that was measured in one process."""

import math
from collections.abc import Iterator
from typing import Any

from profharness.analysis.compare import compare_results
from profharness.checks.external.found_steps import STEP
from profharness.checks.external.margins import FEWEST_INSTANCES
from profharness.checks.external.names import WHOLE
from profharness.model.judged.comparison import CaseComparison, Comparison
from profharness.model.judged.result import CaseResult, Result
from profharness.model.units import plural

_ASSUMED_SCATTER = 0.1
"""With too few instances to show their own scatter, an interval reaches at least this share to each side."""
_TRACE_ONLY = "These are traced times, with no second clock and no check of the results."


def compare_traces(before: Result, after: Result, max_percent: float | None, clock: str) -> Comparison:
    """Compare the ranges that hold GPU work in either trace. With `max_percent`, each also gets the gate's outcome."""
    old, new = ({case.id: case for case in side.cases} for side in (before, after))
    names = {case.id for case in (*before.cases, *after.cases) if _has_work(case) or case.verdict != "trace only"}
    if STEP in old and STEP in new:  # The whole trace's time depends on how many steps it has.
        names.discard(WHOLE)
    sides = [
        side.model_copy(
            update={
                "run_id": label,
                "cases": [
                    part for case in side.cases if case.id in names for part in _comparable(case, other.get(case.id))
                ],
            }
        )
        for label, side, other in (("A", before, new), ("B", after, old))
    ]
    comparison = compare_results(sides[:1], sides[1:], max_percent, clock)
    remarks = [f"In {label}: {remark}" for label, side in (("A", before), ("B", after)) for remark in side.remarks]
    return comparison.model_copy(
        update={
            "cases": [_reworded(case, old.get(case.id), new.get(case.id)) for case in comparison.cases],
            "remarks": [*comparison.remarks, *remarks, _TRACE_ONLY],
        }
    )


def _has_work(case: CaseResult) -> bool:
    return bool(case.totals and case.totals.operations)


def _comparable(case: CaseResult, other: CaseResult | None) -> Iterator[CaseResult]:
    """Yield a range as one case, or as a case for each group if the other trace has as many groups."""
    groups = case.instance_groups
    if other and groups and len(groups) == len(other.instance_groups):
        for number, group in enumerate(groups, 1):
            if group.busy_us or other.instance_groups[number - 1].busy_us:
                figures = dict(group) | {"id": f"{case.id} (group {number})", "samples": group.count}
                yield _as_measured(case.model_copy(update=figures))
    elif groups and case.busy_us:
        # No one group stands for the range, so its interval holds them all. The comparison reads only an interval's
        # width, which it takes for a width in the logarithm. A group with no work has no logarithm, and counts as 1.
        reach = max(abs(math.log(group.busy_us / case.busy_us)) if group.busy_us else 1 for group in groups)
        yield _as_measured(case.model_copy(update={"ci_us": (case.busy_us * (1 - reach), case.busy_us * (1 + reach))}))
    else:
        yield _as_measured(case)


def _as_measured(case: CaseResult) -> CaseResult:
    """Return a range in the terms of a run's case. Its time on the host serves as the wall time."""
    busy_us, host_us = case.busy_us or 0, case.range_us or 0
    low, high = case.ci_us or (busy_us, busy_us)
    if (case.samples or 0) < FEWEST_INSTANCES:
        low, high = min(low, busy_us * (1 - _ASSUMED_SCATTER)), max(high, busy_us * (1 + _ASSUMED_SCATTER))
    if all(float(us).is_integer() for us in case.samples_us):  # Older versions of torch.profiler round to microseconds.
        low, high = min(low, busy_us - 1), max(high, busy_us + 1)
    update: dict[str, Any] = {
        "verdict": "valid" if case.verdict == "trace only" else case.verdict,
        "ci_us": (low, high),
        "wall_us": case.range_us,
        "wall_ci_us": (host_us * low / busy_us, host_us * high / busy_us) if busy_us else None,
        "samples_us": [*case.samples_us, busy_us],
    }
    return case.model_copy(update=update)


def _reworded(case: CaseComparison, before: CaseResult | None, after: CaseResult | None) -> CaseComparison:
    if case.time and case.reason:
        reason = "The interval is too wide to decide. Trace more steps."
        if before and after and (before.instance_groups or after.instance_groups):
            reason = (
                f"Its instances fall into {plural(len(before.instance_groups) or 1, 'group')} in A and "
                f"{len(after.instance_groups) or 1} in B, which cannot be paired. Give each kind a name of its own."
            )
        return case.model_copy(update={"reason": reason})
    return case.model_copy(update={"reason": "B has no such range."}) if case.verdict == "missing" else case
