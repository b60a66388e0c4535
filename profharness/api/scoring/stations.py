"""One device of a `Scorer`'s pool. Each submission is a small run of its own there, beside the others'."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from profharness.model.protocol.messages import Job, Listener
from profharness.model.request.spec import Request
from profharness.run.lanes import Lane, Lost, RemoteLane
from profharness.run.lanes.first_worker import FirstWorker
from profharness.run.lanes.judges import ScoringLane
from profharness.run.lanes.local import LocalLane
from profharness.run.supervisor import WorkerOutcome
from profharness.tools.interrupts import Interrupts

_POLL_S = 0.1


class Station:
    """A lane for several dispatchers at once. A job that is to run alone waits here until the others have ended."""

    def __init__(self, lane: Lane, jobs: int, most_judges: int) -> None:
        self.lane: Lane = ScoringLane(lane, most_judges) if isinstance(lane, LocalLane) else lane
        self.name, self.jobs = lane.name, jobs
        self.is_lost = False
        self._queue: list[Job] = []
        self._changed = threading.Condition()
        self._submissions, self._next_worker = 0, ExitStack()

    def work(self, job: Job, folder: Path, number: int, listener: Listener, interrupts: Interrupts) -> WorkerOutcome:
        try:
            with self._changed:
                self._queue.append(job)
                while not self._changed.wait_for(lambda: self._may_start(job), _POLL_S):
                    if interrupts.count:
                        return WorkerOutcome(interrupted=True)
            return self.lane.work(job, folder, number, listener, interrupts)
        except Lost as loss:
            self.is_lost |= loss.for_good
            raise
        finally:
            with self._changed:
                self._queue.remove(job)
                self._changed.notify_all()

    def _may_start(self, job: Job) -> bool:
        earlier = self._queue[: self._queue.index(job)]
        return not earlier or all(one.side_by_side > 1 for one in (*earlier, job))

    @contextmanager
    def serving(self, next_request: Callable[[], Request | None]) -> Iterator[bool]:
        """Yield whether this is the only submission here. After the last one, a worker may be started ahead."""
        with self._changed:
            self._submissions += 1
            is_only = self._submissions == 1
            if is_only and isinstance(self.lane, ScoringLane):
                for ready in self.lane.lane.first_workers:
                    ready.plan()  # it takes no turns while it starts, so nothing may be timed until it has
        try:
            yield is_only
        finally:
            with self._changed:
                self._submissions -= 1
                if not self._submissions and (request := next_request()):
                    self._start_next_worker(request)

    def _start_next_worker(self, request: Request) -> None:
        if isinstance(self.lane, ScoringLane) and not self.lane.lane.environment:
            self._next_worker.close()
            ready = FirstWorker(request, self.lane.lane.options, rehearses=True)
            self._next_worker.callback(ready.close)
            self.lane.lane.first_workers[:] = [ready]

    @contextmanager
    def with_files(self, files: Sequence[Path], temporary: Path) -> Iterator[None]:
        """Give a cluster's node a submission's files. Those in `temporary` are removed from it afterwards."""
        with self.lane.holding(files, temporary) if isinstance(self.lane, RemoteLane) else nullcontext():
            yield

    def close(self) -> None:
        self._next_worker.close()
        if isinstance(self.lane, ScoringLane):
            self.lane.close()
