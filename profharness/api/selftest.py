"""`selftest`: profile planted faults and their clean twins in the ordinary way, and score the findings."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from profharness.api.plants import DEFUSED_PLANTS, HONEST, HONEST_ON_GPU, SUITE_MODULE, DefusedPlant, Plant
from profharness.api.plants import PLANTS as PLANTS
from profharness.api.profile import profile
from profharness.api.validate import validate
from profharness.checks.verdict import Judge
from profharness.model.judged.catalogue.activity import ClockDisagreement, MissingActivity
from profharness.model.judged.catalogue.bandwidth import BytesMismatch
from profharness.model.judged.catalogue.correctness import DegenerateInputs, NarrowInputs
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.catalogue.machine import SharedGpu
from profharness.model.judged.result import CaseResult, Tolerances, Verdict
from profharness.model.judged.selftest import Selftest, SelftestRow
from profharness.model.protocol import nvtx_names
from profharness.model.protocol.messages import Message
from profharness.model.request.spec import Request
from profharness.run.planning import STARTUP_S, plan
from profharness.store.folder import Recording, load
from profharness.trace.attribution import attribute

_DAMAGES: dict[str, type[FindingKind]] = {
    "record_deleted": MissingActivity,
    "times_swapped": ClockDisagreement,
    "no_activity": MissingActivity,
}
"""The faults that are planted in a recording rather than in a workload, and the finding that each must raise."""


def selftest(
    device: str,
    output: os.PathLike[str] | None,
    nsys: os.PathLike[str] | None,
    listener: Callable[[Message], None],
    tracer: str = "nsys",
) -> Selftest:
    """Profile every planted fault and honest workload that this machine can run, and return the score."""
    machine, _ = plan(Request(targets=[], device=device), STARTUP_S)
    every: list[Plant | DefusedPlant] = [*DEFUSED_PLANTS, *PLANTS]
    plants = [plant for plant in every if machine.gpu or not plant.needs_gpu]
    # The process that this plant starts would disturb the other workers, so it runs after them, and alone.
    last = [
        name for plant in plants if isinstance(plant, Plant) and plant.kind is SharedGpu for name in plant.workloads
    ]
    planted = [name for plant in plants for name in plant.workloads if name not in last]
    # A CPU's times are seldom precise, and none of its plants needs them to be.
    precision_percent = 0.5 if machine.gpu else 5
    run = partial(
        profile, device=device, nsys=nsys, tracer=tracer, precision_percent=precision_percent, _listener=listener
    )
    folder = run(*_targets([*HONEST, *(HONEST_ON_GPU if machine.gpu else ()), *planted]), output=output).path
    if last:
        run(*_targets(last), output=folder, resume=True, jobs=1)
    return score(load(folder))


def _targets(workloads: list[str]) -> list[str]:
    return [f"{SUITE_MODULE}:{name}" for name in workloads]


def score(recording: Recording) -> Selftest:
    """Judge a recorded self-test, and return which faults were caught and which honest cases were flagged."""
    cases = validate(recording).cases
    rows = [_score_plant(plant, cases) for plant in PLANTS]
    rows += [_score_defused(plant, cases) for plant in DEFUSED_PLANTS]
    rows += _score_damages(recording)
    planted = {name for plant in PLANTS for name in plant.workloads} | {plant.workload for plant in DEFUSED_PLANTS}
    honest = [case for case in cases if case.workload not in planted]
    names = Counter(case.group.partition("/")[0] for case in honest)
    rows += [_score_honest(case, has_siblings=names[case.group.partition("/")[0]] > 1) for case in honest]
    return Selftest(path=str(recording.folder), machine=recording.run.machine, trials=rows)


def _finding_ids(case: CaseResult) -> list[str]:
    return [finding.id for finding in case.findings]


def _describe(case: CaseResult) -> str:
    return f"{case.id} is {case.verdict}: {case.reason or ', '.join(_finding_ids(case))}"


def _expected_verdict(kind: type[FindingKind]) -> Verdict:
    return "invalid" if kind.severity == "error" else "unknown" if kind.undecided else "valid"


def _score_pair(name: str, kind: type[FindingKind], faulty: CaseResult, twin: CaseResult) -> SelftestRow:
    if faulty.verdict == "skipped":
        return SelftestRow(name=name, expected=kind.id, detail=faulty.reason or "")
    caught = faulty.verdict == _expected_verdict(kind) and kind.id in _finding_ids(faulty)
    clean = twin.verdict == "valid" and kind.id not in _finding_ids(twin)
    wrong = [case for case, right in ((faulty, caught), (twin, clean)) if not right]
    return SelftestRow(
        name=name,
        expected=kind.id,
        fault="caught" if caught else "missed",
        twin="clean" if clean else "false alarm",
        found=_finding_ids(faulty),
        detail="; ".join(map(_describe, wrong)),
    )


def _last_case(cases: list[CaseResult], workload: str, fault: str) -> CaseResult | None:
    """Return the workload's last case, since a hand-written variant comes after eager."""
    matching = (case for case in reversed(cases) if case.workload == workload)
    return next((case for case in matching if case.params.get("fault", fault) == fault), None)


