"""A lane on this machine."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from profharness.model.protocol.messages import Job, Listener
from profharness.run.lanes import WorkerOptions
from profharness.run.lanes.first_worker import FirstWorker
from profharness.run.supervisor import Supervisor, WorkerOutcome
from profharness.run.turns import Seat, Turns
from profharness.run.worker_process import WorkerProcess, start_worker
from profharness.store.folder import keep_files
from profharness.tools.interrupts import Interrupts

_POLL_S = 0.1


class Companion:
    """Other processes that work with a worker, and that are suspended with it."""

    def start(self, job: Job) -> tuple[Job, list[int]]:
        """Return the job as the worker gets it, and those processes' reapers. Nothing is timed meanwhile."""
        return job, []

    def finish(self, outcome: WorkerOutcome, seat: Seat, interrupts: Interrupts) -> None:
        """Wait for them once the worker has ended, and add to its outcome."""


@dataclass(frozen=True, eq=False)
class LocalLane:
    """Runs each worker as a child of this process."""

    name: str
    device: str
    """The device's name inside the worker, where `environment` may hide the other GPUs."""
    options: WorkerOptions
    environment: Mapping[str, str] = field(default_factory=dict)
    scratch_parent: Path | None = None
    first_workers: list[FirstWorker] = field(default_factory=list)
    """They were started ahead, and take the lane's first jobs, unless the lane has variables of its own."""
    turns: Turns = field(default_factory=Turns, init=False)

    def work(
        self,
        job: Job,
        folder: Path,
        number: int,
        listener: Listener,
        interrupts: Interrupts,
        companion: Companion | None = None,
    ) -> WorkerOutcome:
        options = self.options
        cwd = str(options.workspace.cwd or job.cwd)
        job = job.model_copy(update={"device": self.device, "supervisor_pid": os.getpid(), "cwd": cwd})
        with self.turns.seat() as seat:
            while not seat.try_grant(_POLL_S):  # starting a worker would disturb one that is sampling
                if interrupts.count > job.after_interrupt:
                    return WorkerOutcome(interrupted=True)
            companion = companion or Companion()
            job, roots = companion.start(job)
            with self._worker_for(job) as worker:
                seat.allow_suspension(worker.process.pid, *roots)
                outcome = Supervisor(job, worker, seat, options.timeout_s, listener, interrupts).run()
                companion.finish(outcome, seat, interrupts)
                seat.keep_running()
                has_trace = bool(outcome.measured)
                outcome.remarks += keep_files(
                    worker.scratch, folder, number, options.tracer, trace=has_trace, report=options.keep_report
                )
        return outcome

    @contextmanager
    def _worker_for(self, job: Job) -> Iterator[WorkerProcess]:
        for first in () if self.environment else self.first_workers:
            with first.taken() as waiting:
                if waiting:
                    waiting.give(job)
                    yield waiting
                    return
        options = self.options
        workspace = replace(options.workspace, variables={**options.workspace.variables, **self.environment})
        with start_worker(job, options.tracer, options.forks, workspace, self.scratch_parent) as worker:
            yield worker
