"""How the workers of one device take turns: any number may build and compile at once, but one samples alone.

It is a readers-writer lock that is polled, since a supervisor must go on watching its worker while that waits. A
sampler waits for the workers that use the device. Those that work only on the host are suspended until it is done.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import psutil

from profharness.tools.suspending import resume, suspend_descendants

_State = Literal["waiting", "on the device", "on the host"]


class Seat:
    """One worker's place in the queue. From a request until its grant, the worker does nothing."""

    def __init__(self, queue: list["Seat"], changed: threading.Condition) -> None:
        self._queue, self._changed = queue, changed
        self._state: _State = "waiting"
        self._alone = self._was_on_host = False
        self._root = 0
        self._suspended: list[psutil.Process] = []
        self.has_context = False
        """Whether the worker has set the device up, as of when it last left it."""
        self.had_company = False
        """Whether it has ever run at the same time as another."""

    @property
    def is_suspended(self) -> bool:
        return bool(self._suspended)

    def request(self, *, alone: bool) -> None:
        """Give up the present turn, and ask for one alone or beside the others."""
        with self._changed:
            self._was_on_host = self._state == "on the host"
            self._state, self._alone = "waiting", alone
            self._queue.remove(self)
            self._queue.append(self)
            self._announce()

    def leave_device(self, root: int) -> None:
        """Note that the descendants of the process `root` work only on the host, until the next request."""
        with self._changed:
            self._state, self._root = "on the host", root
            self._announce()

    def keep_running(self) -> None:
        """Make samplers wait for this seat, whose worker has ended and whose files are still to be stored."""
        with self._changed:
            if self._state == "on the host" and not self._suspended:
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
                    seat._suspended = processes
            self._state = "on the device"
            return True

    def other_contexts(self) -> int:
        """Return how many other workers have set the device up, so that NVML lists them."""
        with self._changed:
            return sum(seat.has_context for seat in self._queue if seat is not self)

    def _is_due(self) -> bool:
        on_device = [seat for seat in self._queue if seat._state == "on the device"]
        first_alone = next((seat for seat in self._queue if seat._alone), None)
        if self._alone:
            return first_alone is self and not on_device
        # One that is back from the host joins those that still run, since they may be waiting for a file of its.
        return first_alone is None or (self._was_on_host and bool(on_device) and first_alone not in on_device)

    def _resume(self) -> None:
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