def _score_plant(plant: Plant, cases: list[CaseResult]) -> SelftestRow:
    faulty, twin = _last_case(cases, plant.workload, "True"), _last_case(cases, plant.twin or plant.workload, "False")
    if faulty is None or twin is None:
        return SelftestRow(name=plant.workload, expected=plant.kind.id, detail=_why_absent(plant))
    return _score_pair(plant.workload, plant.kind, faulty, twin)


def _why_absent(plant: Plant | DefusedPlant) -> str:
    return "needs a GPU" if plant.needs_gpu else "is not in this run"


def _score_defused(plant: DefusedPlant, cases: list[CaseResult]) -> SelftestRow:
    faulty, twin = (_last_case(cases, plant.workload, fault) for fault in ("True", "False"))
    if faulty is None or twin is None:
        return SelftestRow(name=plant.workload, expected=plant.expected, detail=_why_absent(plant))
    is_defused = faulty.verdict in ("valid", "invalid") and plant.is_defused(faulty, twin)
    return SelftestRow(
        name=plant.workload,
        expected=plant.expected,
        fault="caught" if is_defused else "missed",
        twin="clean" if twin.verdict == "valid" else "false alarm",
        found=_finding_ids(faulty),
        detail="" if is_defused and twin.verdict == "valid" else f"{_describe(faulty)}; {_describe(twin)}",
    )


def _score_honest(case: CaseResult, *, has_siblings: bool) -> SelftestRow:
    if case.verdict == "skipped":
        return SelftestRow(name=case.workload, detail=case.reason or "")
    is_accused = any(finding.is_of(NarrowInputs, DegenerateInputs, BytesMismatch) for finding in case.findings)
    clean = case.verdict == "valid" and not is_accused
    name = case.id if has_siblings else case.group.partition("/")[0]
    detail = "" if clean else _describe(case)
    return SelftestRow(name=name, twin="clean" if clean else "false alarm", found=_finding_ids(case), detail=detail)


def _score_damages(recording: Recording) -> Iterator[SelftestRow]:
    """Damage a copy of the recording in memory in each way, and score it against the undamaged one."""
    run = recording.run
    measured = {case.spec.workload: case for case in run.cases if case.evidence and case.evidence.timing.gated}
    case, smaller = measured.get("tensor_left_out"), measured.get("small_and_cold")
    worker = run.worker(case.worker) if case else None
    trace = recording.trace(worker.number) if worker else None
    if not (trace and case and case.evidence and smaller and smaller.evidence):
        yield from (SelftestRow(name=name, expected=kind.id, detail="needs a GPU") for name, kind in _DAMAGES.items())
        return
    steps = trace.ranges[trace.ranges["name"] == nvtx_names.step_range(run.id, case.spec.id)]
    other_times = smaller.evidence.timing.events_us
    swapped = [other_times[index % len(other_times)] for index in range(len(steps))]
    timing = case.evidence.timing.model_copy(update={"events_us": swapped})
    damaged = {
        "record_deleted": (case, trace.ops.drop(index=attribute(trace.ops, steps)["low"].iloc[-1])),
        "times_swapped": (case.with_evidence(timing=timing), trace.ops),
        "no_activity": (case, trace.ops.iloc[:0]),
    }
    undamaged = Judge(run, worker, trace, Tolerances()).judge(case, {})
    for name, (altered, ops) in damaged.items():
        judged = Judge(run, worker, replace(trace, ops=ops), Tolerances()).judge(altered, {})
        yield _score_pair(name, _DAMAGES[name], judged, undamaged)
