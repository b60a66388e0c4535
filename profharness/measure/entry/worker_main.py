"""The worker's entry point. It sets up the log and the journal before the slow import of torch."""

import _thread
import ctypes
import faulthandler
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from profharness.measure.entry.own_process import importing_torch, open_gpu_meanwhile, set_up_process
from profharness.measure.forks import exit_if_forked
from profharness.measure.journal import Journal
from profharness.measure.tracebacks import describe
from profharness.model.protocol.messages import (
    JOB_FILE,
    OPENING_FILE,
    READY_FILE,
    STACK_FILE,
    USERS_TMPDIR,
    Finished,
    Job,
    Opening,
    Started,
)

if TYPE_CHECKING:
    from profharness.measure.stages.build import WorkerContext


def _die_with(supervisor: psutil.Process) -> None:
    """Exit when the supervisor is gone. Our reaper sees to that too, but Ray kills it along with an actor."""
    try:
        while supervisor.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    finally:
        for child in psutil.Process().children(recursive=True):
            child.kill()
        os._exit(1)


def _read_job(scratch: Path) -> Job:
    return Job.model_validate_json((scratch / JOB_FILE).read_bytes())


def _join_others(job: Job, journal: Journal) -> None:
    """From its first turn on, the other workers count this process among their own on the GPU."""
    if job.side_by_side > 1:
        journal.wait_for_turn(alone=False)


def _work(job: Job, journal: Journal, context: "WorkerContext") -> None:
    from profharness.measure.scoring.worker import BaselineWorker, CandidateWorker
    from profharness.measure.worker import Worker

    kind = CandidateWorker if job.judge_socket else BaselineWorker if job.cases[0].scoring else Worker
    worker = kind(job, journal, context)
    worker.prepare_batch()
    worker.capture_batch()


def _run(task: Job | Opening, journal: Journal, scratch: Path) -> None:
    must_wait_for_gpu = task.is_spare if isinstance(task, Opening) else task.side_by_side > 1
    if not must_wait_for_gpu:
        open_gpu_meanwhile(task.device)
    with importing_torch():
        from profharness.measure.entry.first_plan import plan_first
        from profharness.measure.worker import open_context
    if isinstance(task, Opening) and task.is_spare:
        (scratch / READY_FILE).touch()
        journal.wait_for_reply()
        task = Opening.model_validate_json((scratch / OPENING_FILE).read_bytes())
    os.chdir(task.cwd)
    if isinstance(task, Job):
        _join_others(task, journal)
        _work(task, journal, open_context(task, scratch))
    elif context := plan_first(task, scratch):
        journal.wait_for_reply()
        _join_others(job := _read_job(scratch), journal)
        _work(job, journal, context)


def main() -> None:
    """Run the job, or the opening, that is in the working folder."""
    scratch = Path.cwd()
    opening = scratch / OPENING_FILE
    task = Opening.model_validate_json(opening.read_bytes()) if opening.exists() else _read_job(scratch)
    os.environ["TMPDIR"] = os.environ[USERS_TMPDIR]  # compilers keep their caches there
    if isinstance(task, Job) and task.cases[0].cold_caches:  # such a case has its worker to itself
        for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[name] = str(Path(name.lower()).resolve())
        os.environ |= dict.fromkeys(("TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE"), "0")
    set_up_process()
    journal = Journal(scratch)
    stack = os.open(STACK_FILE, os.O_WRONLY | os.O_CREAT, 0o644)
    faulthandler.enable(stack)
    faulthandler.register(signal.SIGUSR1, stack)
    # `threading` does not list this thread, so the probes do not take it for one of the workload's.
    _thread.start_new_thread(_die_with, (psutil.Process(task.supervisor_pid),))
    journal.send(Started(pid=os.getpid()))
    status = 0
    try:
        _run(task, journal, scratch)
        journal.send(Finished())
    except BaseException as error:
        exit_if_forked(error)
        print(describe(error), file=sys.stderr)
        status = 1
    # Python's own exit would wait for the workload's threads, and take a second to tear down. Nothing is buffered.
    # But nsys saves an open capture in an exit handler of C's. PyDLL keeps Python's threads still while those run.
    if status == 0 and task.tracer == "nsys" and task.device != "cpu":
        ctypes.PyDLL(None).exit(0)
    os._exit(status)
