"""`--resume`: going on with a stored run."""

from profharness.model.errors import UsageError
from profharness.model.evidence import Case
from profharness.model.run import Machine
from profharness.model.spec import AS_IS, CaseSpec
from profharness.run.folder import Recording


def _facts(machine: Machine) -> dict[str, object]:
    return {"the GPU": machine.gpu and machine.gpu.name, "the CPU": machine.cpu, **machine.versions}


def resumed(earlier: Recording, machine: Machine, specs: list[CaseSpec], select: str | None) -> Recording:
    """Measured cases stay as they are. Those that failed, were skipped or are new become pending."""
    run, then, now = earlier.run, _facts(earlier.run.machine), _facts(machine)
    if run.audit:
        raise UsageError(f"{earlier.folder} is an audit, which cannot be resumed")
    for name in sorted(then | now):
        if then.get(name) != now.get(name):
            raise UsageError(
                f"cannot resume {earlier.folder}: {name} was {then.get(name) or 'absent'} and is now "
                f"{now.get(name) or 'absent'}, and one run's cases must be comparable"
            )
    cases = {case.spec.id: case if case.status == "measured" else Case(spec=case.spec) for case in run.cases}
    steps = [(case.spec.workload, case.spec.params) for case in run.cases if case.spec.executor == AS_IS]
    for spec in specs:
        known = cases.get(spec.id)
        if known and known.spec.l2 != spec.l2:
            raise UsageError(f"cannot resume {earlier.folder}: {spec.id} was begun with a {known.spec.l2} L2")
        if (known is None or known.status == "pending") and (spec.workload, spec.params) not in steps:
            cases[spec.id] = Case(spec=spec)
    return Recording(earlier.folder, run.model_copy(update={"cases": list(cases.values()), "select": select}))
