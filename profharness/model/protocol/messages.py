"""What passes between the supervisor and the processes that import torch."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from profharness.model.record import Record
from profharness.model.request.spec import CaseSpec, Request, Sampling, TracerName
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.evidence import CandidateFacts, Case
from profharness.model.stored.results import CheckedResults
from profharness.model.stored.run import Machine, Run

JOB_FILE = "job.json"
READY_FILE = "ready"
OPENING_FILE = "opening.json"
PLAN_FILE = "plan.json"
REPLIES_FILE = "replies"
JOURNAL_FILE = "journal.jsonl"
WAKE_UP_FILE = "wake-up"
"""A pipe. A byte in it makes the supervisor read the journal at once, because other workers may be waiting for that."""
STACK_FILE = "stack.txt"
KINETO_FILE = "trace.json"
CUPTI_FILE = "trace.npz"
LOG_FILE = "worker.log"
TRACER_LOG_FILE = "tracer.log"
JUDGEMENT_FILE = "judgement.json"
"""Beside a judge's socket, once it is done with a candidate."""
USERS_TMPDIR = "PROFHARNESS_TMPDIR"
PREPARING, TRACING = "preparing", "tracing"
"""The two things that a worker does with a case."""
LISTING = "importing torch and listing the cases"
INTERRUPTED = "interrupted: keeping the cases that are prepared"


def output_file(scratch: Path, case_id: str | None) -> Path:
    """Return the file that holds what a worker prints during a case, or with None, outside any case."""
    return scratch / f"output-{hashlib.sha256((case_id or '').encode()).hexdigest()[:16]}.txt"


class Plan(Record):
    """The answer to a `Request`."""

    machine: Machine | None = None
    cases: list[CaseSpec] = []
    error: str | None = None
    exit_code: int = 0
    can_measure: bool = False
    """The worker that made this plan is waiting for a job."""


class DeviceQuery(Record):
    """Asks for a description of some devices, or of every GPU if `names` is empty."""

    names: list[str] = []


class DeviceList(Record):
    """The answer to `DeviceQuery`."""

    machines: list[Machine] = []
    error: str | None = None


class Opening(Record):
    """What a run's first worker is started with, in place of a job: it lists the cases, and is then given one."""

    request: Request
    device: str
    """The device that the tracer was started for."""
    tracer: TracerName
    cwd: str
    supervisor_pid: int
    rehearses: bool = False
    """It has time to spare before its job, in which it can load what the probes need."""
    imports_dynamo: bool = False
    """It imports Dynamo before its job, to be like the fork server's forks."""
    is_spare: bool = False
    """It imports torch, makes `READY_FILE`, and waits until it is given another opening."""


class Job(Record):
    """What one worker is asked to measure."""

    run_id: str
    device: str
    cwd: str
    supervisor_pid: int
    sampling: Sampling
    tracer: TracerName
    select: str | None
    cases: list[CaseSpec]
    known_ids: list[str]
    """The ids of all the run's cases, so that the worker does not add a variant or a `Step` twice."""
    side_by_side: int = 1
    """How many workers may run on the device at once. If there are several, they take turns to time anything."""
    after_interrupt: bool = False
    """The run has been interrupted. This worker measures the cases that the last had prepared and could not trace."""
    judge_socket: str | None = None
    """For a candidate of `score`, where its judge listens."""

    @staticmethod
    def for_run(run: Run, cases: list[CaseSpec], cwd: str, supervisor_pid: int) -> "Job":
        return Job(
            run_id=run.id,
            device=run.machine.device,
            cwd=cwd,
            supervisor_pid=supervisor_pid,
            sampling=run.sampling,
            tracer=run.tracer,
            select=run.select,
            cases=cases,
            known_ids=[case.spec.id for case in run.cases],
        )


class Judgement(Record):
    """What a judge has found out about a candidate. It does not pass through the candidate's process."""

    results: CheckedResults | None = None
    failure: str | None = None
    """Why nothing could be compared."""
    tolerance: ResultTolerance = ResultTolerance()
    facts: CandidateFacts = CandidateFacts()
    needs_own_weights: bool = False
    """The candidate changes its weights as it is built, so it must be measured again without the reference's."""
    is_sound: bool = False
    """The judge can go on to another candidate."""
    is_changed: bool = True
    """The problem has changed the judge's process, which must then serve no other problem."""


