"""Which runs can be compared, in what order they come, and which of two records of a case counts."""

import math
from collections.abc import Iterable
from datetime import datetime

from profharness.model.judged.result import CaseResult, Result

_PENDING, _SKIPPED, _FAILED, _UNTRACED, _SAMPLED = range(5)


def machine_of(run: Result) -> str:
    """Return the name of a run's machine.

    Versions are not part of the name, because a history is meant to show the change from one version to the next.
    """
    if run.kind == "trace":
        return f"{run.path} (trace only)"
    gpu, tracer = run.machine.gpu, "" if run.tracer == "nsys" else f", traced by {run.tracer}"
    return f"{gpu.name if gpu else 'No GPU'}, {run.machine.cpu}{tracer}"


def moment_of(run: Result) -> float:
    """Return when a run was made, as a timestamp. Runs have their own time zones, so dates do not sort as text."""
    try:
        return datetime.fromisoformat(run.created or "").timestamp()
    except ValueError:
        return -math.inf


def by_machine(runs: Iterable[Result]) -> dict[str, list[Result]]:
    """Return the runs of each machine, oldest first. The machine of the newest run comes first."""
    ordered = sorted(runs, key=moment_of)
    grouped: dict[str, list[Result]] = {machine_of(run): [] for run in reversed(ordered)}
    for run in ordered:
        grouped[machine_of(run)].append(run)
    return grouped


def stage_of(case: CaseResult) -> int:
    """Return how far the run got with a case. A higher number is further, and each further process counts."""
    if case.clock is not None:
        return _SAMPLED + len(case.each_process) - 1 if case.samples else _UNTRACED
    return {"skipped": _SKIPPED, "failed": _FAILED}.get(case.verdict, _PENDING)


def progress_of(run: Result) -> tuple[int, int]:
    """Return a key that is higher for a later copy of the same run."""
    return sum(case.revision for case in run.cases), sum(stage_of(case) + 1 for case in run.cases)


def is_further(case: CaseResult, known: CaseResult | None) -> bool:
    """Return whether one record of a case in a run is a later one than another. A case may be measured again."""
    if known is None:
        return True
    if case.revision != known.revision and was_tried(case) and was_tried(known):
        return case.revision > known.revision
    return stage_of(case) > stage_of(known)


def was_tried(case: CaseResult) -> bool:
    """Return whether the run measured the case or failed at it, as opposed to skipping or not reaching it."""
    return stage_of(case) >= _FAILED


def supersedes(newer: CaseResult, older: CaseResult) -> bool:
    """Return whether a newer record of a case replaces an older one.

    A later run that skipped the case, or never reached it, does not replace one that tried it.
    """
    return was_tried(newer) or not was_tried(older)


def why_not_valid(case: CaseResult) -> str | None:
    """Return one line on what keeps a case from being valid, or None. Each finding's id comes with its evidence."""
    evidence: dict[str, str] = {}
    for finding in case.findings:
        if finding.decides:
            evidence.setdefault(finding.id, finding.evidence)
    return " ".join(f"{name}: {text}" for name, text in evidence.items()) or case.short_reason or None
