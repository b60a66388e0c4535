"""The process that the tracer follows.

Wall time is untraced only before a process's first capture, and ending one takes over a second. So a
worker prepares as many cases as it safely can, makes one capture of them all, and exits. The cases that it does not
report as ended stay pending, for the next worker.
"""

import gc
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch

from profharness.measure import executors
from profharness.measure.batch import MOST_CASES, Batch
from profharness.measure.case_queue import CaseQueue
from profharness.measure.environment.allocator import replaces_allocator
from profharness.measure.environment.native_tuners import NativeTuners
from profharness.measure.environment.process_state import ProcessState
from profharness.measure.environment.torch_settings import TorchSettings, compiler_state
from profharness.measure.forks import exit_if_forked
from profharness.measure.journal import Journal
from profharness.measure.procedure import PreparedCase, measure_case
from profharness.measure.stages.build import WorkerContext
from profharness.measure.stages.checking import IllegalAccess
from profharness.measure.step import loading
from profharness.measure.stop_request import StopRequest
from profharness.measure.timing.calibration import calibrated_capture
from profharness.measure.tracebacks import describe, ending_of
from profharness.measure.tracers import RECORDERS
from profharness.measure.turn import SharedTurn, Turn
from profharness.model.errors import NotApplicable
from profharness.model.protocol.messages import PREPARING, TRACING, Job, OnGpu, Opening
from profharness.model.request.spec import CaseSpec, Sampling
from profharness.model.stored.evidence import Case, Status
from profharness.model.workload import Call, Step


