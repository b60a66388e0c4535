"""How the workers of one device take turns: any number may build and compile at once, but one samples alone.

It is a readers-writer lock that is polled, since a supervisor must go on watching its worker while that waits. A
sampler waits for the workers that use the device. Those that compile, or work only on the host, are suspended until it
is done.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import psutil

from profharness.model.protocol.messages import Grant
from profharness.tools.suspending import resume, suspend_descendants

_State = Literal["waiting", "on the device", "suspendable"]


class Seat:
    """One worker's place in the queue. From a request until its grant, the worker does nothing."""

    def __init__(self, queue: list["Seat"], changed: threading.Condition) -> None:
        self._queue, self._changed = queue, changed
        self._state: _State = "waiting"
        self._alone = self._was_suspendable = self._may_suspend = False
        self._suspended_at = self._suspended_s = 0.0
        self._spared_until = 0.0
        """Until then a sampler waits for this seat, although it may be suspended."""
        self._root = 0
        self._suspended: list[psutil.Process] = []
        self.has_context = False
        """Whether the worker has set the device up, as of when it last left it."""
        self.had_company = False
        """Whether it has ever run at the same time as another."""

    @property
    def is_suspended(self) -> bool:
        return bool(self._suspended)

    def request(self, *, alone: bool, may_suspend: bool = True) -> None:
        """Give up the present turn, and ask for one alone or beside the others."""
        with self._changed:
            self._count_suspension()
            self._was_suspendable = self._state == "suspendable"
            self._state, self._alone, self._may_suspend = "waiting", alone, may_suspend
            if alone:
                self._spared_until = 0.0
            self._queue.remove(self)
            self._queue.append(self)
            self._announce()

    def allow_suspension(self, root: int, after_s: float = 0) -> None:
        """Let samplers suspend the descendants of the process `root`, from that much later until the next request."""
        with self._changed:
            self._state, self._root, self._spared_until = "suspendable", root, time.monotonic() + after_s
            self._announce()

    def keep_running(self) -> None:
        """Make samplers wait for this seat, whose worker has ended and whose files are still to be stored."""
        with self._changed:
            if self._state == "suspendable" and not self._suspended:
                self._state = "on the device"

    def try_grant(self, patience_s: float = 0) -> bool:
        """Grant the request if its turn comes within that time. Those who want the device alone go first, in order."""
        with self._changed:
            if not self._changed.wait_for(self._is_due, patience_s):
                return False
            self._resume()
            running = [seat for seat in self._queue if seat._state != "waiting"]
            for seat in running:
                seat.had_company = self.had_company = True
            if self._alone:
                working = [seat for seat in running if not seat._suspended]
                for seat, processes in zip(working, suspend_descendants([seat._root for seat in working]), strict=True):
                    seat._suspended, seat._suspended_at = processes, time.monotonic()
            self._state, self._spared_until = "on the device", 0.0
            return True

    def grant(self, number: int) -> Grant:
        """Return the reply to the request that has just been granted."""
        with self._changed:
            others = [seat for seat in self._queue if seat.has_context and seat is not self]
            has_suspended = self._alone and any(seat._state == "suspendable" for seat in others)
            return Grant(
                number=number, other_contexts=len(others), has_suspended=has_suspended, suspended_s=self._suspended_s
            )

    def _is_due(self) -> bool:
        first_alone = next((seat for seat in self._queue if seat._alone), None)
        if first_alone is None:
            return True
        in_the_way = ("on the device",) if first_alone._may_suspend else ("on the device", "suspendable")
        now = time.monotonic()
        awaited = [seat for seat in self._queue if seat._state in in_the_way or now < seat._spared_until]
        if self._alone:
            return first_alone is self and not awaited
        # One that was compiling joins those that still run, since they may be waiting for a file of its.
        return self._was_suspendable and bool(awaited) and first_alone not in awaited

    def _count_suspension(self) -> None:
        if self._suspended and self._state == "suspendable":
            self._suspended_s += time.monotonic() - self._suspended_at

    def _resume(self) -> None:
        self._count_suspension()
        resume(self._suspended)
        self._suspended = []

    def _announce(self) -> None:
        """Wake the waiting seats, and let the suspended ones go on unless a sampler runs or is about to."""
        first_alone = next((seat for seat in self._queue if seat._alone), None)
        if not (first_alone and (first_alone._state != "waiting" or first_alone._is_due())):
            for seat in self._queue:
                seat._resume()
        self._changed.notify_all()


class Turns:
    def __init__(self) -> None:
        self._queue: list[Seat] = []
        self._changed = threading.Condition()

    @contextmanager
    def seat(self) -> Iterator[Seat]:
        """Yield the seat of a worker that is waiting to start beside the others."""
        seat = Seat(self._queue, self._changed)
        with self._changed:
            self._queue.append(seat)
        try:
            yield seat
        finally:
            with self._changed:
                self._queue.remove(seat)
                seat._announce()
