"""A worker's side of `-j`: it has the device to itself for any timing, and is suspended while another has it."""

import ctypes
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import wraps
from importlib.machinery import ExtensionFileLoader
from time import monotonic
from typing import Any

import torch

from profharness.measure import internals
from profharness.measure.environment import allocator
from profharness.measure.environment.native_tuners import NativeTuners
from profharness.measure.journal import Journal
from profharness.measure.timing.timers import Timer
from profharness.model.errors import SetupError
from profharness.model.stored.evidence import Case

_SPARE_BYTES = 1 << 28
_BRIEF_STEP_US = 30_000  # a longer step is repeated only the fewest times anyway
_BYTES_OF_JOB = 1500 * 10**6  # for the CUDA contexts of a worker and a judge, which no reservation counts
_TURNS_TUNER_ON = re.compile(r"cudnnFind|benchmark\s*=\s*True|cuda\.tunable")


def release_spare_memory(least_bytes: int = _SPARE_BYTES) -> None:
    """Let other processes have the GPU memory that torch has cached, if that is worth the driver's time."""
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # a pluggable allocator has no figures
            if allocator.spare_bytes() > least_bytes:
                torch.cuda.empty_cache()


def _is_capturing() -> bool:
    """Changing turns waits for the GPU, which would break the capture of a graph."""
    with suppress(RuntimeError):  # the context is broken
        return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    return False


class Turn:
    """The turn of a process that has the device to itself all along, and so never waits."""

    waited_s = 0.0
    """For how long it has waited for a turn, or been suspended."""

    def share(self) -> None:
        """Let the other workers run, and wait until none of them is timing anything."""

    def take(self) -> None:
        """Wait until the other workers are suspended, and keep them so."""

    def alone_if_brief(self) -> AbstractContextManager[None]:
        """Have a GPU alone for many steps of a brief case. Beside others, each wait for it takes a millisecond."""
        return nullcontext()

    def resume(self) -> None:
        """Wait for leave to run at all, in case an interrupt has cut a wait short."""

    def reserve(self, size_bytes: int) -> None:
        """Wait until that much of the GPU's memory is set aside for this worker, in all."""

    def begin_case(self, source_text: Callable[[], str]) -> None:
        """From here until the end of its warm-up, a case may tune itself, and gets the device to itself for that."""

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        """Wrap a warm-up iteration, so that it compiles beside the others and the next has the device to itself."""
        return iteration_us

    def end_warm_up(self) -> None:
        """Raise if memory has been short beside the others, since a library may then have chosen another algorithm."""

    def without_own_workers(self, case: Case) -> Case:
        """Take the run's idle workers off the count of other processes on the GPU."""
        return case


