"""The table of probes, and the two stages that run them: one before the samples, and one after."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, TypeVar, cast

from profharness.measure.probes.dynamic_shapes import probe_dynamic_shapes
from profharness.measure.probes.gradients import probe_gradients
from profharness.measure.probes.iobytes import probe_iobytes
from profharness.measure.probes.late_outputs import probe_late_outputs
from profharness.measure.probes.output_forms import OutputForms, probe_output_forms
from profharness.measure.results.log import ends_the_case
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.checking import Checking
from profharness.measure.step.passes import PassRunner
from profharness.measure.tracebacks import summarise
from profharness.model.protocol import nvtx_names
from profharness.model.stored.evidence import Evidence, InputState, Proof

_T = TypeVar("_T")


@dataclass
class Probing:
    """One case's probes: what they all need to know, and what they have found."""

    case: BuiltCase
    checking: Checking
    alone: bool
    """No other case holds memory in this process, so running out of it is this case's own doing."""
    written: list[str] = field(default_factory=list)
    """The inputs that a step writes."""
    tried: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    _found: dict[str, object] = field(default_factory=dict)

    @property
    def runner(self) -> PassRunner:
        """The case's runner, for a probe that applies only to a `Call`."""
        return self.case.steps_of_call.runner

    def run(self, probes: Sequence["Probe[Any]"]) -> None:
        """Run the probes that apply. One that fails leaves a gap in the evidence, and the timing goes on."""
        for probe in probes:
            if probe.applies(self):
                self.tried.append(probe.name)
                try:
                    self._found[probe.name] = probe.run(self)
                except Exception as error:
                    if ends_the_case(error, alone=self.alone):
                        raise
                    self.failures[probe.name] = summarise(error)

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
    return probing.case.subject != "step"


def _is_users_code(probing: Probing) -> bool:
    """Only user code can leave a thread running, so compiled executors skip this probe."""
    return probing.checking.has_basis and probing.case.subject in ("variant", "reference")


def _is_variant(probing: Probing) -> bool:
    return probing.checking.has_basis and probing.case.subject == "variant"


def _is_sanitized(probing: Probing) -> bool:
    return probing.case.spec.sanitize and probing.case.subject == "variant"


def _late_outputs(probing: Probing) -> list[str]:
    probing.case.context.turn.take()  # on a busy device, the late work would be done before the first look
    values, eager_s = probing.case.steps_of_call.values, probing.checking.eager_s
    return probe_late_outputs(probing.runner, values, eager_s, is_variant=_is_variant(probing))


def _output_forms(probing: Probing) -> OutputForms:
    return probe_output_forms(probing.runner, probing.checking.eagers_forms(probing.written), probing.written)


def _input_health(probing: Probing) -> list[InputState]:
    return probing.case.health.states(probing.written if _is_call(probing) else None)


def _proof(probing: Probing) -> Proof:
    """Return the executor's own proof, with what the harness saw the compilers do."""
    case, watch = probing.case, probing.case.watch
    proof = case.wrapped.proof(case.spec.pass_name)
    seen = asdict(case.while_sampling)
    seen |= {"recompile_limit_hit": watch.recompile_limit_hits > 0, "messages": proof.messages + watch.messages}
    if proof.graphs is None and ("graphs" in proof.promises or watch.graphs):
        seen |= {"graphs": watch.graphs, "graph_breaks": watch.graph_breaks}
    return proof.model_copy(update=seen)


GRADIENTS = Probe("gradients", lambda probing: probe_gradients(probing.case.runner))
IO_BYTES = Probe("io_bytes", lambda probing: probe_iobytes(probing.runner.ungraphed(), probing.written), _is_call)
OUTPUT_FORMS = Probe("output_forms", _output_forms, _is_variant)
SANITIZER = Probe("sanitizer", lambda probing: probing.checking.sanitizer_reports(), _is_sanitized)
DYNAMIC_SHAPES = Probe("dynamic_shapes", lambda probing: probe_dynamic_shapes(probing.case.steps))
LATE_OUTPUTS = Probe("late_outputs", _late_outputs, _is_users_code)
INPUT_HEALTH = Probe("inputs", _input_health)
CHANGED_SETTINGS = Probe("changed_settings", lambda probing: probing.runner.inputs.settings.changes(), _is_call)
PROOF = Probe("proof", _proof)

BEFORE_SAMPLING: list[Probe[Any]] = [
    GRADIENTS,
    IO_BYTES,
    OUTPUT_FORMS,
    SANITIZER,
    DYNAMIC_SHAPES,
    LATE_OUTPUTS,  # last, because the other workers wait from here on
]
AFTER_SAMPLING: list[Probe[Any]] = [INPUT_HEALTH, CHANGED_SETTINGS, PROOF]


def probe(case: BuiltCase, checking: Checking, *, alone: bool) -> Probing:
    """Check the results, run the probes that come before the samples, and put the inputs back as they were."""
    probing = Probing(case, checking, alone)
    if _is_call(probing):
        probing.written = _written_inputs(probing.runner)
        checking.before_timing(probing.written)
        _ignore_workspaces(probing)
        probing.runner.inputs.restore()
    probing.run(BEFORE_SAMPLING)
    if _is_call(probing):
        inputs = probing.runner.inputs
        inputs.restore()
        inputs.drop_snapshot(keep={*inputs.arguments, *checking.timed.needed_inputs} if case.has_new_values else ())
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
    runner.release()
    return list(dict.fromkeys([*inputs.changed(), *state]))


def _ignore_workspaces(probing: Probing) -> None:
    """An argument that starts as zeros or NaN is healthy if eager never reads it."""
    health = probing.case.health
    if probing.checking.has_basis and health.blank():
        with suppress(RuntimeError, ValueError, AssertionError):  # eager refuses other values, so it reads them
            health.ignore(probing.checking.unread(health.blank()))


def verify(probing: Probing) -> None:
    """Run the probes that look at what the samples left behind, and the last checks of the results."""
    probing.run(AFTER_SAMPLING)
    with probing.case.timer.recorder.marked(nvtx_names.CHECK):
        probing.checking.timed.finish()
    probing.case.runner.release()
