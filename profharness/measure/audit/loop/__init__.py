"""Finding the steps of a script's training loop, timing some untraced and then tracing a few.

A step runs from the end of one `optimizer.step()` to the end of the next. Until an optimizer steps, backward passes
mark the steps. A script that does not train has its calls of `generate` timed instead.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext, suppress

import torch
from torch import Tensor, distributed
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from profharness.measure.audit.log import ClockLog
from profharness.measure.audit.loop.asides import Asides
from profharness.measure.audit.loop.loaders import Loaders
from profharness.measure.audit.loop.module_ranges import ModuleRanges
from profharness.measure.audit.loop.own_updates import OwnUpdates
from profharness.measure.import_hook import after_import
from profharness.measure.internals import dynamo_compilations, is_profiling
from profharness.measure.stack_sampler import StackSampler
from profharness.measure.token_clock import GENERATION, TokenClock
from profharness.measure.torch_profiler import profiled
from profharness.measure.two_clocks import TwoClocks
from profharness.model import loop_schedule
from profharness.model.loop_schedule import Schedule
from profharness.model.protocol import nvtx_names

_MOST_READINGS = 20_000  # each holds a CUDA event


class Loop:
    def __init__(self, log: ClockLog, timed_steps: int, *, ends_script: bool) -> None:
        self._log, self._ends_script = log, ends_script
        self._timed_steps, self._loaders, self._schedule = timed_steps, Loaders(), Schedule(timed_steps)
        self._clocks, self._sampler = TwoClocks(), StackSampler()
        self._tokens, self._until_exit = TokenClock(self._clocks), ExitStack()
        self._own_updates = OwnUpdates(lambda weights: self._after_update(self._own_updates, weights))
        self._marker: int | None = None
        self._count, self._asides = 0, Asides()
        self._ends: list[int] = []
        self._readings: list[tuple[int, int, int]] = []
        self._watching, self._modules = ExitStack(), ModuleRanges()
        self._failure: str | None = None
        self._has_own_profiler = False

    def install(self) -> None:
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        self._own_updates.start()
        self._asides.install()
        self._loaders.install()
        after_import(GENERATION, lambda module: self._until_exit.enter_context(self._tokens.following(module)))
        self._log.marked = self._reading
        self._log.at_exit["loop"] = self._stored

    def _reading(self, stamp: int) -> nullcontext[None]:
        if len(self._readings) < _MOST_READINGS:
            self._readings.append((stamp, self._count, self._clocks.read()))
        return nullcontext()

    def _before_step(self, *_: object) -> None:
        """Backward passes that came before the first optimizer's step were start-up, unless they have been timed."""
        if torch.compiler.is_compiling() or self._schedule.phase not in ("warm-up", "draining", "timed"):
            return
        self._own_updates.stop()
        if self._marker == id(self._own_updates):
            self._marker, self._count, self._ends = None, 0, []
            self._readings = [(stamp, 0, at) for stamp, _, at in self._readings]
            self._asides.forget_steps()

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._after_update(optimizer, (weight for group in optimizer.param_groups for weight in group["params"]))

    def _after_update(self, updater: object, weights: Iterable[Tensor]) -> None:
        if not self._log.is_own_process or self._clocks.is_capturing():
            return
        if self._marker is None:  # of several optimizers, the first that steps marks the steps
            self._marker, loaders = id(updater), self._loaders
            is_shared = distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
            self._schedule = Schedule(self._timed_steps, loaders.workers, loaders.capacity, is_shared=is_shared)
            self._clocks.start([weight.device for weight in weights])
        if id(updater) != self._marker:
            return
        self._count += 1
        if phase := self._schedule.phase:
            self._end_step(phase)
            if self._schedule.phase != phase:
                self._begin(self._schedule.phase)

    def _end_step(self, phase: str) -> None:
        self._ends.append(self._clocks.read())
        ready, is_full = self._loaders.end_step()
        self._schedule.end_step(ready, is_full=is_full, is_unusual=self._asides.end_step())
        if phase in (loop_schedule.STARTING_TRACER, "traced"):
            with torch.profiler.record_function(nvtx_names.STEP_END):
                self._modules.forget_nodes()
        else:
            self._has_own_profiler |= is_profiling()

    def _begin(self, phase: str | None) -> None:
        if phase == "sampled":
            self._watching.enter_context(self._sampler.running())
        elif phase == loop_schedule.STARTING_TRACER:
            self._log.write(is_last=False)  # in case the tracer takes the process with it
            self._start_tracer()
        elif phase is None:
            self._log.write()
            if self._ends_script:
                _end_process()

    def _start_tracer(self) -> None:
        if self._has_own_profiler:
            self._failure = "the script runs torch.profiler itself"
            return
        path = self._log.folder / loop_schedule.trace_name(os.getpid())
        try:
            self._clocks.synchronize()
            self._watching.enter_context(profiled(path, on_gpu=self._clocks.on_gpu, shapes=True))
            if not dynamo_compilations():  # a new hook would make Dynamo compile again
                self._watching.enter_context(self._modules.following())
        except Exception as error:
            self._failure = f"torch.profiler did not start ({error})"

    def _stored(self, is_last: bool) -> dict[str, object] | None:
        if not (self._ends or self._tokens):
            return None
        if is_last:
            try:
                self._sampler.stop()
                self._watching.close()
            except Exception as error:
                self._failure = f"torch.profiler did not end ({error})"
        times = self._clocks.times_us()
        # An interrupt may have come before all three had the last step.
        steps = zip(self._schedule.phases(), self._ends, self._asides.of_steps(), strict=False)
        return {
            "steps": [{"phase": phase, "asides": asides, "end": times[at]} for phase, at, asides in steps],
            "generations": [] if self._ends else self._tokens.generations(times),
            "readings": [(stamp, count, times[at]) for stamp, count, at in self._readings],
            "places": self._sampler.places(),
            "samples": list(self._sampler.samples),
            "gpu": self._clocks.gpu(),
            "rank": int(rank) if (rank := os.environ.get("RANK", "")).isdigit() else None,
            "failure": self._failure,
        }


def _end_process() -> None:
    """SystemExit would run the script's own handlers, which may save this barely trained model over a real one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)
