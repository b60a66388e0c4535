"""Checks that the step computes the right results. Each covers the scenarios that the table gives its finding."""

from collections.abc import Iterator
from functools import partial

from profharness.checks.check import Check, evidence_field
from profharness.checks.common import missing_evidence
from profharness.checks.context import Context
from profharness.checks.rules.differences import undecided_finding, wrong_finding
from profharness.model.judged.catalogue.correctness import AccuracyUndecided, SanitizerError
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.catalogue.scenarios import FIRST_VALUES, SCENARIOS, Scenario
from profharness.model.judged.finding import Finding

_FOR_TOOL = {
    "memcheck": ("The kernel reaches outside an allocation.", "Mask every load and store in the last block."),
    "racecheck": (
        "Two threads use the same shared memory with no barrier between them.",
        "Put __syncthreads() between the write and the read, and again before the memory is used anew.",
    ),
    "initcheck": ("The kernel reads memory that nothing has written.", "Write it first, or allocate it as zeros."),
    "synccheck": (
        "Some of the threads that a barrier waits for do not reach it.",
        "Move the barrier out of the branch, or name only the active threads in its mask.",
    ),
}


def _scenarios(kind: type[FindingKind], context: Context) -> list[Scenario]:
    return [row for row in SCENARIOS.values() if row.kind is kind and context.evidence.subject in row.subjects]


def _findings(kind: type[FindingKind], context: Context) -> Iterator[Finding]:
    """Yield the first wrong comparison, and whatever kept others from being decided. A waiver may leave only those."""
    entries = [entry for entry in context.compared if SCENARIOS[entry.scenario].kind is kind]
    wrong = (wrong_finding(entry, context.result_tolerance) for entry in entries)
    if first := next(filter(None, wrong), None):
        yield first
    for entry in entries:
        if entry.outcome == "undecided" and entry.reason:
            yield missing_evidence(
                f"The check on {entry.scenario} is missing.", f"It was tried and failed: {entry.reason}."
            )
    for row in _scenarios(kind, context):
        if row.is_required and not context.entries(row):
            yield missing_evidence(f"The check on {row.name} is missing.", "The run is damaged.")
    if any(entry.those("undecided") for entry in entries):
        yield undecided_finding(next(found for entry in context.compared for found in entry.those("undecided")))
    elif kind is FIRST_VALUES.kind and context.is_variant and not context.was_compared(FIRST_VALUES):
        yield Finding.of(
            AccuracyUndecided,
            evidence="None of the variant's results was compared with eager's.",
            cause="The function may return no tensor or number, and update none of its inputs. A variant that did no "
            "work would then pass too.",
            remedy="Return the results as tensors, alone or in a tuple, a list or a dictionary. Or waive this finding.",
        )


def _is_decided(kind: type[FindingKind], context: Context) -> bool:
    """Return whether some scenario of a check was made, and none was skipped altogether."""
    made = [row for row in _scenarios(kind, context) if context.entries(row)]
    return bool(made) and all(map(context.was_compared, made))


def _applies(kind: type[FindingKind], context: Context) -> bool:
    has_entry = any(SCENARIOS[entry.scenario].kind is kind for entry in context.compared)
    return has_entry or any(row.is_required or not context.is_reference for row in _scenarios(kind, context))


def _sanitizer_errors(context: Context) -> Iterator[Finding]:
    for report in context.evidence.sanitizer or ():
        cause, remedy = _FOR_TOOL.get(report.tool, _FOR_TOOL["memcheck"])
        yield Finding.of(SanitizerError, evidence=report.sentence, cause=cause, remedy=remedy)


CHECKS = [
    Check(
        kind,
        partial(_findings, kind),
        (evidence_field("results"),),
        applies=partial(_applies, kind),
        is_decided=partial(_is_decided, kind),
    )
    for kind in dict.fromkeys(row.kind for row in SCENARIOS.values())
] + [
    Check(
        SanitizerError,
        _sanitizer_errors,
        (evidence_field("sanitizer"),),
        lambda context: context.spec.sanitize and context.is_variant,
    )
]