class Planned(Record):
    """The cases have been listed. `profile` sends this itself, before any worker starts."""

    kind: Literal["planned"] = "planned"
    machine: Machine
    specs: list[CaseSpec]


class Started(Record):
    """The worker's process is running, and has not yet imported torch."""

    kind: Literal["started"] = "started"
    pid: int


class Working(Record):
    """The worker has begun something new, which restarts its timeout."""

    kind: Literal["working"] = "working"
    doing: str
    case_id: str | None = None
    """None if the work belongs to no case, such as exporting the trace."""
    lane: str = ""
    """Where the worker runs, if the run has several workers at once. Under `-j`, that includes which job it is."""


class Replaced(Record):
    """Building a workload showed that `specs` are to be measured in place of one planned case."""

    kind: Literal["replaced"] = "replaced"
    case_id: str
    specs: list[CaseSpec]


class OnGpu(Record):
    """Which GPU the worker shares with the others."""

    kind: Literal["on GPU"] = "on GPU"
    uuid: str


class Waiting(Record):
    """The worker is idle until its turn comes. The reply is a `Grant`."""

    kind: Literal["waiting"] = "waiting"
    number: int
    alone: bool
    """Whether it needs the device to itself."""
    memory_share: float | None = None
    """The share of the GPU's memory that it needs from now on, if that has changed."""
    found_busy: bool = False
    """It has been given the device, but another process's work there has not ended."""


class Grant(Record):
    """The supervisor's reply when a worker's turn has come."""

    number: int
    """The number of the request."""
    other_contexts: int
    """How many of the run's other workers have set the device up."""
    most_draining_s: float
    """How long to wait for the kernels that the suspended workers had launched. It is 0 if there can be none."""
    clearing_s: float
    """For how long the driver may still be clearing memory that has been freed."""
    suspended_s: float
    """For how long in all the worker has been suspended."""


class AwaitingJudge(Record):
    """A candidate's worker has begun or ended a wait for the judge, which is not the candidate's time."""

    kind: Literal["awaiting judge"] = "awaiting judge"
    has_begun: bool


class Confinement(Record):
    """Where a candidate may write."""

    own_folders: list[Path]
    scratch: Path
    """The harness opens files here afterwards, so no link can be made in it that would lead to another file."""


class Confined(Record):
    """A candidate is about to be imported, and can write only in these folders."""

    kind: Literal["confined"] = "confined"
    folders: list[str]


class Prepared(Record):
    """A case needs only its traced samples."""

    kind: Literal["prepared"] = "prepared"
    case_id: str


class LeftOut(Record):
    """A workload has a variant that `-e` did not name."""

    kind: Literal["left out"] = "left out"
    workload: str
    variant: str


class Imported(Record):
    """The worker has imported further files of the user's, which had these digests."""

    kind: Literal["imported"] = "imported"
    files: dict[str, str]


class Ended(Record):
    """A case was measured, was skipped or failed."""

    kind: Literal["ended"] = "ended"
    case: Case
    code: dict[str, str] = {}
    """The generated code, by file name."""


class Calibrated(Record):
    """The worker has timed the harness's own one-kernel step."""

    kind: Literal["calibrated"] = "calibrated"
    calibration_us: list[float]


class Finished(Record):
    """The worker has ended its capture, so the trace is complete."""

    kind: Literal["finished"] = "finished"


Message = (
    Planned
    | Started
    | Working
    | OnGpu
    | Waiting
    | AwaitingJudge
    | Confined
    | Replaced
    | Prepared
    | LeftOut
    | Imported
    | Ended
    | Calibrated
    | Finished
)
"""A report of progress. A worker writes one on each line of its journal."""

Listener = Callable[[Message], None]


@cache
def _message_adapter() -> TypeAdapter[Message]:
    return TypeAdapter(Annotated[Message, Field(discriminator="kind")])


def parse_message(line: bytes) -> Message:
    """Parse one line of a worker's journal."""
    return _message_adapter().validate_json(line)
