"""`score`: `profile`'s pipeline, on problems and candidates in the formats that people already have."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import cast

from profharness.api.profile import Interrupted, judge_run, run_to_resume
from profharness.api.scoring.options import (
    Assume,
    check_confinement,
    default_tracer,
    open_backend,
    policy_of,
    request_for,
    sampling_of,
    worker_options,
)
from profharness.model.judged.result import Result, Tolerances
from profharness.model.protocol.messages import LISTING, Listener, Planned, Working
from profharness.model.request.spec import CaseSpec
from profharness.run.dispatcher import Dispatcher
from profharness.run.jobs import Jobs, check_jobs, default_jobs
from profharness.run.lanes.first_worker import likely_device
from profharness.run.lanes.judges import HeadStart, ScoringLane
from profharness.run.lanes.local import LocalLane
from profharness.run.lanes.placement import Placement
from profharness.run.problems.cases import list_cases, new_case, resumed
from profharness.run.problems.matching import pair
from profharness.store import folder
from profharness.tools.code import describe_code
from profharness.tools.fork_server import fork_server
from profharness.tools.processes import refuse_nesting
from profharness.tools.sanitizer import check_sanitizer

_MOST_IN_SHORT_RUN = 3  # cases
_CORES_FOR_HEAD_START = 4


def _gains_by_head_start(specs: Sequence[CaseSpec], jobs: int | None, device: str) -> bool:
    """Return whether the run is one baseline and one candidate, which are to start side by side."""
    is_one_pair = len(specs) == 2 and specs[0].is_reference and bool(specs[1].pair)
    has_two_jobs = jobs > 1 if jobs else likely_device(str(device)) != "cpu"
    return is_one_pair and has_two_jobs and len(os.sched_getaffinity(0)) >= _CORES_FOR_HEAD_START


def score(
    problem: str | os.PathLike[str],
    *candidates: str | os.PathLike[str],
    executors: str | Iterable[str] = (),
    mode: str | None = None,
    precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    assume: Assume = (),
    sanitize: bool = False,
    confine: bool = True,
    device: str = "auto",
    gpus: str | int | Iterable[int] | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    output: str | os.PathLike[str] | None = None,
    label: str | None = None,
    resume: bool = False,
    tracer: str | None = None,
    timeout: float = 600,
    max_time: float = 1.0,
    nsys: str | os.PathLike[str] | None = None,
    _listener: Listener = lambda message: None,
) -> Result:
    """Check and time candidates against a problem, or a folder of problems. The result has `scores` and `fast_p`.

    A candidate is a file or a folder of them. The other arguments are those of `profharness score`.
    """
    refuse_nesting()
    policy = policy_of(executors, mode, atol, rtol, assume, sanitize, precision, confine)
    sampling = sampling_of(max_time)
    check_jobs(jobs)
    pairing = pair(problem, candidates)
    specs, tolerances = list_cases(pairing, policy), Tolerances()
    placement = Placement.from_flags(str(device), gpus, ray, keep_report=False, dram=False)
    if not ray:  # a cluster's workers check their own machines
        check_confinement(policy)
    _listener(Working(doing=LISTING))
    with ExitStack() as stack:
        earlier = run_to_resume(output, resume, stack)
        tracer = tracer or (earlier.run.tracer if earlier else "nsys" if ray or nsys else default_tracer(device))
        options = worker_options(tracer, nsys, timeout)
        request, earlier_run = request_for(specs, policy, device), earlier.run if earlier else None
        ahead = None
        if ray:  # the targets are the files that the nodes are sent
            request = request.model_copy(update={"targets": pairing.files})
        elif not (earlier or placement.gpus) and _gains_by_head_start(specs, jobs, device):
            ahead = stack.enter_context(closing(HeadStart(request, options)))
        else:
            options = replace(
                options, forks=stack.enter_context(fork_server(with_dynamo=len(specs) > _MOST_IN_SHORT_RUN))
            )
        backend = stack.enter_context(open_backend(placement, request, options, earlier_run))
        if sanitize:
            check_sanitizer(backend.machine, is_local=not ray)
        if earlier:
            recording = resumed(earlier, backend.machine, specs)
        else:
            cases = list(map(new_case, specs))
            recording = folder.begin(output, "score", backend.machine, cases=cases, sampling=sampling, tracer=tracer)
            stack.enter_context(folder.locked(recording.folder))
        recording = recording.of_code(describe_code(pairing.files, label))
        pending = [case.spec for case in recording.run.cases if case.status == "pending"]
        _listener(Planned(specs=pending, machine=backend.machine))
        lanes = [
            stack.enter_context(closing(ScoringLane(lane))) if isinstance(lane, LocalLane) else lane
            for lane in backend.lanes
        ]
        by_default = Jobs() if ray else default_jobs(backend.machine, pending, len(lanes))
        side_by_side = Jobs(jobs) if jobs else by_default
        if ahead and side_by_side.count > 1 and ahead.device == backend.machine.device:
            cast(ScoringLane, lanes[0]).adopt(ahead)
        elif ahead:
            ahead.close()
        dispatcher = Dispatcher(recording, lanes, pairing.remarks, _listener, tolerances, side_by_side)
        recording = dispatcher.run()
    result = judge_run(recording, tolerances, dispatcher.judged)
    if dispatcher.interrupted:
        raise Interrupted(result)
    return result
