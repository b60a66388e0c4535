"""The judges' processes, and a lane that lends one to each candidate's worker."""

import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from profharness.model.errors import JudgeDied
from profharness.model.protocol.messages import JUDGEMENT_FILE, Job, Judgement, Listener
from profharness.model.request.scoring import Scoring
from profharness.model.request.spec import CaseSpec, Request
from profharness.model.stored.evidence import CandidateFacts, Case
from profharness.run.lanes import WorkerOptions
from profharness.run.lanes.first_worker import FirstWorker, likely_device
from profharness.run.lanes.local import Companion, LocalLane
from profharness.run.supervisor import WorkerOutcome
from profharness.run.turns import Seat
from profharness.tools.entry_points import EntryPoint
from profharness.tools.fork_server import ForkServer, started
from profharness.tools.interrupts import Interrupts
from profharness.tools.processes import scratch_folder, send_signal
from profharness.tools.sockets import wait_until_listening

_POLL_S, _MOST_FINISHING_S = 0.005, 30.0


class JudgeProcess:
    """It serves one problem after another, until one of them changes the process. It is not traced."""

    def __init__(
        self, device: str, forks: ForkServer | None, variables: Mapping[str, str], parent: Path | None
    ) -> None:
        self._is_changed, self.problem = False, ""
        """The last one that it served."""
        self.is_for_one_candidate = False
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder(forks.folder if forks else parent))
            self.socket = scratch / "judge"
            command, log = [*EntryPoint.JUDGE.command(), str(self.socket), device], Path(os.devnull)
            self._process = stack.enter_context(
                started(EntryPoint.JUDGE, command, log, Path.cwd(), variables, scratch, forks)
            )
            self._running = stack.pop_all()

    def wait_until_ready(self) -> None:
        wait_until_listening(self.socket, self._process)

    @property
    def pid(self) -> int:
        return self._process.pid

    def can_serve(self, problem: str) -> bool:
        return self._process.poll() is None and (problem == self.problem or not self._is_changed)

    def judgement(self, seat: Seat, interrupts: Interrupts) -> Judgement | None:
        """Wait until it has noticed that the worker has ended, and has freed its memory."""
        file, left_s = self.socket.with_name(JUDGEMENT_FILE), _MOST_FINISHING_S
        while not file.exists() and self._process.poll() is None and left_s > 0 and interrupts.count < 2:
            time.sleep(_POLL_S)
            left_s -= 0 if seat.is_suspended else _POLL_S
        if not file.exists():
            return None
        judgement = Judgement.model_validate_json(file.read_bytes())
        file.unlink()
        self._is_changed = judgement.is_changed
        if self.is_for_one_candidate and not judgement.needs_own_weights:
            self._is_changed, self.problem = True, ""
            self.ask_to_end()  # it then gives up its CUDA context while the worker does
        return judgement

    def ask_to_end(self) -> None:
        if self._process.poll() is None:
            send_signal(self._process.pid, signal.SIGTERM)

    def close(self) -> None:
        self._running.close()


class _Judging(Companion):
    def __init__(self, borrow: Callable[[], JudgeProcess]) -> None:
        self._borrow, self.is_sound = borrow, False
        self.judge: JudgeProcess | None = None

    def start(self, job: Job) -> tuple[Job, list[int]]:
        self.judge, self._spec = self._borrow(), job.cases[0]
        self.judge.wait_until_ready()
        return job.model_copy(update={"judge_socket": str(self.judge.socket)}), [self.judge.pid]

    def finish(self, outcome: WorkerOutcome, seat: Seat, interrupts: Interrupts) -> None:
        assert self.judge
        spec, may_answer = self._spec, outcome.has_met_judge and outcome.ending != "reference failed"
        judgement = self.judge.judgement(seat, interrupts) if may_answer else None
        self.is_sound = bool(judgement and judgement.is_sound)
        outcome.replaced = []
        if judgement and judgement.needs_own_weights:
            outcome.ended, outcome.replaced = [], [(spec.id, [spec.model_copy(update={"keeps_own_weights": True})])]
        elif judgement or not outcome.measured:
            outcome.ended = [_judged(case, spec, judgement or Judgement()) for case in outcome.ended]
        else:
            outcome.ended = [Case(spec=spec, status="skipped", ending=JudgeDied.ending, reason=str(JudgeDied()))]


class HeadStart:
    """A worker and a judge that import torch beside a run's first worker. For one candidate, that beats forking."""

    def __init__(self, request: Request, options: WorkerOptions) -> None:
        self.device = likely_device(request.device)
        self.worker, self.judge = FirstWorker(request, options), JudgeProcess(self.device, None, {}, None)
        self.judge.is_for_one_candidate = True

    def close(self) -> None:
        self.worker.close()
        self.judge.close()


