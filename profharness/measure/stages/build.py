"""Putting a workload's `Call` or `Step` through its executor and its pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

import torch

from profharness.measure import executors
from profharness.measure.environment.compile_watch import CompileWatch
from profharness.measure.environment.native_tuners import NativeTuners
from profharness.measure.environment.nvml import Monitor
from profharness.measure.executors import nvfuser
from profharness.measure.internals import dynamo_compilations
from profharness.measure.probes.input_health import InputHealth
from profharness.measure.results.reference import Reference
from profharness.measure.results.values import NewValues
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.step import loading
from profharness.measure.step.cached_state import CachedState
from profharness.measure.step.graphed_passes import GraphedPassRunner
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.own_weights import OwnWeights
from profharness.measure.step.passes import PassRunner, Runner, StepRunner
from profharness.measure.step.tensors import captured_tensors
from profharness.measure.timing.timers import Steppable, Timer, timer_for
from profharness.measure.tracers import Recorder
from profharness.measure.turn import Turn
from profharness.model.errors import SetupError
from profharness.model.executor import Wrapped
from profharness.model.request.spec import CaseSpec, Sampling, Subject
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.counts import Counts
from profharness.model.workload import Call, Fusion, Step


@dataclass(frozen=True)
class WorkerContext:
    """What the cases of one process share."""

    run_id: str
    timer: Timer
    monitor: Monitor | None
    sampling: Sampling
    turn: Turn = field(default_factory=Turn)
    counts: dict[str, Counts | str] = field(default_factory=dict)
    """For each group that has been counted, the counts or why there are none."""
    tuners: NativeTuners | None = None
    """Only a worker has them, since only workers take turns."""

    @staticmethod
    def open(run_id: str, device: torch.device, recorder: Recorder, sampling: Sampling) -> "WorkerContext":
        monitor = Monitor.open(device) if device.type == "cuda" else None
        return WorkerContext(run_id, timer_for(device, recorder), monitor, sampling)


@dataclass
class CompilerActivity:
    """What compilers did in timed steps. The fields are those of `Proof`."""

    compiling_steps: int = 0
    compiling_s: float = 0
    uncompiled_steps: int = 0


@dataclass(frozen=True)
class BuiltCase:
    """A case that is ready to run. Every later stage takes one."""

    spec: CaseSpec
    workload: Call | Step
    wrapped: Wrapped
    runner: Runner
    context: WorkerContext
    steps: Steppable
    """What is warmed up and timed: the runner, with new values for each step of a `Call`."""
    health: InputHealth
    copies_bytes: int = 0
    """The GPU memory that the harness's own copies of the inputs take, less the inputs that torch did not allocate."""
    cached_state: CachedState = field(default_factory=CachedState)
    watch: CompileWatch = field(default_factory=CompileWatch)
    while_sampling: CompilerActivity = field(default_factory=CompilerActivity)
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that each stage took."""

    @property
    def timer(self) -> Timer:
        return self.context.timer

    @property
    def on_gpu(self) -> bool:
        return self.timer.device.type == "cuda"

    @property
    def cold(self) -> bool:
        return self.spec.l2 == "cold"

    @property
    def subject(self) -> Subject:
        if isinstance(self.workload, Step):
            return "step"
        if self.spec.executor in self.workload.variants:
            return "variant"
        return "reference" if self.spec.is_reference else "executor"

    @property
    def has_new_values(self) -> bool:
        """Whether the case is a `Call` that has not opted out of new values."""
        return isinstance(self.workload, Call) and not self.workload.fixed_inputs

    @property
    def steps_of_call(self) -> FreshSteps:
        assert isinstance(self.steps, FreshSteps)
        return self.steps

    def reference(self) -> Reference:
        inputs = self.steps_of_call.runner.inputs
        return Reference.of(inputs, self.spec.pass_name, guards_settings=self.subject != "reference")

    @property
    def own_tolerance(self) -> ResultTolerance:
        """The tolerance that the command line and the workload set."""
        call = self.workload
        declared = ResultTolerance(atol=call.atol, rtol=call.rtol) if isinstance(call, Call) else ResultTolerance()
        return self.spec.tolerance.over(declared)

    @property
    def tolerance(self) -> ResultTolerance:
        return self.own_tolerance.over(self.spec.default_tolerance)

    @property
    def shares_compiled_code(self) -> bool:
        """Whether a later case would inherit graphs of the user's own functions, or an autotuner's choice."""
        watch, own_graphs = self.watch, int("graphs" in self.wrapped.proof(self.spec.pass_name).promises)
        inherited = watch.graph_breaks + watch.recompile_limit_hits + watch.autotuner_trials
        return watch.graphs > own_graphs or inherited > 0

    def compilations(self) -> int:
        """Return a count that rises whenever Dynamo or the executor compiles."""
        return dynamo_compilations() + self.wrapped.compilations()

    def generated_code(self) -> dict[str, str]:
        """Return the code that compilers made for the case, by file name."""
        inductor = {f"inductor-{number}.py": code for number, code in enumerate(self.watch.generated_code, 1)}
        return inductor | self.wrapped.code(self.spec.pass_name)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Note how long a stage takes."""
        start = monotonic()
        yield
        self.seconds[name] = round(monotonic() - start, 4)


