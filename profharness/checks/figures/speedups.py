"""Speed-ups over eager or another baseline, with their intervals."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from profharness.checks.figures.clocks import compared_on, is_disturbed, shared_clock, time_on
from profharness.checks.figures.intervals import interval_around, measured_half_width, usual_half_width
from profharness.model.errors import UsageError, unknown_name
from profharness.model.judged.result import CaseResult, Clock, Result
from profharness.model.request.spec import REFERENCE
from profharness.model.stored.evidence import LARGE_STEP_BYTES


def with_speedups(cases: list[CaseResult], baseline: str = REFERENCE) -> list[CaseResult]:
    """Return the cases with their speed-ups over a baseline. Only valid cases get one, on one clock for a group."""
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        if case.verdict == "valid":
            groups.setdefault(case.group, []).append(case)
    updated = {}
    for members in groups.values():
        if base := next((case for case in members if case.executor == baseline), None):
            clock = clock_of(members)
            for case in members:
                if fields := speedup_over(case, base, clock):
                    updated[case.id] = case.model_copy(update=fields)
    return [updated.get(case.id, case) for case in cases]


def against_baseline(result: Result, baseline: str | None) -> Result:
    """Return a result whose speed-ups are over another executor than eager. Histories and gates never use this."""
    if baseline is None:
        return result
    if result.kind != "run" or result.scores:
        raise UsageError("--baseline is for a run of `profile`")
    if baseline not in (executors := dict.fromkeys(case.executor for case in result.cases)):
        raise unknown_name("baseline", baseline, executors)
    anew = {"baseline": baseline, "speedup": None, "speedup_ci": None, "speedup_clock": None}
    cases = with_speedups([case.model_copy(update=anew) for case in result.cases], baseline)
    return result.model_copy(update={"cases": cases})


def clock_of(cases: Sequence[CaseResult]) -> Clock:
    return "wall" if any(case.compare_wall for case in cases) else shared_clock(cases)


def speedup_over(case: CaseResult, base: CaseResult, clock: Clock) -> dict[str, Any] | None:
    """Return the fields of a case's speed-up, or None if a clock that it depends on was disturbed on either side.

    A step that was not queued ahead may have moved work to the host, which its busy time leaves out. So its speed-up is
    by wall time if that is lower.
    """
    clocks: list[Clock] = [clock, "wall"] if case.clock == "busy" and case is not base else [clock]
    if any(is_disturbed(side, compared_on(name)) for side in (base, case) for name in clocks):
        return None
    speedups = [found for name in clocks if (found := _speedup(case, base, name))]
    return min(speedups, key=lambda found: found["speedup"], default=None)


def _speedup(case: CaseResult, base: CaseResult, clock: Clock) -> dict[str, Any] | None:
    """Return the fields of a speed-up on one clock, or None if either case has no time on it."""
    name = compared_on(clock)
    base_us, time_us = time_on(base, name), time_on(case, name)
    if not (base_us and time_us):
        return None
    sides, speedup = [base.each_process, case.each_process], base_us / time_us
    if case is base:
        interval = speedup, speedup
    elif min(map(len, sides)) > 1:
        interval = interval_around(speedup, measured_half_width(sides, name))
    else:
        low, high = interval_around(speedup, usual_half_width(sides, name))
        factors = [1, _at_equal_clocks(case, base)]
        if not low <= speedup * (best := _at_best_places(case, base)) <= high:  # it is more than the samples' scatter
            factors.append(best)
        interval = low * min(factors), high * max(factors)
    return {"speedup": speedup, "speedup_ci": interval, "speedup_clock": clock}


def _at_equal_clocks(case: CaseResult, base: CaseResult) -> float:
    """A GPU's clock follows its load of the last second, and a step's time follows the clock, partly or fully.

    One process a side cannot tell whether the code or the moment made the clocks differ, so both are allowed for.
    """
    return base.sm_mhz / case.sm_mhz if base.sm_mhz and case.sm_mhz else 1


def _at_best_places(case: CaseResult, base: CaseResult) -> float:
    """Return the speed-up of the quickest samples over that of the medians, for steps that ran at several places.

    Some pages of memory slow a large step down, and one side may have had those in most of its samples.
    """
    if not all((side.peak_memory_bytes or 0) > LARGE_STEP_BYTES and any(side.samples_us) for side in (base, case)):
        return 1
    base_share, share = (min(times := list(filter(None, side.samples_us))) / median(times) for side in (base, case))
    return base_share / share
