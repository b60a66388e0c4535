"""Sampling one case: first with the tracer off, and then with it on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from statistics import median
from time import monotonic
from typing import TypeVar

from profharness.measure.results.timed import Kind, UncheckedSteps
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.generating import time_tokens
from profharness.measure.stages.host_time import sample_host
from profharness.measure.stages.phases import phase_walls, pipelined, trace_phases
from profharness.measure.timing.layout import FreshLayout
from profharness.measure.timing.observer import Observer, leak_alarm
from profharness.measure.timing.stopping import Collected, collect
from profharness.measure.timing.timers import Sample
from profharness.model.activity import PlaceTime
from profharness.model.protocol import nvtx_names
from profharness.model.request.spec import Sampling
from profharness.model.stored.evidence import SamplingEnd
from profharness.model.stored.generation import Generations

_T = TypeVar("_T")
_WALL_SHARE = 0.03  # of the time for sampling, where executors are not compared by wall time
_WALL_SAMPLES = 20
# Time that holds the host's varies by several percent between processes, so it need not be as precise as GPU time.
_HOST_LOOSER, _WALL_LOOSER = 4, 10  # the second is for a wall time by which no executors are compared
_BLOCKER_TRIALS, _BLOCKER_TRIALS_OF_LONG_STEP, _LONG_STEP_S = 7, 3, 0.002


@dataclass(frozen=True)
class UntracedSamples:
    wall_us: list[float]
    events_us: list[float]
    """Empty unless the step can be queued behind the blocker."""
    pipelined_us: list[float] = field(default_factory=list)
    phase_wall_us: dict[str, list[float]] = field(default_factory=dict)
    host_places: list[PlaceTime] | None = None
    generations: Generations | None = None

    @property
    def blocker_timeout_s(self) -> float | None:
        """The timeout for the traced samples, which is generous because tracing slows the host."""
        return 0.1 + 5 * median(self.wall_us) / 1e6 if self.events_us else None


@dataclass(frozen=True)
class TracedSamples:
    samples: list[Sample]
    end: SamplingEnd
    call_numbers: list[int]
    observed: Observer


def sample_untraced(case: BuiltCase, checker: UncheckedSteps, layout: FreshLayout) -> UntracedSamples:
    """Take wall times, and find out whether the step can be queued behind the blocker."""
    timer, sampling = case.timer, case.context.sampling
    share, looser = (1, _HOST_LOOSER) if case.spec.compare_wall else (_WALL_SHARE, _WALL_LOOSER)
    precision = _loosened(sampling, looser).precision
    rule = Sampling(precision=precision, min_samples=_WALL_SAMPLES, max_time_s=share * sampling.max_time_s)
    step_us = partial(timer.wall_us, case.steps, cold=case.cold)
    layout.renew()  # the probes have used the allocator since the warm-up
    wall_us = _collect_checked(case, checker, layout, "wall", rule, step_us).samples
    pipelined_us: list[float] = []
    phase_wall_us: dict[str, list[float]] = {}
    if training := _whole_training_step(case):
        pipelined_us = _counting_compilers(case, partial(pipelined, training, timer, sampling.max_time_s))
        phase_wall_us = _counting_compilers(case, partial(phase_walls, training, timer, sampling.max_time_s / 2))
    events_us = _try_blocker(case, median(wall_us) / 1e6) if case.on_gpu and case.spec.gate else []
    generations, host_places = time_tokens(case, median(wall_us)), sample_host(case, median(wall_us))
    case.runner.release()
    return UntracedSamples(wall_us, events_us, pipelined_us, phase_wall_us, host_places, generations)


def _collect_checked(
    case: BuiltCase,
    checker: UncheckedSteps,
    layout: FreshLayout,
    kind: Kind,
    rule: Sampling,
    step_us: Callable[[], float],
    after_last_step: Callable[[], object] = lambda: None,
) -> Collected:
    """Collect samples, and check the results of the first, the last, and some between."""
    index, paused_s = count(), 0.0
    is_headline = kind == "traced" or case.spec.compare_wall

    @contextmanager
    def paused() -> Iterator[None]:
        nonlocal paused_s
        start = monotonic()
        with case.timer.recorder.marked(nvtx_names.CHECK):
            yield
        paused_s += monotonic() - start

    def renew() -> None:
        """The next sample must find the caches and the allocator as usual."""
        layout.renew()
        case.timer.use_second_stream()

    def sample_us() -> float:
        number = next(index)
        if is_headline and layout.is_due(number):
            with paused():
                renew()
        us = _counting_compilers(case, step_us)
        if checker.is_due(kind, number, us):
            with paused():
                if checker.check(kind, number, us):
                    renew()
        return us

    case.timer.use_second_stream()
    collected = collect(sample_us, rule, leak_alarm(case.timer), lambda: paused_s, seeks_heavy_steps=is_headline)
    after_last_step()
    with paused():
        checker.check(kind, len(collected.samples) - 1, collected.samples[-1], is_last=True)
    return collected


def _try_blocker(case: BuiltCase, wall_s: float) -> list[float]:
    """Return the event times of a few steps behind the blocker, or none if the blocker times out.

    It does so for a step that waits for the GPU, or that has more launches than the queue holds.
    """
    events_us: list[float] = []
    timeouts = 0
    while len(events_us) < (_BLOCKER_TRIALS if wall_s < _LONG_STEP_S else _BLOCKER_TRIALS_OF_LONG_STEP):
        sample = case.timer.iterate(case.steps, "blocker trial", cold=case.cold, blocker_timeout_s=0.01 + 2 * wall_s)
        timeouts += sample.blocker_timed_out
        if timeouts == 2:  # a single one can come from a pause of the host
            return []
        if not sample.blocker_timed_out:
            events_us.append(sample.us)
    return events_us


def sample_traced(
    case: BuiltCase, checker: UncheckedSteps, layout: FreshLayout, blocker_timeout_s: float | None
) -> TracedSamples:
    """Take the samples that are compared with the trace. The capture must be open."""
    timer, context, steps = case.timer, case.context, case.steps
    samples: list[Sample] = []
    calls: list[int] = []
    observer = Observer(timer, context.monitor)
    iterate = partial(timer.iterate, steps, cold=case.cold, blocker_timeout_s=blocker_timeout_s)
    step_range = nvtx_names.step_range(context.run_id, case.spec.id)

    def step_us() -> float:
        case.runner.release()  # the size of a step's results may depend on its values
        observer.observe_if_due(len(samples))
        samples.append(iterate(step_range))
        calls.append(steps.count + checker.calls if isinstance(steps, FreshSteps) else len(samples))
        return samples[-1].us

    layout.renew()  # other cases have used the allocator since this one's warm-up
    iterate("warm-up")
    observer.poll_processes()
    rule = context.sampling if blocker_timeout_s else _loosened(context.sampling, _HOST_LOOSER)
    end = _collect_checked(case, checker, layout, "traced", rule, step_us, lambda: observer.read_clocks(len(calls))).end
    case.runner.release()
    observer.read_memory(len(samples))
    observer.poll_processes()
    _trace_details(case)
    return TracedSamples(samples, end, [number - calls[0] for number in calls], observer)


def _trace_details(case: BuiltCase) -> None:
    """Run the further steps that show a model's phases, and which operator launched each kernel."""
    timer, run_id = case.timer, case.context.run_id
    if training := _whole_training_step(case):
        trace_phases(training, timer, run_id, case.spec.id)
    if case.on_gpu:
        with suppress(Exception), timer.recorder.naming_operators():  # only `explain` needs this step
            timer.iterate(case.steps, nvtx_names.operators_range(run_id, case.spec.id))


def _whole_training_step(case: BuiltCase) -> FreshSteps | None:
    """Return the steps if the case trains a whole model, whose phases are then timed too."""
    is_model = case.spec.compare_wall and case.spec.pass_name == "train"
    return case.steps if is_model and isinstance(case.steps, FreshSteps) else None


def _loosened(rule: Sampling, factor: float) -> Sampling:
    return rule.model_copy(update={"precision": min(factor * rule.precision, 0.5)})


def _counting_compilers(case: BuiltCase, action: Callable[[], _T]) -> _T:
    """Run a timed action, and note whether it compiled anything or ran uncompiled."""
    compilations, uncompiled_calls, start = case.compilations(), case.wrapped.uncompiled_calls(), monotonic()
    result = action()
    if case.compilations() != compilations:
        case.while_sampling.compiling_steps += 1
        case.while_sampling.compiling_s += monotonic() - start
    case.while_sampling.uncompiled_steps += case.wrapped.uncompiled_calls() != uncompiled_calls
    return result
