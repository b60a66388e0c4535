"""Following one worker until it ends."""

import math
import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from profharness.model.ending import Ending
from profharness.model.errors import ReferenceFailed
from profharness.model.protocol.messages import (
    INTERRUPTED,
    JOURNAL_FILE,
    PREPARING,
    TRACER_LOG_FILE,
    AwaitingJudge,
    Calibrated,
    Confined,
    Ended,
    Finished,
    Imported,
    Job,
    LeftOut,
    Listener,
    Message,
    OnGpu,
    Prepared,
    Replaced,
    Started,
    Waiting,
    Working,
    parse_message,
)
from profharness.model.reasons import with_output
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case
from profharness.run.turns import Seat
from profharness.run.worker_output import WorkerOutput
from profharness.run.worker_process import WorkerProcess
from profharness.tools.confinement.limits import Limits
from profharness.tools.fork_server import ForkedProcess
from profharness.tools.interrupts import Interrupts
from profharness.tools.logs import tail
from profharness.tools.processes import STARTUP_S, describe_exit, send_signal

_POLL_S, _IDLE_POLL_S = 0.01, 0.1
_STARTING, _WAITING = "starting", "waiting for its turn"
# A worker that is in native code does not see an interrupt until the call returns, and it may never return.
_LEAST_NOTICE_S, _MOST_NOTICE_S = 2.0, 20.0
_FEWEST_CALLS, _LEAST_CALL_S = 40, 2.0
_REFUSED = re.compile(r"Permission denied|not permitted|Connection refused|gaierror|name resolution|cross-device link")
_CONFINED = (
    "A candidate is confined: it can write only in its working folder, its home and its temporary folder, has no "
    "network, and cannot signal other processes. --no-confine lifts that."
)


@dataclass
class WorkerOutcome:
    """Everything that one worker reported, and how it ended."""

    replaced: list[tuple[str, list[CaseSpec]]] = field(default_factory=list)
    ended: list[Case] = field(default_factory=list)
    code: dict[str, dict[str, str]] = field(default_factory=dict)
    calibration_us: list[float] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    finished: bool = False
    """Whether the worker ended its capture. If it did not, the trace lacks the newest records."""
    prepared: list[str] = field(default_factory=list)
    """The ids of the cases that were ready to be traced, whether or not they then were."""
    crashed_case: str | None = None
    """The case that the worker was on when it died, if it was on one."""
    problem: str | None = None
    ending: Ending = "crashed"
    """How the cases end that the problem is put down to."""
    is_own_doing: bool = False
    """Whether a candidate ran out of time or passed a limit, in a way that other workers cannot have caused."""
    has_met_judge: bool = False
    was_disturbed: bool = False
    """Whether other workers ran while this one took the device to be its own."""
    interrupted: bool = False
    had_company: bool = False
    """Whether other workers of its device ran while it built and compiled."""
    left_out: set[tuple[str, str]] = field(default_factory=set)
    files: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def measured(self) -> list[Case]:
        return [case for case in self.ended if case.status == "measured" and self.finished]


