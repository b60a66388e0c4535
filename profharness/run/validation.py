"""Judging a stored run."""

import os
from collections.abc import Mapping

from pydantic import ValidationError

from profharness.checks.audit import judge_audit
from profharness.checks.figures import with_speedups
from profharness.checks.judge import Judge, unmeasured
from profharness.model.errors import UsageError
from profharness.model.finding import checked_waivers
from profharness.model.record import first_problem
from profharness.model.result import CaseResult, Result, Tolerances
from profharness.run.folder import Recording, load


def tolerances_from(gated_us: float | None, ungated_us: float | None, percent: float | None) -> Tolerances:
    given = {"gated_us": gated_us, "ungated_us": ungated_us, "percent": percent}
    try:
        return Tolerances(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise UsageError(f"tolerance {first_problem(error)}") from None


def validate(
    run: str | os.PathLike[str] | Recording,
    *,
    tolerance_us: float | None = None,
    ungated_tolerance_us: float | None = None,
    tolerance_percent: float | None = None,
    waive: Mapping[str, str] | None = None,
) -> Result:
    """Judge a run from its files alone, with no torch and no GPU."""
    tolerances = tolerances_from(tolerance_us, ungated_tolerance_us, tolerance_percent)
    waivers = checked_waivers(waive or {})
    return judge_recording(run if isinstance(run, Recording) else load(run), tolerances, waivers)


def judge_recording(recording: Recording, tolerances: Tolerances, waivers: Mapping[str, str]) -> Result:
    run = recording.run
    if run.audit:
        cases = judge_audit(run.audit, recording.trace(1), tolerances, waivers)
    else:
        cases = _judge_cases(recording, tolerances, waivers)
    return Result(
        kind="audit" if run.audit else "run",
        path=str(recording.folder),
        run_id=run.id,
        tracer=run.tracer,
        machine=run.machine,
        tolerances=tolerances,
        cases=cases,
        remarks=run.remarks,
    )


def _judge_cases(recording: Recording, tolerances: Tolerances, waivers: Mapping[str, str]) -> list[CaseResult]:
    run = recording.run
    judged: dict[str, CaseResult] = {}
    for number in {case.worker for case in run.cases if case.status == "measured"}:  # one trace in memory at a time
        worker = run.worker(number)
        judge = Judge(run, worker, recording.trace(worker.number) if worker else None, tolerances)
        judged |= {case.spec.id: judge.judge(case, waivers) for case in run.cases if case.worker == number}
    return with_speedups(
        [judged.get(case.spec.id) or unmeasured(case) for case in run.cases],
        {case.spec.group for case in run.cases if case.spec.compare_wall},
    )
