"""`--resume`: going on with a stored run."""

from collections.abc import Callable, Mapping
from pathlib import Path

from profharness.model.errors import UsageError
from profharness.model.request.spec import AS_IS, CaseSpec
from profharness.model.stored.evidence import Case
from profharness.model.stored.run import Machine, Run, Shard
from profharness.run.repeats import with_repeats_pending
from profharness.store.folder import Recording
from profharness.tools.code import edited

_KEPT = ("tolerance", "default_tolerance", "processes", "revision")
"""What a case keeps from the command that began the run, unless the command that resumes it says otherwise."""


def edited_files(run: Run) -> dict[str, str]:
    """Return a file that has been edited since, for each case whose worker imported one."""
    stale = edited(pair for worker in run.workers for pair in worker.files.items())
    by_worker = {worker.number: pair[0] for worker in run.workers for pair in worker.files.items() if pair in stale}
    return {case.spec.id: by_worker[case.worker] for case in (*run.repeats, *run.cases) if case.worker in by_worker}


def revised(spec: CaseSpec, old: CaseSpec) -> CaseSpec:
    return spec.model_copy(update={"revision": old.revision + 1})


def without_outdated(run: Run, files: Mapping[str, str]) -> Run:
    """Return the run with those cases pending again, since old and new code must not be compared within it."""
    cases = [Case(spec=revised(case.spec, case.spec)) if case.spec.id in files else case for case in run.cases]
    repeats = [case for case in run.repeats if case.spec.id not in files]
    remarks = [
        f"{Path(file).name} was edited, so the cases that use it were measured again." for file in files.values()
    ]
    remarks = list(dict.fromkeys([*run.remarks, *remarks]))
    return run.model_copy(update={"cases": cases, "repeats": repeats, "remarks": remarks})


def resumed(
    earlier: Recording,
    machine: Machine,
    specs: list[CaseSpec],
    select: str | None,
    shard: Shard | None,
    as_asked: Callable[[CaseSpec], CaseSpec] = lambda spec: spec,
) -> Recording:
    """Return the earlier run with its failed, skipped, new and outdated cases pending. Other measurements stay.

    `as_asked` applies the options of this command that hold for measured cases too, such as a tolerance.
    """
    run = earlier.run
    if run.audit:
        raise UsageError(f"{earlier.folder} is an audit, which cannot be resumed")
    if difference := run.machine.difference(machine):
        name, then, now = difference
        raise UsageError(
            f"cannot resume {earlier.folder}: {name} was {then} and is now {now}, "
            "and one run's cases must be comparable"
        )
    if str(run.shard) != str(shard):
        begun = f"with --shard {run.shard}" if run.shard else "without --shard"
        raise UsageError(f"cannot resume {earlier.folder}: it was begun {begun}, and must go on that way")
    if run.shard != shard:
        raise UsageError(f"cannot resume {earlier.folder}: its sweep had other cases, so the shards would not fit")
    run = without_outdated(run, edited_files(run))
    cases = {case.spec.id: case if case.status == "measured" else Case(spec=case.spec) for case in run.cases}
    steps = [(case.spec.workload, case.spec.params) for case in run.cases if case.spec.executor == AS_IS]
    for spec in specs:
        known = cases.get(spec.id)
        if known and known.spec.l2 != spec.l2:
            raise UsageError(f"cannot resume {earlier.folder}: {spec.id} was begun with a {known.spec.l2} L2")
        if (known is None or known.status == "pending") and (spec.workload, spec.params) not in steps:
            kept = {name: getattr(known.spec, name) for name in _KEPT} if known else {}
            cases[spec.id] = Case(spec=spec.model_copy(update=kept))
    run = run.model_copy(update={"cases": list(cases.values()), "select": select})
    return Recording(earlier.folder, with_repeats_pending(run.with_specs(as_asked)))
