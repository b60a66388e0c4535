"""The table of probes, and the two stages that run them: one before the samples, and one after."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from time import monotonic
from typing import Any, Generic, TypeVar, cast

import torch

from profharness.measure.probes.accuracy import probe_accuracy
from profharness.measure.probes.accuracy.comparer import Comparer
from profharness.measure.probes.dynamic_shapes import probe_dynamic_shapes
from profharness.measure.probes.gradients import probe_gradients
from profharness.measure.probes.iobytes import probe_iobytes
from profharness.measure.probes.kept_state import kept_from_earlier_values
from profharness.measure.probes.other_inputs import probe_other_inputs
from profharness.measure.probes.output_forms import OutputForms, probe_output_forms
from profharness.measure.probes.reference import Reference
from profharness.measure.probes.side_effects import probe_late_outputs
from profharness.measure.probes.stale_outputs import kept_by_address, probe_stale_outputs
from profharness.measure.stages.build import BuiltCase, through_executor
from profharness.measure.stages.checking import Checker, StepChecker, Unchecked, unchecked_steps, why_not_checkable
from profharness.measure.stages.comparing import Comparing, prepare_comparing
from profharness.measure.step import loading
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.passes import PassRunner
from profharness.measure.tracebacks import summarise
from profharness.measure.values import NewValues
from profharness.measure.values.draws import DrawError
from profharness.model.judged.accuracy import is_right
from profharness.model.stored.evidence import Evidence, InputState, Proof
from profharness.model.stored.results import Accuracy, CheckedSteps, Freshness, OtherInputs
from profharness.model.workload import Call

_T = TypeVar("_T")


@dataclass
class Probing:
    """One case's probes: what they all need to know, and what they have found."""

    case: BuiltCase
    alone: bool
    """No other case holds memory in this process, so running out of it is this case's own doing."""
    written: list[str] = field(default_factory=list)
    """The inputs that a step writes."""
    checker: Checker = field(default_factory=lambda: Unchecked(lambda: None))
    tried: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    _found: dict[str, object] = field(default_factory=dict)

    @property
    def runner(self) -> PassRunner:
        """The case's runner, for a probe that applies only to a `Call`."""
        assert isinstance(self.case.runner, PassRunner)
        return self.case.runner

    @property
    def values(self) -> NewValues:
        return self.case.steps_of_call.values

    @cached_property
    def comparing(self) -> Comparing:
        """Finding this out runs eager, so each probe that asks for it fails if eager does."""
        return prepare_comparing(self.case, self.written)

    def run(self, probes: Sequence["Probe[Any]"]) -> None:
        """Run the probes that apply. One that fails leaves a gap in the evidence, and the timing goes on."""
        for probe in probes:
            if probe.applies(self):
                self.tried.append(probe.name)
                with self.noting_failure(probe.name):
                    self._found[probe.name] = probe.run(self)

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, DrawError) or (isinstance(error, torch.OutOfMemoryError) and not self.alone):
                raise
            self.failures[name] = summarise(error)

    def found_by(self, probe: "Probe[_T]") -> _T | None:
        return cast(_T | None, self._found.get(probe.name))


@dataclass(frozen=True)
class Probe(Generic[_T]):
    name: str
    """The field of `Evidence` that it fills."""
    run: Callable[[Probing], _T]
    applies: Callable[[Probing], bool] = lambda probing: True

    def __post_init__(self) -> None:
        if self.name not in Evidence.model_fields:
            raise ValueError(f"Evidence has no field {self.name!r}")


def _is_call(probing: Probing) -> bool:
    return isinstance(probing.case.workload, Call)


def _has_changeable_inputs(probing: Probing) -> bool:
    if not _is_call(probing):
        return False
    inputs = probing.runner.inputs.named.values()
    return bool(probing.values.arguments) or any(tensor.is_floating_point() for tensor in inputs)


def _is_not_the_reference(probing: Probing) -> bool:
    return _is_call(probing) and not probing.case.is_reference


def _can_compare_on_new_values(probing: Probing) -> bool:
    accuracy = probing.found_by(ACCURACY)
    if not (accuracy and probing.values.source):
        return False
    return not accuracy.reference_varies and probing.runner.inputs.call.deterministic is None


def _may_use_threads(probing: Probing) -> bool:
    """A compiler's code is done when it returns."""
    return _is_call(probing) and (probing.case.is_variant or probing.case.is_reference)


def _stale_outputs(probing: Probing) -> Freshness:
    spec, device = probing.case.spec, probing.case.timer.device

    def rebuild() -> Inputs:
        call = loading.build(spec, device, reimport=True)
        assert isinstance(call, Call)
        return Inputs(call, device)

    comparing = probing.comparing
    found = probe_stale_outputs(probing.runner, comparing.reference, probing.values, rebuild if spec.source else None)
    if probing.case.is_reference and not (comparing.unrepeatable or comparing.is_unseeded):
        by_address = kept_by_address(comparing.reference, probing.values)
        kept = kept_from_earlier_values(probing.case.kept, replace(comparing.reference, once=True), probing.values)
        return found.model_copy(update={"by_address": by_address, "from_earlier_values": kept})
    return found


def _accuracy(probing: Probing) -> Accuracy:
    case, deterministic = probing.case, probing.runner.inputs.call.deterministic
    if deterministic is None:
        comparer = probing.comparing.comparer
        accuracy = probe_accuracy(comparer, probing.comparing.reference)
        comparer.decides = is_right(accuracy, comparer.tolerance) or bool(accuracy.uncompared)
        return accuracy
    _, runner = through_executor(case.spec, deterministic, case.timer.device)
    runner.reset_inputs()
    runner.inputs.take_snapshot()
    case.timer.wall_us(runner)
    return probe_accuracy(Comparer(runner, case.tolerance), Reference.of(runner, runner.inputs.changed()))


