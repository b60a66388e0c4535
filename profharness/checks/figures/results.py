"""What was checked of a case's results, and how far they are from eager's."""

import math
from collections.abc import Iterator
from typing import Any

from profharness.checks.context import Context
from profharness.model.judged.accuracy import why_undecided
from profharness.model.judged.result import FORMAT_1_REASON
from profharness.model.request.spec import AS_IS
from profharness.model.stored.evidence import Evidence
from profharness.model.stored.results import Accuracy, updated_name

_STEP_REASON = "a Step or a bare function has no reference to compare with. Use a Call to have its results checked"
_SUITE_REASON = "a suite's function has no reference to compare with, so only its test's own asserts check it"


def checked_results(context: Context) -> dict[str, Any]:
    """Return the fields of a `CaseResult` that say what was compared with eager, by what tolerance, and its error."""
    evidence, tolerance = context.evidence, context.result_tolerance
    steps, reason = evidence.checked_steps, _why_timed_steps_are_not_checked(context)
    before_timing = evidence.accuracy and evidence.accuracy.compared and not why_undecided(evidence.accuracy, tolerance)
    errors = list(_errors(evidence))
    return {
        "results_checked": "timed steps" if reason is None else "before timing" if before_timing else "not checked",
        "not_checked_reason": reason,
        "checked_steps": len(steps.wall_samples) + len(steps.traced_samples) if steps and reason is None else 0,
        "max_abs_error": max((worst for worst, _ in errors), default=None),
        "relative_error": max((relative for _, relative in errors), default=None),
        **(tolerance.model_dump() if errors else {}),
    }


def _why_timed_steps_are_not_checked(context: Context) -> str | None:
    evidence, steps = context.evidence, context.evidence.checked_steps
    if context.spec.executor == AS_IS:
        return _SUITE_REASON if context.spec.test else _STEP_REASON
    if evidence.format_version == 1:
        return FORMAT_1_REASON
    if failure := evidence.failures.get("checked_steps"):
        return f"the check failed ({failure})"
    if steps and steps.limitation:
        return steps.limitation.rstrip(".")
    if not (steps and steps.accuracy and (steps.wall_samples or steps.traced_samples)):
        return "the run holds no comparison of them"
    if undecided := why_undecided(steps.accuracy, context.result_tolerance):
        return undecided
    return None if steps.accuracy.compared else "the step has no result that could be compared"


def _comparisons(evidence: Evidence) -> list[Accuracy]:
    """Return the comparisons with eager, without those on values outside the inputs' own range."""
    other, steps = evidence.other_inputs, evidence.checked_steps
    made = [steps.accuracy if steps else None]
    if not evidence.modified_inputs:  # the probes run several steps, and the later ones would read what it overwrote
        made += [evidence.accuracy, *([other.drawn, other.new_tensors, other.perturbed] if other else [])]
    return [accuracy for accuracy in made if accuracy and accuracy.compared]


def _errors(evidence: Evidence) -> Iterator[tuple[float, float]]:
    """Yield the largest absolute error and the relative error of each result, in each comparison that has them."""
    overwritten = {updated_name(name) for name in evidence.modified_inputs or ()}
    for accuracy in _comparisons(evidence):
        if accuracy.distances is None:
            continue
        if any(mismatch.structure for mismatch in accuracy.differences):
            yield math.inf, math.inf
        if not accuracy.reference_varies:  # otherwise the distance is mostly eager's own randomness
            yield 0, 0  # a result that is identical to eager's has no distance stored
            yield from ((one.worst, one.relative_rms) for one in accuracy.distances if one.name not in overwritten)