class SharedTurn(Turn):
    """Every autotuner in Python waits for the GPU before it reads a clock. Such a wait therefore takes the turn."""

    def __init__(self, journal: Journal, timer: Timer, jobs: int, tuners: NativeTuners) -> None:
        self._journal, self._timer, self._jobs, self._tuners = journal, timer, jobs, tuners
        self._alone: bool | None = False
        """None while it waits."""
        self._idle_workers, self._suspended_s, self._refusals = 0, 0.0, 0
        self._may_tune = self._names_native_tuner = False
        self._step_us = 0.0
        self._lock = threading.RLock()  # a backward pass tunes its kernels in a thread of its own
        clocks = (torch.cuda, "synchronize"), (torch.cuda.Stream, "synchronize"), (torch.cuda.Event, "record")
        for owner, name in (*clocks, (torch.accelerator, "synchronize")):
            setattr(owner, name, self._timing(getattr(owner, name)))
        for name in ("run", "call"):  # such as ninja, nvcc and ptxas
            setattr(subprocess, name, self._compiling(getattr(subprocess, name)))
        for loader, name in ((ExtensionFileLoader, "exec_module"), (ctypes.CDLL, "__init__")):
            setattr(loader, name, self._loading(getattr(loader, name)))
        internals.wrap_compilers(self._compiling, self._timing)
        os.register_at_fork(after_in_child=lambda: setattr(self, "_may_tune", False))  # only the worker has a seat

    def _timing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def in_turn(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_dynamo_compiling() and self._may_tune and not self._alone:
                is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("profharness.measure.")
                if not (is_ours or _is_capturing()):
                    self._wait(alone=True)
            return function(*args, **kwargs)

        return in_turn

    def _compiling(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def beside_others(*args: Any, **kwargs: Any) -> Any:
            if not (self._may_tune and self._alone) or _is_capturing() or threading.current_thread().daemon:
                return function(*args, **kwargs)
            self.share()
            try:
                return function(*args, **kwargs)
            finally:
                self._take_for_native_tuner()

        return beside_others

    def _loading(self, function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def then_in_turn(*args: Any, **kwargs: Any) -> None:
            function(*args, **kwargs)
            if self._may_tune and not self._alone and self._tuners.may_be_loaded() and not _is_capturing():
                self.take()

        return then_in_turn

    def _take_for_native_tuner(self) -> None:
        """An autotuner in native code, such as cuDNN's, cannot be stopped to wait for its turn."""
        is_tunable = self._timer.device.type == "cuda" and torch.cuda.tunable.is_enabled()
        if self._names_native_tuner or torch.backends.cudnn.benchmark or is_tunable or self._tuners.may_be_loaded():
            self.take()

    def begin_case(self, source_text: Callable[[], str]) -> None:
        self._may_tune, self._names_native_tuner = True, bool(_TURNS_TUNER_ON.search(source_text()))
        self._refusals = allocator.refusals(self._timer.device)
        self._wait(alone=self._tuners.may_be_loaded())

    def share(self) -> None:
        self._wait(alone=False)

    def take(self) -> None:
        if not self._alone:
            release_spare_memory()  # the others can use it while this worker waits
        self._wait(alone=True)

    @contextmanager
    def alone_if_brief(self) -> Iterator[None]:
        was_alone = bool(self._alone)
        if self._timer.device.type == "cuda" and self._step_us < _BRIEF_STEP_US:
            self.take()
        try:
            yield
        finally:
            self._wait(alone=was_alone)

    def resume(self) -> None:
        self._wait(alone=bool(self._alone))

    def reserve(self, size_bytes: int) -> None:
        room = torch.cuda.get_device_properties(self._timer.device).total_memory - self._jobs * _BYTES_OF_JOB
        self._wait(alone=False, memory_share=min(size_bytes / max(room, 1), 1))

    def _wait(self, *, alone: bool, memory_share: float | None = None) -> None:
        with self._lock:
            if self._alone is alone and memory_share is None:
                return
            self._alone, start, may_tune, self._may_tune = None, monotonic(), self._may_tune, False
            with suppress(RuntimeError):  # the worker's own check finds a broken context
                self._timer.synchronize()
            grant = self._journal.wait_for_turn(alone=alone, memory_share=memory_share)
            while grant.most_draining_s and not self._becomes_idle(grant.most_draining_s):
                grant = self._journal.wait_for_turn(alone=True, found_busy=True)
            self._alone, self._may_tune = alone, may_tune
            self._timer.cleared_at = monotonic() + grant.clearing_s
            self._idle_workers = grant.other_contexts if alone else self._idle_workers
            self.waited_s += monotonic() - start + grant.suspended_s - self._suspended_s
            self._suspended_s = grant.suspended_s

    def _becomes_idle(self, timeout_s: float) -> bool:
        try:
            return self._timer.wait_until_idle(timeout_s)
        except (RuntimeError, SetupError):  # the context is broken, so nothing will be timed
            return True

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        is_first = True

        def before_compiling() -> None:
            self.share()
            self._take_for_native_tuner()

        def in_turn_us() -> float:
            nonlocal is_first
            if is_first:  # any compiler may be at work in it
                before_compiling()
            is_first, waited_s = False, self.waited_s
            with internals.before_compiling(before_compiling) if internals.has_dynamo() else nullcontext():
                us = iteration_us()
            end = monotonic()
            self.take()  # its reply says how long the iteration was suspended
            idle_s = self.waited_s - waited_s - (monotonic() - end)
            self._step_us = max(us - max(idle_s, 0) * 1e6, 0)
            return self._step_us

        return in_turn_us

    def end_warm_up(self) -> None:
        self._may_tune = False
        if allocator.refusals(self._timer.device) > self._refusals:
            raise torch.OutOfMemoryError("An allocation ran out of memory, so another algorithm may have been chosen.")

    def without_own_workers(self, case: Case) -> Case:
        return case.with_fewer_neighbours(self._idle_workers)
