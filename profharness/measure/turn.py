"""A worker's side of `-j`: it builds and compiles beside the others, and has the device to itself for any timing."""

import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic
from typing import Any
from unittest.mock import patch

import torch

from profharness.measure import internals
from profharness.measure.journal import Journal
from profharness.measure.timing.timers import Timer
from profharness.model.errors import SetupError
from profharness.model.protocol.messages import Suspendable
from profharness.model.stored.evidence import Case

_BUILD_COMMAND = ["ninja", "-v"]  # how torch builds a C++ or CUDA extension, which can take minutes
_SPARE_BYTES = 1 << 28
_MOST_DRAINING_S = 0.5  # for the kernels that a suspended worker has already launched


def import_compilers() -> None:
    """Import the parts of Dynamo, Inductor and Triton that a `SharedTurn` listens to. That takes seconds."""
    with internals.before_autotuning(lambda: None), internals.before_compiling(lambda: None):
        pass


def release_spare_memory() -> None:
    """Let other processes have the GPU memory that torch has cached, if that is worth the driver's time."""
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # a pluggable allocator has no figures
            if torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > _SPARE_BYTES:
                torch.cuda.empty_cache()


class Turn:
    """The turn of a process that has the device to itself all along, and so never waits."""

    waited_s = 0.0
    """For how long it has waited for a turn, or been suspended."""

    def share(self) -> None:
        """Let the other workers run, and wait until none of them is timing anything."""

    def take(self) -> None:
        """Wait until the other workers are idle, and keep them so."""

    def resume(self) -> None:
        """Wait for leave to run at all, in case an interrupt has cut a wait short."""

    def allow_suspension(self, after_s: float = 0) -> None:
        """Let the process be suspended whenever another one samples, from that much later until its next turn."""

    @contextmanager
    def on_host(self, after_s: float = 0) -> Iterator[None]:
        """Run a block that works mostly on the host, and for which a sampler need wait only `after_s`."""
        yield

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        """Wrap a warm-up iteration, so that it compiles beside the others and the next has the device to itself."""
        return iteration_us

    def without_own_workers(self, case: Case) -> Case:
        """Take the run's idle workers off the count of other processes on the GPU."""
        return case


class SharedTurn(Turn):
    def __init__(self, journal: Journal, timer: Timer) -> None:
        self._journal, self._timer = journal, timer
        self._alone: bool | None = False
        """None while it waits, or may be suspended."""
        self._is_suspendable = False
        self._idle_workers, self._suspended_s = 0, 0.0
        self._may_suspend = True
        """False once the device has stayed busy beside suspended workers, one of which may have a kernel that hangs."""
        self._patches = ExitStack()  # they stay for the life of the process
        self._patches.enter_context(internals.before_autotuning(self.take))
        self._run = subprocess.run
        self._patches.enter_context(patch.object(subprocess, "run", self._run_program))

    def _run_program(self, *args: Any, **kwargs: Any) -> Any:
        is_build = bool(args) and isinstance(args[0], list) and args[0][:2] == _BUILD_COMMAND
        if not (is_build and self._alone is False and threading.current_thread() is threading.main_thread()):
            return self._run(*args, **kwargs)
        with self.on_host():
            return self._run(*args, **kwargs)

    def share(self) -> None:
        self._wait(alone=False)

    def take(self) -> None:
        if not self._alone:
            release_spare_memory()  # the others can use it while this worker waits
        self._wait(alone=True)

    def resume(self) -> None:
        self._wait(alone=bool(self._alone))

    @contextmanager
    def on_host(self, after_s: float = 0) -> Iterator[None]:
        was_alone, was_suspendable = bool(self._alone), self._is_suspendable
        self.allow_suspension(after_s)
        try:
            yield
        finally:
            if not was_suspendable:
                self._wait(alone=was_alone)

    def allow_suspension(self, after_s: float = 0) -> None:
        if not self._is_suspendable:
            self.share()
            self._finish_work()
            self._alone, self._is_suspendable = None, True
            self._journal.send(Suspendable(after_s=after_s))

    def _finish_work(self) -> None:
        with suppress(RuntimeError):  # the worker's own check finds a broken context
            self._timer.synchronize()

    def _wait(self, *, alone: bool) -> None:
        if self._alone is alone:
            return
        self._finish_work()
        self._alone, self._is_suspendable, start = None, False, monotonic()
        grant = self._journal.wait_for_turn(alone=alone, may_suspend=self._may_suspend)
        if grant.has_suspended and not self._becomes_idle():
            self._may_suspend = False
            grant = self._journal.wait_for_turn(alone=alone, may_suspend=False)
        self._alone, self._idle_workers = alone, grant.other_contexts
        self.waited_s += monotonic() - start + grant.suspended_s - self._suspended_s
        self._suspended_s = grant.suspended_s

    def _becomes_idle(self) -> bool:
        try:
            return self._timer.wait_until_idle(_MOST_DRAINING_S)
        except (RuntimeError, SetupError):  # the context is broken, so nothing will be timed
            return True

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        is_first = True

        def in_turn_us() -> float:
            nonlocal is_first
            # cuDNN's autotuner runs in native code, where it cannot be stopped to wait for its turn.
            before_compiling = self.take if torch.backends.cudnn.benchmark else self.allow_suspension
            if is_first:  # any compiler may be at work in it, and only Dynamo says so
                before_compiling()
            is_first, waited_s = False, self.waited_s
            with internals.before_compiling(before_compiling):
                us = iteration_us()
            end = monotonic()
            self.take()  # its reply says how long the iteration was suspended
            idle_s = self.waited_s - waited_s - (monotonic() - end)
            return max(us - max(idle_s, 0) * 1e6, 0)

        return in_turn_us

    def without_own_workers(self, case: Case) -> Case:
        return case.with_fewer_neighbours(self._idle_workers)