class ScoringLane:
    """A local lane that keeps the judges' processes running from one candidate to the next."""

    def __init__(self, lane: LocalLane, most_warm: int = 0) -> None:
        """Up to `most_warm` processes keep their problem built, before one is taken for another problem."""
        self.lane, self.name, self._most_warm = lane, lane.name, most_warm
        self._idle: list[JudgeProcess] = []
        self._started = self._ended = 0
        self._lock = threading.Lock()

    def adopt(self, ahead: HeadStart) -> None:
        """Wait until those processes have started, since that would disturb a timing, and use them first."""
        ahead.worker.plan()
        ahead.judge.wait_until_ready()
        self.lane.first_workers.append(ahead.worker)
        self._idle, self._started = [*self._idle, ahead.judge], self._started + 1

    def work(self, job: Job, folder: Path, number: int, listener: Listener, interrupts: Interrupts) -> WorkerOutcome:
        outcome = self._work(job, folder, number, listener, interrupts)
        is_short = job.side_by_side == 1 and any(case.ending == "out of memory" for case in outcome.ended)
        if is_short and job.cases[0].scoring and self._end_idle(but=_problem_of(job.cases[0].scoring)):
            return self._work(job, folder, number, listener, interrupts)
        return outcome

    def _end_idle(self, but: str) -> bool:
        """End the other problems' judges, and return whether there were any."""
        with self._lock:
            others = [one for one in self._idle if one.problem != but]
            self._idle = [one for one in self._idle if one.problem == but]
        for one in others:
            self._give_back(one, is_sound=False)
        return bool(others)

    def _work(self, job: Job, folder: Path, number: int, listener: Listener, interrupts: Interrupts) -> WorkerOutcome:
        scoring, ended_before = job.cases[0].scoring, self._ended
        if not scoring:
            return self.lane.work(job, folder, number, listener, interrupts)
        judging = _Judging(lambda: self._borrow(_problem_of(scoring)))
        try:
            outcome = self.lane.work(job, folder, number, listener, interrupts, judging if scoring.candidate else None)
            # The judges are idle or suspended while anything is timed, so they do not count as other users of the GPU.
            outcome.ended = [case.with_fewer_neighbours(self._started - ended_before) for case in outcome.ended]
            return outcome
        finally:
            if judging.judge:
                self._give_back(judging.judge, is_sound=judging.is_sound)

    def _give_back(self, judge: JudgeProcess, *, is_sound: bool) -> None:
        if not is_sound:
            judge.close()
        with self._lock:
            self._idle += [judge] * is_sound
            self._ended += not is_sound

    def _borrow(self, problem: str) -> JudgeProcess:
        """Prefer a process that has the problem built, then a new one, and then the one that has been idle longest."""
        with self._lock:
            usable = [one for one in self._idle if one.can_serve(problem)]
            found, useless = next((one for one in usable if one.problem == problem), None), []
            if not found and self._started - self._ended >= self._most_warm:
                found, useless = next(iter(usable), None), [one for one in self._idle if one not in usable]
            self._idle = [one for one in self._idle if one is not found and one not in useless]
            self._started += not found
        for one in useless:
            self._give_back(one, is_sound=False)
        lane = self.lane
        judge = found or JudgeProcess(lane.device, lane.options.forks, lane.environment, lane.scratch_parent)
        judge.problem = problem
        return judge

    def close(self) -> None:
        for judge in self._idle:  # each takes a while to give up its CUDA context, so they all begin at once
            judge.ask_to_end()
        while self._idle:
            self._idle.pop().close()


def _problem_of(scoring: Scoring) -> str:
    return f"{scoring.task.path} {scoring.task.digest}"


def _judged(case: Case, spec: CaseSpec, judgement: Judgement) -> Case:
    """Return the case with the judge's evidence. Of the worker's own, only what needs its process is believed."""
    results = judgement.results if case.ending == "illegal access" else None
    case = case.model_copy(update={"spec": spec, "results": results})
    if not (evidence := case.evidence):
        return case
    own = evidence.candidate or CandidateFacts()
    return case.with_evidence(
        subject="variant",
        results=judgement.results,
        tolerance=judgement.tolerance,
        candidate=judgement.facts.model_copy(
            update={"patched": own.patched, "failed_extensions": own.failed_extensions}
        ),
        failures=evidence.failures | ({"results": judgement.failure} if judgement.failure else {}),
        tried=list(dict.fromkeys([*evidence.tried, "results", "candidate"])),
    )
