"""How the workers of one device take turns: any number may run at once, but one samples alone.

The others are suspended for that, so a sampler waits for none of them. It is a lock that is polled, since a supervisor
must go on watching its worker while that waits. The seats also share out the device's memory.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from profharness.model.protocol.messages import Grant
from profharness.run.clearing import Clearing
from profharness.tools.suspending import has_children, resume, suspend_descendants

_MOST_OVERTAKING_S = 20  # after that, smaller cases no longer take the memory that a larger one waits for
_BRIEF_DRAINING_S = 0.5


class Turns:
    def __init__(self) -> None:
        self.queue: list[Seat] = []
        """In the order of their last requests."""
        self.changed = threading.Condition()
        self.has_stranger = False
        """Whether the device has stayed busy with no worker left to blame. A long wait for it is then of no use."""
        self.clearing = Clearing()

    @contextmanager
    def seat(self) -> Iterator["Seat"]:
        """Yield the seat of a worker that is waiting to start beside the others."""
        seat = Seat(self)
        with self.changed:
            self.queue.append(seat)
        try:
            yield seat
        finally:
            with self.changed:
                self.queue.remove(seat)
                seat.announce()


class Seat:
    """One worker's place in the queue. From a request until its grant, the worker does nothing."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._queue, self._changed = turns, turns.queue, turns.changed
        self._is_waiting, self._alone, self._requested_at = True, False, time.monotonic()
        self._roots: list[int] = []
        """The processes whose descendants a sampler suspends. While there are none, it waits for this seat."""
        self._suspended: list[int] = []
        self._suspended_at = self._suspended_s = 0.0
        self._memory_share = self._wanted_share = 0.0
        self._evicted: Seat | None = None
        self._has_given_up = False
        self.has_context = False
        """Whether the worker has set the device up, or is about to."""
        self.gpu_uuid: str | None = None
        self.had_company = False
        """Whether it has ever run at the same time as another."""
        self.progressed_at = time.monotonic()
        """When the worker last reported anything, as if it had never been suspended."""
        self.is_evicted = False
        """Its worker must be ended, because it may be the one whose kernel keeps the device busy."""
        self.was_to_blame: bool | None = None
        """Whether the device became idle once its worker had been ended."""

    @property
    def is_suspended(self) -> bool:
        return bool(self._suspended)

    @property
    def holds_others_up(self) -> bool:
        return self._alone and not self._is_waiting and len(self._queue) > 1

    def request(self, *, alone: bool, memory_share: float | None = None) -> None:
        """Give up the present turn, and ask for one alone or beside the others, with that share of the memory."""
        with self._changed:
            self._count_suspension()
            self._settle_blame(is_idle=True)
            self._is_waiting, self._alone, self._requested_at = True, alone, time.monotonic()
            self._wanted_share = self._memory_share if memory_share is None else memory_share
            self._queue.remove(self)
            self._queue.append(self)
            self.announce()

    def evict_a_suspect(self) -> None:
        """The device stays busy beside the suspended workers. Have the one ended that has been in a call for longest.

        One that runs a compiler comes last. The turn goes on once that worker has gone.
        """
        with self._changed:
            self._settle_blame(is_idle=False)
            suspects = [seat for seat in self._queue if seat._suspended and not (seat._is_waiting or seat.is_evicted)]
            if suspects and not self._turns.has_stranger:
                self._evicted = min(suspects, key=lambda seat: (has_children(seat._suspended), seat.progressed_at))
                self._evicted.is_evicted = True
            else:
                self._turns.has_stranger = self._has_given_up = True
            self._is_waiting = True

    def _settle_blame(self, *, is_idle: bool) -> None:
        if self._evicted:
            self._evicted.was_to_blame, self._evicted = is_idle, None

    def allow_suspension(self, *roots: int) -> None:
        """Let samplers suspend the descendants of these processes too."""
        with self._changed:
            self._roots += roots
            self.announce()

    def wait_until_resumed(self, patience_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._suspended, patience_s)

    def give_way(self) -> None:
        """Let the others run again, although the worker takes the device to be its own."""
        with self._changed:
            self._alone = False
            self.announce()

    def watch_memory(self) -> None:
        """Note how much of the GPU's memory has been freed, unless there is no other worker to disturb."""
        if self.gpu_uuid and self.had_company:
            self._turns.clearing.watch(self.gpu_uuid)

    def free_memory(self) -> None:
        """The worker has ended."""
        with self._changed:
            self._settle_blame(is_idle=True)
            self._memory_share = self._wanted_share = 0
            self._is_waiting = self._alone = self.has_context = False
            self.announce()

    def keep_running(self) -> None:
        """Make later samplers wait for this seat, whose files are still to be stored."""
        with self._changed:
            self._changed.wait_for(lambda: not self._suspended)
            self._roots = []

    def try_grant(self, patience_s: float = 0) -> bool:
        """Grant the request if its turn comes within that time. Those who want the device alone go first, in order."""
        with self._changed:
            if not self._changed.wait_for(self._is_due, patience_s):
                return False
            self._resume()
            others = [seat for seat in self._queue if seat is not self]
            for seat in (seat for seat in others if not seat._is_waiting):
                seat.had_company = self.had_company = True
            if self._alone:
                working = [seat for seat in others if seat._roots and not seat._suspended]
                for seat, found in zip(working, suspend_descendants([seat._roots for seat in working]), strict=True):
                    seat._suspended, seat._suspended_at = found, time.monotonic()
            self._is_waiting, self._memory_share = False, self._wanted_share
            return True

    def grant(self, number: int, most_draining_s: float) -> Grant:
        """Return the reply to the request that has just been granted."""
        self.watch_memory()
        with self._changed:
            others = [seat for seat in self._queue if seat.has_context and seat is not self]
            may_be_busy = self._evicted or any(not seat._is_waiting for seat in others)
            draining_s = _BRIEF_DRAINING_S if self._evicted or self._turns.has_stranger else most_draining_s
            if self._has_given_up or not (self._alone and may_be_busy):
                draining_s, self._has_given_up = 0, False
            self.progressed_at = time.monotonic() + draining_s
            return Grant(
                number=number,
                other_contexts=len(others),
                most_draining_s=draining_s,
                clearing_s=self._turns.clearing.left_s,
                suspended_s=self._suspended_s,
            )

    def _is_due(self) -> bool:
        first_alone = next((seat for seat in self._queue if seat._alone), None)
        if not self._alone:
            return first_alone is None and self._has_room()
        is_evicting = self._evicted is not None and self._evicted.has_context
        others = (seat for seat in self._queue if seat is not self)
        return first_alone is self and not is_evicting and all(seat._is_waiting or seat._roots for seat in others)

    def _has_room(self) -> bool:
        """If all that hold memory are waiting for more, the first of them goes on regardless."""
        if self._wanted_share <= self._memory_share:
            return True
        wanting = [seat for seat in self._queue if seat._wanted_share > seat._memory_share]
        holders = [seat for seat in self._queue if seat._memory_share]
        if holders and all(seat in wanting for seat in holders):
            return self is holders[0]
        first, held = wanting[0], sorted(seat._memory_share for seat in holders if seat is not self)
        is_in_the_way = self._wanted_share + sum(held[:-1]) + first._wanted_share > 1  # once the largest has ended
        has_waited = time.monotonic() - first._requested_at > _MOST_OVERTAKING_S
        must_queue = self is not first and not self._memory_share and is_in_the_way and has_waited
        return self._wanted_share + sum(held) <= 1 and not must_queue

    def _count_suspension(self) -> None:
        if self._suspended and not self._is_waiting:
            self._suspended_s += (seconds := time.monotonic() - self._suspended_at)
            self.progressed_at += seconds

    def _resume(self) -> None:
        self._count_suspension()
        resume(self._suspended)
        self._suspended = []

    def announce(self) -> None:
        """Wake the waiting seats, and let the suspended ones go on unless a sampler runs or is about to."""
        first_alone = next((seat for seat in self._queue if seat._alone), None)
        if not (first_alone and (not first_alone._is_waiting or first_alone._evicted or first_alone._is_due())):
            for seat in self._queue:
                seat._resume()
        self._changed.notify_all()
