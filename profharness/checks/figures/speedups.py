"""Speed-ups over eager, with their intervals."""

from typing import Any

from profharness.checks.figures.clocks import is_disturbed, shared_clock, time_on
from profharness.checks.figures.intervals import interval_around, measured_half_width, usual_half_width
from profharness.model.judged.result import CaseResult, Clock


def with_speedups(cases: list[CaseResult]) -> list[CaseResult]:
    """Return the cases with their speed-ups over eager. Only valid cases get one, on one clock for a whole group.

    The exception is a step that was not queued ahead. It may have moved work to the host, which its busy time leaves
    out, so its speed-up is by wall time if that is lower.

    A case gets no speed-up if its time or eager's was disturbed on a clock that the speed-up depends on.
    """
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        if case.verdict == "valid":
            groups.setdefault(case.group, []).append(case)
    updated = {}
    for members in groups.values():
        if (eager := next((case for case in members if case.is_reference), None)) is None:
            continue
        clock: Clock = "wall" if any(case.compare_wall for case in members) else shared_clock(members)
        for case in members:
            clocks: list[Clock] = [clock, "wall"] if case.clock == "busy" and case is not eager else [clock]
            if any(is_disturbed(side, _compared_on(name)) for side in (eager, case) for name in clocks):
                continue
            if speedups := [found for name in clocks if (found := _speedup(case, eager, name))]:
                updated[case.id] = case.model_copy(update=min(speedups, key=lambda found: found["speedup"]))
    return [updated.get(case.id, case) for case in cases]


def _compared_on(clock: Clock) -> str:
    """Return a comparison's name for a result's clock."""
    return "cpu" if clock == "host" else clock


def _speedup(case: CaseResult, eager: CaseResult, clock: Clock) -> dict[str, Any] | None:
    """Return the fields of a speed-up on one clock, or None if either case has no time on it."""
    compared_on = _compared_on(clock)
    eager_us, time_us = time_on(eager, compared_on), time_on(case, compared_on)
    if not (eager_us and time_us):
        return None
    sides = [eager.each_process, case.each_process]
    half_width = measured_half_width if min(map(len, sides)) > 1 else usual_half_width
    speedup = eager_us / time_us
    interval = interval_around(speedup, 0 if case is eager else half_width(sides, compared_on))
    return {"speedup": speedup, "speedup_ci": interval, "speedup_clock": clock}
