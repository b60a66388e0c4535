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
from profharness.model.protocol.messages import OnHost
from profharness.model.stored.evidence import Case

_BUILD_COMMAND = ["ninja", "-v"]  # how torch builds a C++ or CUDA extension, which can take minutes
_SPARE_BYTES = 1 << 28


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

    def share(self) -> None:
        """Let the other workers run, and wait until none of them is timing anything."""

    def take(self) -> None:
        """Wait until the other workers are idle, and keep them so."""

    def resume(self) -> None:
        """Wait for leave to run at all, in case an interrupt has cut a wait short."""

    def leave_device(self) -> None:
        """Work only on the host until the next turn. The process is suspended whenever another one samples."""

    @contextmanager
    def on_host(self) -> Iterator[None]:
        """Run a block that puts no work on the device, and that no sampler need wait for."""
        self.leave_device()
        try:
            yield
        finally:
            self.share()

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        """Wrap a warm-up iteration, so that it compiles beside the others and the next has the device to itself."""
        return iteration_us

    def without_own_workers(self, case: Case) -> Case:
        """Take the run's idle workers off the count of other processes on the GPU."""
        return case


class SharedTurn(Turn):
    def __init__(self, journal: Journal, device: torch.device) -> None:
        self._journal, self._device = journal, device
        self._alone: bool | None = False
        """None while it waits, or works on the host."""
        self._idle_workers = 0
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

    def leave_device(self) -> None:
        self.share()
        self._finish_work()
        self._alone = None
        self._journal.send(OnHost())

    def _finish_work(self) -> None:
        if self._device.type == "cuda":
            with suppress(RuntimeError):  # the worker's own check finds a broken context
                torch.cuda.synchronize(self._device)

    def _wait(self, *, alone: bool) -> None:
        if self._alone is alone:
            return
        self._finish_work()
        self._alone, start = None, monotonic()
        self._idle_workers = self._journal.wait_for_turn(alone=alone)
        self._alone = alone
        self.waited_s += monotonic() - start

    def warming_up(self, iteration_us: Callable[[], float]) -> Callable[[], float]:
        def in_turn_us() -> float:
            # cuDNN's autotuner runs in native code, where it cannot be stopped to wait for its turn.
            if tunes_unseen := torch.backends.cudnn.benchmark:
                self.take()
            waited_s = self.waited_s
            with internals.before_compiling(self.take if tunes_unseen else self.share):
                us = iteration_us()
            us -= (self.waited_s - waited_s) * 1e6
            self.take()
            return us

        return in_turn_us

    def without_own_workers(self, case: Case) -> Case:
        return case.with_fewer_neighbours(self._idle_workers)