def build_case(spec: CaseSpec, workload: Call | Step, context: WorkerContext) -> BuiltCase:
    timer = context.timer
    wrapped, runner = runner_for(spec, workload, timer.device)
    if isinstance(runner, StepRunner):
        health = InputHealth(dict(captured_tensors(workload.fn)))
        return BuiltCase(spec, workload, wrapped, runner, context, runner, health)
    inputs = runner.inputs
    runner.release()
    runner.reset_inputs()  # the inputs may be empty until the user's reset fills them
    before = timer.allocated_bytes()
    inputs.take_snapshot()
    steps = FreshSteps(runner, NewValues.for_inputs(inputs, partial(_rebuild, spec, timer) if spec.source else None))
    copies_bytes = timer.allocated_bytes() - before
    if spec.l2 == "cold" and spec.pass_name == "backward":  # the reset's forward pass may have loaded such lines
        steps.after_reset = timer.release_lasting_lines
    if spec.l2 == "warm" and spec.pass_name != "backward" and steps.values.source:
        steps.after_reset = partial(timer.rewarm, list(inputs.named.values()), list(inputs.arguments.values()))
    variant = inputs.call.variants.get(spec.executor)
    cached = CachedState([workload.fn, *inputs.passed.values()] if spec.is_reference else [variant])
    return BuiltCase(spec, workload, wrapped, runner, context, steps, InputHealth(inputs.named), copies_bytes, cached)


def _rebuild(spec: CaseSpec, timer: Timer, seed: int) -> Call:
    call = loading.build(spec, timer.device, seed=seed)
    assert isinstance(call, Call)
    return call


def runner_for(spec: CaseSpec, workload: Call | Step, device: torch.device) -> tuple[Wrapped, Runner]:
    if isinstance(workload, Step):
        return Wrapped(workload.fn), StepRunner(workload)
    return through_executor(spec, workload, device)


def through_executor(spec: CaseSpec, call: Call, device: torch.device) -> tuple[Wrapped, PassRunner]:
    variant = call.variants.get(spec.executor)
    if isinstance(variant, Fusion):
        wrapped = nvfuser.EXECUTOR.wrap(variant, device)
    elif variant is not None:
        wrapped = Wrapped(variant)
    elif executors.is_registered(spec.executor):
        executor, options = executors.choose(spec.executor)
        wrapped = executor.wrap(call.fn, device, **options)
    else:
        raise SetupError(f"{spec.group} has no variant named {spec.executor}")
    runner_type = GraphedPassRunner if wrapped.replayed else PassRunner
    inputs = Inputs(call, device)
    own_weights = OwnWeights(inputs, variant) if callable(variant) else None
    if own_weights:
        own_weights.share_storage()
    return wrapped, runner_type(inputs, wrapped.fn, spec.pass_name, wrapped.begin, own_weights)