class Supervisor:
    """Reads one worker's journal, and stops it on a timeout or an interrupt."""

    def __init__(
        self, job: Job, worker: WorkerProcess, seat: Seat, timeout_s: float, listener: Listener, interrupts: Interrupts
    ) -> None:
        self._seat = seat
        self._waiting: Waiting | None = None
        self._limits: Limits | None = None
        self._job, self._worker, self._timeout_s, self._listener = job, worker, timeout_s, listener
        self._scratch, self._interrupts = worker.scratch, interrupts
        self._outcome, self._output = WorkerOutcome(), WorkerOutput(worker.scratch)
        self._pid = self._bytes_read = 0
        self._working = Working(doing=_STARTING)
        self._phase = "start-up", worker.started
        self._deadline = time.monotonic() + max(timeout_s, STARTUP_S)
        self._candidate_left_s: float | None = None
        """What remains of a candidate's time, while its worker waits for the judge."""

    def run(self) -> WorkerOutcome:
        """Follow the worker to its end. Its raw files stay in the scratch folder."""
        outcome = self._outcome
        has_exited = self._watch()
        self._worker.end()
        self._read_journal()
        self._seat.free_memory()
        self._begin_phase("")
        outcome.finished &= has_exited  # otherwise the tracer was still writing
        outcome.interrupted = self._interrupts.count > 0  # a job's scheduler may have signalled the worker too
        if self._seat.is_evicted and not outcome.finished:
            self._record_eviction()
        if not (outcome.finished or outcome.interrupted or outcome.problem):
            self._record_death()
        outcome.had_company = self._seat.had_company
        self._output.write_log()
        return outcome

    def _watch(self) -> bool:
        """Wait for the worker, and return whether it ended before its deadline and before a second interrupt."""
        while self._worker.process.poll() is None:
            self._read_journal()
            self._output.trim(self._working.case_id)
            self._seat.watch_memory()
            if self._interrupts.count > 1 or self._seat.is_evicted:
                return False
            if self._interrupts.count and not (self._outcome.interrupted or self._job.after_interrupt):
                self._interrupt()
            if self._limits and not self._seat.is_suspended and (excess := self._limits.exceeded()):
                self._outcome.is_own_doing = True
                self._record_failure(f"was stopped: {excess}, which is the limit for a confined candidate")
                return False
            if self._waiting:
                self._try_to_wake(self._waiting)
                continue
            if self._seat.is_suspended:
                self._sit_out_suspension()
            elif time.monotonic() > self._deadline:
                if not self._is_given_notice:
                    self._record_timeout()
                return False
            else:
                self._worker.wait_for_wake_up(_POLL_S)
                self._give_way_if_stuck()
        return True

    @property
    def _longest_call_s(self) -> float:
        return max(self._timeout_s / _FEWEST_CALLS, _LEAST_CALL_S)

    def _give_way_if_stuck(self) -> None:
        """A candidate may hang while it has the device to itself. If it does finish, its times are of no use."""
        seat = self._seat
        is_stuck = self._job.judge_socket and time.monotonic() - seat.progressed_at > self._longest_call_s
        if is_stuck and seat.holds_others_up and self._candidate_left_s is None:
            self._outcome.was_disturbed = True
            seat.give_way()

    def _record_eviction(self) -> None:
        """The sampler that had it ended says whether that freed the device, at the latest when its turn ends."""
        while self._seat.was_to_blame is None and not self._interrupts.count:
            time.sleep(_IDLE_POLL_S)
        is_in_own_call = self._candidate_left_s is None
        self._outcome.is_own_doing = bool(self._seat.was_to_blame and self._job.judge_socket and is_in_own_call)
        self._outcome.ending = "timed out"
        self._record_failure(
            f"was stopped: one call kept the GPU busy for over {self._longest_call_s:g} s, and the {_FEWEST_CALLS} "
            f"calls of a case would run past the --timeout of {self._timeout_s:g} s"
        )

    def _sit_out_suspension(self) -> None:
        """Sleep a little. The time for which the worker is suspended does not count against its deadline."""
        phase = self._phase[0]
        self._begin_phase(_WAITING)
        self._seat.wait_until_resumed(_IDLE_POLL_S)
        self._deadline += time.monotonic() - self._phase[1]
        self._begin_phase(phase)

    def _try_to_wake(self, waiting: Waiting) -> None:
        """Wake the worker if its turn has come. The time that it waited does not count against its deadline."""
        if self._seat.try_grant(_IDLE_POLL_S):
            self._waiting = None
            self._deadline += time.monotonic() - self._phase[1]
            self._begin_phase(self._phase_of_work)
            self._worker.reply(self._seat.grant(waiting.number, self._longest_call_s).model_dump_json())

    @property
    def _phase_of_work(self) -> str:
        doing = self._working.doing
        return "cases" if self._working.case_id else "start-up" if doing == _STARTING else doing

    def _interrupt(self) -> None:
        """Ask the worker to give up the case that it is preparing, and to trace those that are ready.

        If it does not respond, a new worker must prepare them again. So it is given as long as that would take.
        """
        self._outcome.interrupted, now = True, time.monotonic()
        self._listener(Working(doing=INTERRUPTED))
        if self._working.doing == _STARTING:
            self._deadline = -math.inf
        elif self._working.doing == PREPARING:
            send_signal(self._pid, signal.SIGINT)
            worth_s = now - self._worker.started if self._outcome.prepared else 0
            self._deadline = now + min(max(worth_s, _LEAST_NOTICE_S), _MOST_NOTICE_S)

    @property
    def _is_given_notice(self) -> bool:
        """Whether the deadline is that of an interrupt. Once a worker traces, it has the usual time again."""
        return self._outcome.interrupted and self._working.doing in (_STARTING, PREPARING)

    def _read_journal(self) -> None:
        """Handle the whole lines that the worker has written since the last call."""
        with (self._scratch / JOURNAL_FILE).open("rb") as journal:
            journal.seek(self._bytes_read)
            written = journal.read()  # in one read, since the rest of an unfinished line may arrive at any time
        for line in written.split(b"\n")[:-1]:
            self._handle_message(parse_message(line))
            self._bytes_read += len(line) + 1

    def _handle_message(self, message: Message) -> None:
        outcome, self._seat.progressed_at = self._outcome, time.monotonic()
        match message:
            case Started():
                self._pid = message.pid
            case Working():
                self._working = message
                self._output.follow(message.case_id)
                self._begin_phase(self._phase_of_work)
                if not self._is_given_notice:
                    allowed_s = self._timeout_s if message.case_id else max(self._timeout_s, STARTUP_S)
                    self._deadline = time.monotonic() + allowed_s
            case Waiting():
                self._waiting, self._seat.has_context = message, True
                if message.found_busy:
                    self._seat.evict_a_suspect()
                else:
                    self._seat.request(alone=message.alone, memory_share=message.memory_share)
                self._begin_phase(_WAITING)
            case OnGpu():
                self._seat.gpu_uuid = message.uuid
                return
            case AwaitingJudge():
                outcome.has_met_judge = True
                self._switch_clock(to_judge=message.has_begun)
                return
            case Confined():
                self._limits = self._limits or Limits(self._worker.process.pid, list(map(Path, message.folders)))
                return
            case Replaced():
                outcome.replaced.append((message.case_id, message.specs))
            case Prepared():
                outcome.prepared.append(message.case_id)
            case Imported():
                outcome.files = message.files | outcome.files
            case LeftOut():
                outcome.left_out.add((message.workload, message.variant))
            case Ended():
                outcome.ended.append(self._with_output(message.case))
                outcome.code[message.case.spec.id] = message.code
            case Calibrated():
                outcome.calibration_us = message.calibration_us
            case Finished():
                outcome.finished = True
        self._listener(message)

    def _switch_clock(self, *, to_judge: bool) -> None:
        """Each turn of the judge has the whole timeout to itself, and takes none of the candidate's."""
        now, left_s = time.monotonic(), self._candidate_left_s
        self._candidate_left_s = self._deadline - now if to_judge else None
        if not self._is_given_notice:
            self._deadline = now + (self._timeout_s if left_s is None else left_s)

    def _begin_phase(self, phase: str) -> None:
        """Add the time since the last call to the phase that now ends."""
        (last, since), seconds, now = self._phase, self._outcome.seconds, time.monotonic()
        seconds[last] = round(seconds.get(last, 0) + now - since, 3)
        self._phase = phase, now

    def _dump_stack(self) -> None:
        """Ask the worker's faulthandler to write down where it is stuck."""
        if self._pid:
            send_signal(self._pid, signal.SIGUSR1)
            time.sleep(0.3)

    def _with_output(self, case: Case) -> Case:
        """Return a case that failed with the end of its output added to its reason, and any other as it is."""
        if case.status != "failed":
            return case
        reason = case.reason or ""
        if self._limits and _REFUSED.search(reason):
            reason = f"{reason}\n{_CONFINED}"
        return case.model_copy(update={"reason": with_output(reason, self._output.tail(case.spec.id))})

    def _record_death(self) -> None:
        """It is the harness's own failure if none of the user's code had run, or if the fork server took it along."""
        process = self._worker.process
        self._record_failure(describe_exit(process.poll() or 0))
        if isinstance(process, ForkedProcess) and process.has_lost_server():
            self._outcome.ending, self._outcome.problem = "harness failed", "The harness's fork server died."
        elif not self._pid or (self._job.cases[0].scoring and self._working.doing == _STARTING):
            self._outcome.ending = "harness failed"

    def _record_timeout(self) -> None:
        limit = f"--timeout of {self._timeout_s:g} s" if self._working.case_id else "time allowed"
        if self._candidate_left_s is None:
            self._outcome.is_own_doing = self._is_hung_candidate()
            self._outcome.ending = "timed out" if self._pid else "harness failed"
            self._dump_stack()
            self._record_failure(f"was stopped: it ran past the {limit}")
        else:
            self._outcome.crashed_case = self._working.case_id
            self._outcome.ending = "reference failed"
            self._outcome.problem = str(ReferenceFailed(f"It did not answer within the {limit}."))

    def _is_hung_candidate(self) -> bool:
        """Others can slow a candidate down much only if it runs a compiler, or if there is not a core for each."""
        if self._job.judge_socket and self._pid and self._job.side_by_side <= len(os.sched_getaffinity(0)):
            with suppress(psutil.Error):
                return not psutil.Process(self._pid).children()
        return False

    def _record_failure(self, what: str) -> None:
        case_id, doing = self._working.case_id, self._working.doing
        output = self._output.tail(case_id) if self._pid else tail(self._scratch / TRACER_LOG_FILE)
        ending = f"The worker {what}." if case_id else f"The worker was {doing} when it {what}."
        self._outcome.crashed_case = case_id
        self._outcome.problem = with_output(f"{ending}\n{self._output.stack()}", output)