class Worker:
    def __init__(self, job: Job, journal: Journal, context: WorkerContext) -> None:
        self._job, self._journal = job, journal
        self._queue = CaseQueue(job, journal)
        self._device = torch.device(job.device)
        assert context.tuners
        jobs = job.side_by_side
        self._turn = SharedTurn(journal, context.timer, jobs, context.tuners) if jobs > 1 else Turn()
        if jobs > 1 and context.monitor and (uuid := context.monitor.uuid()):
            journal.send(OnGpu(uuid=uuid))
        self._context = replace(context, run_id=job.run_id, sampling=job.sampling, turn=self._turn)
        self._timer = context.timer
        loading.load_source(job.cases[0].source)
        journal.note_imports()
        self._missing = cache(partial(executors.why_missing, device=self._device))
        names = dict.fromkeys(spec.executor for spec in job.cases[:MOST_CASES] if not spec.is_reference)
        for name in filter(executors.is_registered, names):  # importing one must not count against a case's timeout
            self._missing(name)
        if any(spec.pass_name in ("backward", "train") for spec in job.cases):
            # The first backward pass imports SymPy, which would otherwise count as the first case's compile time.
            with torch.inference_mode(False):  # it also enables gradients, which the workload's file may have disabled
                torch.ones(1, requires_grad=True).neg().backward(torch.ones(1))
        self._process = ProcessState(self._device)
        self._batch, self._stop = Batch(self._context, job.side_by_side), StopRequest()
        gc.freeze()

    def prepare_batch(self) -> None:
        for _ in range(MOST_CASES):
            is_fit = self._prepare(self._queue.pop())
            if not is_fit or not self._queue or self._stop.received or self._batch.is_out_of_memory:
                break
            if self._batch.is_out_of_time and not self._job.after_interrupt:
                break

    def _prepare(self, spec: CaseSpec) -> bool:
        """Add the case to the batch, and return whether the process is still fit for another."""
        self._journal.working(spec.id, PREPARING)
        state_before, prepared = compiler_state(), None
        self._spec, self._is_fit = spec, True
        try:
            with self._stop.interrupting():
                self._turn.begin_case(partial(self._source_text, spec))
                gc.collect()  # what a failed case left would otherwise be freed during this one, and lower its peak
                if prepared := self._measured(spec, self._timer.allocated_bytes()):
                    self._timer.synchronize()
                is_fit = self._is_fit and not (
                    prepared and (prepared.built.shares_compiled_code or self._spec.isolated)
                )
        except BaseException as error:
            exit_if_forked(error)
            if not self._stop.received:  # a compiler may have turned the interrupt into an error of its own
                self._fail(self._spec, error, shares_memory=bool(self._batch))
            is_fit, prepared = compiler_state() == state_before, None
        self._turn.resume()
        return self._admit(prepared) and is_fit

    def _source_text(self, spec: CaseSpec) -> str:
        return Path(spec.source).read_text("utf-8", "replace") if Path(spec.source).is_absolute() else ""

    def _measured(self, spec: CaseSpec, allocated: int) -> PreparedCase | None:
        """Build the workload, which may turn the case into another, and measure all that needs no tracer."""
        state_before, workload = compiler_state(), self._build(spec)
        self._journal.note_imports()
        self._is_fit = compiler_state() == state_before
        if workload is None or not (expanded := self._queue.expand(spec, workload)):
            return None
        self._spec, alone = expanded, not self._batch and self._job.side_by_side == 1
        self._journal.working(expanded.id, PREPARING)
        return measure_case(expanded, workload, self._context, allocated_by_others=allocated, alone=alone)

    def _is_intact(self) -> bool:
        return self._process.restore()

    def _build(self, spec: CaseSpec) -> Call | Step | None:
        """Build the case's workload, or report that its executor is missing and return None.

        A `Step` needs no executor, and only building a workload shows that it is one.
        """
        if not (missing := self._missing(spec.executor)):
            return loading.build(spec, self._device)
        if not spec.required and self._queue.is_known_step(spec):
            self._queue.replace(spec, [])
            return None
        if not spec.required and not self._queue.is_known_call(spec):
            with suppress(Exception):
                if isinstance(workload := loading.build(spec, self._device), Step):
                    return workload
        status: Status = "failed" if spec.required else "skipped"
        self._journal.ended(Case(spec=spec, status=status, ending="not applicable", reason=missing))
        return None

    def _admit(self, prepared: PreparedCase | None) -> bool:
        """Add the case that has just run, if it succeeded, and return whether it left the process as it found it.

        If it did not, the batch's other cases are left for a new worker, and this one is measured alone.
        """
        settings, has_others = TorchSettings(), bool(self._batch)
        is_intact = self._is_intact()
        if not is_intact:
            self._batch.clear()
        if prepared and has_others and not is_intact:
            self._isolate(prepared.built.spec)
        elif prepared:
            self._batch.add(prepared, settings)
            self._journal.prepared(prepared.built.spec.id)
        return is_intact

    def capture_batch(self) -> None:
        self._journal.working(None, "starting the trace")
        if not self._batch:
            return
        self._turn.take()
        with calibrated_capture(self._timer, self._job.run_id) as calibration_us:
            self._journal.calibrated(calibration_us)
            for prepared, settings in self._batch:
                self._journal.working(prepared.built.spec.id, TRACING)
                gc.collect()
                gc.freeze()  # or each collection among the samples would go through the earlier cases' evidence
                try:
                    with settings.applied():
                        case = self._turn.without_own_workers(prepared.finish())
                    self._journal.ended(case, prepared.built.generated_code())
                except BaseException as error:
                    exit_if_forked(error)
                    self._fail(prepared.built.spec, error, shares_memory=len(self._batch) > 1)
                    if not self._process.restore():
                        break
            self._journal.working(None, "exporting the trace")
            self._turn.share()

    def _fail(self, spec: CaseSpec, error: BaseException, *, shares_memory: bool) -> None:
        if shares_memory and isinstance(error, torch.OutOfMemoryError):  # it may fit in a worker of its own
            self._isolate(spec)
        elif isinstance(error, IllegalAccess):
            self._journal.ended(
                Case(spec=spec, status="failed", ending=error.ending, reason=str(error), results=error.results)
            )
        else:
            status: Status = "skipped" if isinstance(error, NotApplicable) else "failed"
            self._journal.ended(Case(spec=spec, status=status, ending=ending_of(error), reason=describe(error)))

    def _isolate(self, spec: CaseSpec) -> None:
        self._journal.replaced(spec.id, [spec.model_copy(update={"isolated": True})])


def open_context(task: Job | Opening, scratch: Path) -> WorkerContext:
    """Set the device up. The run's id and its rule for sampling are filled in when the job is known."""
    if isinstance(task, Job) and replaces_allocator(task.cases[0].source):
        loading.load_source(task.cases[0].source)
    device = torch.device(task.device)
    context = WorkerContext.open("", device, RECORDERS[task.tracer](device, scratch), Sampling())
    return replace(context, tuners=NativeTuners())
