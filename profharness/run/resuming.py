"""`--resume`: going on with a stored run."""

from collections.abc import Callable

from profharness.model.errors import UsageError
from profharness.model.request.spec import AS_IS, CaseSpec
from profharness.model.stored.evidence import Case
from profharness.model.stored.run import Machine, Shard
from profharness.run.repeats import with_repeats_pending
from profharness.store.folder import Recording

_KEPT = ("tolerance", "default_tolerance", "processes")
"""What a case keeps from the command that began the run, unless the command that resumes it says otherwise."""


def resumed(
    earlier: Recording,
    machine: Machine,
    specs: list[CaseSpec],
    select: str | None,
    shard: Shard | None,
    as_asked: Callable[[CaseSpec], CaseSpec] = lambda spec: spec,
) -> Recording:
    """Return the earlier run with its failed, skipped and new cases pending. Measurements stay as they are.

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
