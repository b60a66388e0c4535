"""Sending workers at a run's pending cases until none is left."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profharness.checks.judge import Judge
from profharness.model.evidence import Case
from profharness.model.messages import Job, Message
from profharness.model.result import Tolerances
from profharness.model.run import WorkerRecord
from profharness.model.spec import CaseSpec
from profharness.run.folder import Recording, keep_files, save
from profharness.run.nsys import Nsys
from profharness.run.processes import interrupts_held, scratch_folder
from profharness.run.supervisor import Outcome, Supervisor


@dataclass(frozen=True)
class Settings:
    nsys: Nsys | None
    timeout_s: float
    keep_report: bool


class Campaign:
    def __init__(self, recording: Recording, settings: Settings, listener: Callable[[Message], None]) -> None:
        self._folder, self._settings, self._listener = recording.folder, settings, listener
        self._run = recording.run
        self._cases = {case.spec.id: case for case in self._run.cases}
        self.interrupted = False

    def carry_out(self) -> Recording:
        try:
            while not self.interrupted and (batch := self._next_batch()):
                self._send_worker(batch)
        except KeyboardInterrupt:
            self.interrupted = True
        return Recording(self._folder, self._run)

    def _next_batch(self) -> list[CaseSpec]:
        """Importing a file can change settings for all that follows, so files do not share a worker."""
        pending = [case.spec for case in self._cases.values() if case.status == "pending"]
        if not pending or pending[0].isolated:
            return pending[:1]
        return [spec for spec in pending if spec.source == pending[0].source and not spec.isolated]

    def _send_worker(self, batch: list[CaseSpec]) -> None:
        job = Job.for_run(self._run, batch, str(Path.cwd()), os.getpid())
        with scratch_folder() as scratch:
            self._listener(Message(kind="working", doing="starting a worker"))
            outcome = Supervisor(job, scratch, self._settings.timeout_s, self._listener).run(self._settings.nsys)
            with interrupts_held() as received:
                self._store(outcome, batch, scratch)
        self.interrupted = outcome.interrupted or bool(received)

    def _store(self, outcome: Outcome, batch: list[CaseSpec], scratch: Path) -> None:
        run, before = self._run, dict(self._cases)
        number = max((worker.number for worker in run.workers), default=0) + 1
        worker = WorkerRecord(number=number, calibration_us=outcome.calibration_us, seconds=outcome.seconds)
        measured = [case for case in outcome.ended if case.status == "measured" and outcome.finished]
        remarks = keep_files(scratch, self._folder, number, trace=bool(measured), report=self._settings.keep_report)
        self._absorb(outcome, batch, number)
        recording = Recording(self._folder, run)
        self._accept([recording.keep_code(case, outcome.code[case.spec.id]) for case in measured], worker)
        if self._cases == before and not outcome.interrupted:
            self._fail(batch[0].id, "The worker ended without measuring it.", number)
        cases = list(self._cases.values())
        self._run = run.model_copy(
            update={"workers": [*run.workers, worker], "cases": cases, "remarks": run.remarks + remarks}
        )
        save(self._folder, self._run)

    def _absorb(self, outcome: Outcome, batch: list[CaseSpec], number: int) -> None:
        for case_id, specs in outcome.replaced:
            self._replace(case_id, specs)
        for case in outcome.ended:
            if case.status != "measured":
                self._cases[case.spec.id] = case.model_copy(update={"worker": number})
        if outcome.problem and outcome.casualty:
            self._fail(outcome.casualty, outcome.problem, number)
        elif outcome.problem and not any(case.status == "failed" for case in outcome.ended):
            for spec in batch:  # it died on no case's account, so another worker would die as well
                self._fail(spec.id, outcome.problem, number)

    def _replace(self, case_id: str, specs: list[CaseSpec]) -> None:
        """A case keeps its place, and any that it brings along follow the rest of its group."""
        cases = list(self._cases.values())
        place = list(self._cases).index(case_id)
        cases[place : place + 1] = [Case(spec=spec) for spec in specs[:1]]
        for spec in specs[1:]:
            last = max(index for index, case in enumerate(cases) if case.spec.group == spec.group)
            cases.insert(last + 1, Case(spec=spec))
        self._cases = {case.spec.id: case for case in cases}

    def _accept(self, measured: list[Case], worker: WorkerRecord) -> None:
        judge = None
        if any(case.evidence and case.evidence.timing.gated for case in measured):
            trace = Recording(self._folder, self._run).trace(worker.number)
            judge = Judge(self._run, worker, trace, Tolerances())
        for case in measured:
            if judge and judge.slipped_the_gate(case):
                self._cases[case.spec.id] = Case(spec=case.spec.model_copy(update={"gate": False}))
            else:
                self._cases[case.spec.id] = case.model_copy(update={"worker": worker.number})

    def _fail(self, case_id: str, reason: str, number: int) -> None:
        case = self._cases.get(case_id)
        if case and case.status == "pending":
            self._cases[case_id] = Case(spec=case.spec, status="failed", reason=reason, worker=number)