def _other_inputs(probing: Probing) -> OtherInputs:
    comparing, is_variant = probing.comparing, probing.case.is_variant
    return probe_other_inputs(comparing.comparer, comparing.reference, probing.values, is_variant=is_variant)


def _late_outputs(probing: Probing) -> list[str]:
    probing.case.context.turn.take()  # on a busy device, the late work would be done before the first look
    start = monotonic()
    replace(probing.comparing.reference, once=True).trial()
    eager_s = monotonic() - start
    return probe_late_outputs(probing.runner, probing.values, eager_s, is_variant=probing.case.is_variant)


def _output_forms(probing: Probing) -> OutputForms:
    return probe_output_forms(probing.runner, probing.comparing.reference, probing.written)


def _input_health(probing: Probing) -> list[InputState]:
    return probing.case.health.states(probing.written if _is_call(probing) else None)


def _checked_steps(probing: Probing) -> CheckedSteps | None:
    if probing.checker.failure:
        probing.failures[CHECKED_STEPS.name] = probing.checker.failure
    return probing.checker.evidence()


def _proof(probing: Probing) -> Proof:
    """Return the executor's own proof, with what the harness saw the compilers do."""
    case, watch = probing.case, probing.case.watch
    proof = case.wrapped.proof(case.spec.pass_name)
    seen = asdict(case.while_sampling)
    seen |= {"recompile_limit_hit": watch.recompile_limit_hits > 0, "messages": proof.messages + watch.messages}
    if proof.graphs is None and ("graphs" in proof.expected or watch.graphs):
        seen |= {"graphs": watch.graphs, "graph_breaks": watch.graph_breaks}
    return proof.model_copy(update=seen)


GRADIENTS = Probe("gradients", lambda probing: probe_gradients(probing.case.runner))
IO_BYTES = Probe("io_bytes", lambda probing: probe_iobytes(probing.runner.ungraphed(), probing.written), _is_call)
MODIFIED_INPUTS = Probe("modified_inputs", lambda probing: probing.comparing.modified, _is_not_the_reference)
STALE_OUTPUTS = Probe("freshness", _stale_outputs, _has_changeable_inputs)
ACCURACY = Probe("accuracy", _accuracy, _is_not_the_reference)
OTHER_INPUTS = Probe("other_inputs", _other_inputs, _can_compare_on_new_values)
LATE_OUTPUTS = Probe("late_outputs", _late_outputs, _may_use_threads)
OUTPUT_FORMS = Probe("output_forms", _output_forms, lambda probing: probing.case.is_variant)
DYNAMIC_SHAPES = Probe("dynamic_shapes", lambda probing: probe_dynamic_shapes(probing.case.steps))
INPUT_HEALTH = Probe("inputs", _input_health)
CHANGED_SETTINGS = Probe("changed_settings", lambda probing: probing.runner.inputs.settings.changes(), _is_call)
CHECKED_STEPS = Probe("checked_steps", _checked_steps, _is_call)
PROOF = Probe("proof", _proof)

BEFORE_SAMPLING: list[Probe[Any]] = [
    GRADIENTS,
    IO_BYTES,
    MODIFIED_INPUTS,
    STALE_OUTPUTS,
    ACCURACY,
    OTHER_INPUTS,
    OUTPUT_FORMS,
    DYNAMIC_SHAPES,
    LATE_OUTPUTS,  # last, because the other workers wait from here on
]
AFTER_SAMPLING: list[Probe[Any]] = [INPUT_HEALTH, CHANGED_SETTINGS, CHECKED_STEPS, PROOF]


def probe(case: BuiltCase, *, alone: bool) -> Probing:
    """Run the probes that come before the samples, and put the inputs back as they were."""
    probing = Probing(case, alone)
    if _is_call(probing):
        probing.written = _written_inputs(probing.runner)
    probing.run(BEFORE_SAMPLING)
    if _is_call(probing):
        with probing.noting_failure(CHECKED_STEPS.name):
            probing.checker = _checker(probing)
        inputs = probing.runner.inputs
        inputs.restore()
        inputs.drop_snapshot(keep=[*inputs.arguments, *probing.checker.witnessed_state] if case.is_checked else ())
    gc.collect()
    gc.freeze()  # keeps the collector's pauses in the samples short
    return probing


def _written_inputs(runner: PassRunner) -> list[str]:
    """Return the inputs that the steps so far have written. An argument's new values hide that, so one more is run."""
    inputs = runner.inputs
    state = [name for name in inputs.changed() if name not in inputs.arguments]
    inputs.restore()
    runner.reset(inputs.restore)
    runner.step()
    return list(dict.fromkeys([*inputs.changed(), *state]))


def _checker(probing: Probing) -> Checker:
    case, accuracy = probing.case, probing.found_by(ACCURACY)
    why_not = why_not_checkable(case, probing.comparing, accuracy) if case.is_checked else probing.values.limitation
    if why_not:
        return Unchecked(partial(unchecked_steps, case, why_not))
    return StepChecker(case, probing.comparing, probing.written, alone=probing.alone)


def verify(probing: Probing) -> None:
    """Run the probes that look at what the samples left behind."""
    probing.run(AFTER_SAMPLING)
    probing.case.runner.release()
