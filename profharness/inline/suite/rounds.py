"""Measuring a function whose calls someone else makes and counts, as `benchmark.pedantic` does.

The usual procedure needs dozens of calls for its warm-up and its probes. A suite that fixes the number of calls may
have a function or a set-up that allows no more, so this one makes no call of its own.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import torch

from profharness.inline.measuring import InProcessWorker, Measurement
from profharness.measure.environment.compile_watch import CompileWatch
from profharness.measure.internals import before_backward, dynamo_compilations
from profharness.measure.probes.gradients import watch_gradients
from profharness.measure.probes.input_health import InputHealth
from profharness.measure.step.tensors import captured_tensors, graph_leaves
from profharness.measure.timing.calibration import calibrated_capture
from profharness.measure.timing.observer import Observer
from profharness.measure.timing.timers import Sample
from profharness.model.protocol import nvtx_names
from profharness.model.request.spec import CaseSpec, Sampling
from profharness.model.stored.evidence import Case, Evidence, Gradients, Proof, Timing

_LOOKED_AT_CALLS = 3  # the first call has no gradients to find, and a loop may clear them in every other call
_TOO_FEW_ROUNDS = "a call found gradients from before it, and no round was left in which to read them. Add rounds"


class _Call:
    """One call as a step, which keeps its result for the suite."""

    def __init__(self, fn: Callable[[], Any]) -> None:
        self._fn = fn
        self.result: Any = None

    def reset(self) -> None:
        """The suite has already run its own set-up."""

    def step(self) -> None:
        self.result = self._fn()


class _LeftoverGradients:
    """Notices a backward pass that finds gradients already there. That needs no GPU work, so a timed call can do it.

    Telling a zeroed gradient from one that accumulates needs its values, which only an untimed call can read.
    """

    def __init__(self) -> None:
        self.found: Gradients | None = Gradients()
        """None from when leftover gradients are noticed until they have been read."""
        self._calls = 0

    def noticing(self) -> AbstractContextManager[object]:
        self._calls += 1
        is_due = self._calls <= _LOOKED_AT_CALLS and self.found == Gradients()
        return before_backward(partial(self._notice, set())) if is_due else nullcontext()

    def _notice(self, seen: set[int], roots: Sequence[Any]) -> None:
        leaves = graph_leaves(roots)
        if any(leaf.grad is not None for leaf in leaves if id(leaf) not in seen):
            self.found = None
        seen.update(map(id, leaves))  # a later backward pass of the same call may add to them


class _TracedCalls:
    """The timed calls, from the start of the capture on.

    None is queued behind the blocker, since finding out whether that works takes further calls. So on a GPU the time
    is the busy time.
    """

    def __init__(self, spec: CaseSpec, first: Callable[[], Any], device: torch.device, stack: ExitStack) -> None:
        self._spec, self._on_gpu = spec, device.type == "cuda"
        self._health = InputHealth(dict(captured_tensors(first)))
        self._worker = stack.enter_context(InProcessWorker.open(device, Sampling(), is_stored=True))
        context = self._worker.context
        self._timer, self._range = context.timer, nvtx_names.step_range(context.run_id, spec.id)
        self._observer = Observer(context.timer, context.monitor)
        self._observer.poll_processes()
        self._capture = stack.enter_context(ExitStack())
        self._calibration_us = self._capture.enter_context(calibrated_capture(context.timer, context.run_id))
        self._compiling_s: list[float] = []
        self.samples: list[Sample] = []

    def time(self, call: _Call, *, is_last: bool) -> None:
        taken = len(self.samples)
        if taken == 1:
            self._health.observe_after_first_step()
        if is_last and taken > 1:
            self._observer.read_memory(taken)
        elif taken:  # from the second call on, the suite holds one earlier result at every reading
            self._observer.observe_if_due(taken)
        compilations, start = dynamo_compilations(), monotonic()
        self.samples.append(self._timer.iterate(call, self._range, cold=self._spec.l2 == "cold"))
        if dynamo_compilations() != compilations:
            self._compiling_s.append(monotonic() - start)

    def finish(self, untimed: int, gradients: Gradients | None, watch: CompileWatch, trace_file: Path) -> Measurement:
        observer, samples = self._observer, self.samples
        observer.read_clocks(len(samples))
        observer.poll_processes()
        self._capture.close()
        if len(samples) == 1:
            self._health.observe_after_first_step()
        found: dict[str, Any] = {
            "inputs": self._health.states(None),
            "memory": observer.memory if len(observer.memory) > 1 else None,
            "readings": observer.readings or None,
            "neighbours": observer.other_processes,
            "proof": Proof(
                compiling_steps=len(self._compiling_s),
                compiling_s=sum(self._compiling_s),
                recompile_limit_hit=watch.recompile_limit_hits > 0,
                messages=watch.messages,
            ),
        }
        timing = Timing(
            events_us=[sample.us for sample in samples] if self._on_gpu else [],
            host_us=[] if self._on_gpu else [(sample.us, sample.outer_us) for sample in samples],
            warmup_steps=untimed,
            sampling_end="fixed rounds",
            call_numbers=list(range(len(samples))),
        )
        evidence = Evidence(
            subject="step",
            timing=timing,
            gradients=gradients,
            tried=["gradients", *(name for name, value in found.items() if value is not None)],
            failures={} if gradients else {"gradients": _TOO_FEW_ROUNDS},
            **found,
        )
        case = Case(spec=self._spec, status="measured", evidence=evidence)
        return self._worker.measurement(case, self._calibration_us, trace_file)


class Rounds(ExitStack):
    """Within its `with` block, it is handed `untimed` calls and then `timed` ones. The last sets `measurement`."""

    def __init__(
        self,
        spec: CaseSpec,
        untimed: int,
        timed: int,
        device_for: Callable[[Callable[[], Any]], torch.device],
        trace_file: Path,
    ) -> None:
        super().__init__()
        self._spec, self._untimed, self._timed = spec.model_copy(update={"gate": False}), untimed, timed
        self._device_for, self._trace_file = device_for, trace_file
        self._calls = 0
        self._gradients, self._watch = _LeftoverGradients(), CompileWatch()
        self._watching = self.enter_context(ExitStack())
        self._watching.enter_context(self._watch.watching())
        self._traced: _TracedCalls | None = None
        self.measurement: Measurement | None = None

    def call(self, fn: Callable[[], Any]) -> Any:
        """Make the next call, and return its result."""
        call, self._calls = _Call(fn), self._calls + 1
        is_timed, is_last = self._calls > self._untimed, self._calls == self._untimed + self._timed
        if self._gradients.found is None and (self._traced or not is_last):  # at least one call is timed
            self._gradients.found = watch_gradients(call.step)
        elif is_timed:
            self._traced = self._traced or _TracedCalls(self._spec, fn, self._device_for(fn), self)
            with self._gradients.noticing():
                self._traced.time(call, is_last=is_last)
        else:
            with self._gradients.noticing():
                call.step()
        if is_last:
            assert self._traced
            self._watching.close()
            self.measurement = self._traced.finish(self._untimed, self._gradients.found, self._watch, self._trace_file)
            self._traced = None
            self.close()
        return call.result
