"""What was checked of a case's results, and how far they are from eager's."""

import math
from collections.abc import Iterator
from typing import Any

from profharness.checks.context import Context
from profharness.model.judged.catalogue.scenarios import FIRST_VALUES, SCENARIOS, TIMED_STEPS


def checked_results(context: Context) -> dict[str, Any]:
    """Return the fields of a `CaseResult` that say what was compared with eager, by what tolerance, and its error."""
    reason, errors = context.why_timed_steps_are_unchecked, list(_errors(context))
    before_timing = any(entry.outcome in ("right", "wrong") for entry in context.entries(FIRST_VALUES))
    skipped = [entry for entry in context.compared if not context.was_compared(SCENARIOS[entry.scenario])]
    return {
        "results_checked": "timed steps" if reason is None else "before timing" if before_timing else "not checked",
        "not_checked_reason": reason,
        "checked_steps": 0 if reason else sum(entry.count for entry in context.entries(TIMED_STEPS)),
        "skipped_scenarios": {entry.scenario: entry.reason for entry in skipped},
        "max_abs_error": max((worst for worst, _ in errors), default=None),
        "relative_error": max((relative for _, relative in errors), default=None),
        **(context.result_tolerance.model_dump() if errors else {}),
    }


def _errors(context: Context) -> Iterator[tuple[float, float]]:
    """Yield the largest absolute error and the relative error of each result, on values like the workload's."""
    for entry in context.compared:
        # Where eager varies from run to run, a distance is mostly its own randomness.
        varies = any(found.obstacle in ("random", "unrepeatable") for found in entry.differences)
        if varies or not (entry.has_distances and SCENARIOS[entry.scenario].has_usual_values):
            continue
        yield 0, 0  # a result that is identical to eager's has no distance
        for found in entry.differences:
            if found.distance:
                yield found.distance.worst, found.distance.relative_rms
            elif found.outcome == "wrong" and found.oracle != "storage":
                yield math.inf, math.inf
