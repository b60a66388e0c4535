"""The judge of one candidate. It holds the reference, the values and the checks, and never imports a candidate.

The candidate's worker goes through the usual stages, and calls the methods of `Judge` wherever they check something.
"""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from profharness.measure.environment import allocator
from profharness.measure.probes.input_health import InputHealth
from profharness.measure.results.basis import Basis
from profharness.measure.results.compare import Comparer, Facilities
from profharness.measure.results.subject import Subject
from profharness.measure.results.timed import CheckedSteps, Kind
from profharness.measure.results.values import NewValues
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.scoring.cases import call_of
from profharness.measure.scoring.causes import causes, needs_own_weights
from profharness.measure.scoring.channel import Peer
from profharness.measure.scoring.clock import time_candidate
from profharness.measure.scoring.formats import draw, open_problem
from profharness.measure.scoring.needs import MOST_DEFERRED_BYTES, needed_bytes
from profharness.measure.scoring.reference import Model, Pairing, ProblemReference
from profharness.measure.scoring.remote import Link, RemoteState, RemoteSubject
from profharness.measure.scoring.weights import Weight, differing, match, tensors_of, unmatched
from profharness.measure.stages.build import BuiltCase, WorkerContext
from profharness.measure.stages.checking import Checking
from profharness.measure.step.inputs import Inputs, argument_names
from profharness.measure.step.passes import PassRunner
from profharness.measure.timing.timers import Timer
from profharness.measure.tracebacks import describe
from profharness.measure.tracers.nsys import WorkersNsys
from profharness.model.errors import DeclarationError, ReferenceFailed
from profharness.model.executor import Wrapped
from profharness.model.judged.catalogue.scenarios import TIMED_STEPS
from profharness.model.protocol.messages import Judgement
from profharness.model.request.scoring import Scoring, Task
from profharness.model.request.spec import CaseSpec, Sampling
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.evidence import CandidateFacts
from profharness.model.workload import Assumption, Call
from profharness.tools.suspending import end_openmp_threads

Models = dict[tuple[Task, ResultTolerance], Model]


def opened_model(models: Models, spec: CaseSpec, peer: Peer, device: torch.device, *, alone: bool) -> tuple[Model, Any]:
    """Return the problem's reference and its first inputs. The reference is built while the worker builds its own."""
    assert spec.scoring
    key = spec.scoring.task, spec.tolerance
    try:
        if not (model := models.get(key)):
            models.clear()
        problem = model.problem if model else open_problem(key[0], device)
        shares_gpu = not alone and device.type == "cuda"
        size = (model and model.needed_bytes) or (needed_bytes(problem) if shares_gpu else 0)
        function = model or problem.reference()
        if shares_gpu:
            peer.call("reserve", size)
        models[key] = model = model or Model(problem, function, spec.tolerance)
        model.needed_bytes = size
        return model, draw(problem, 0)
    except torch.OutOfMemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise ReferenceFailed(describe(error)) from None


class Judge(Checking):
    def __init__(self, spec: CaseSpec, model: Model, first: Sequence[Any], peer: Peer, *, alone: bool) -> None:
        assert spec.scoring
        self._model, self._peer, device = model, peer, model.problem.device
        options = {"assume": _assumed(spec.scoring, model, first), "variants": {spec.executor: model}}
        call = call_of(model.problem, model, first, **options)
        self._inputs = inputs = Inputs(call, device)
        inputs.scratch = sorted(model.written & inputs.named.keys())
        self._link = Link(peer, inputs)
        self.places = self._link.first.places
        inputs.take_snapshot()
        values = NewValues.for_inputs(inputs, lambda seed: Call(model, *draw(model.problem, seed)))
        runner = PassRunner(inputs, model, spec.pass_name)
        context = WorkerContext("", Timer(device, WorkersNsys(device)), None, Sampling())
        case = BuiltCase(spec, call, Wrapped(model), runner, context, FreshSteps(runner, values), InputHealth({}))
        super().__init__(case, alone=alone)
        self._facts, self._needs_own_weights, self._least_claim_us = CandidateFacts(), False, torch.inf

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """Return all that the worker may call."""
        stages = (self.before_first_call, self.first_call_us, self.before_timing, self.check, self.note_illegal_access)
        values = (self.next_values, self.lend_perturbing, self.is_perturbed, self.give_up_perturbing)
        own = (*stages, *values, self.eagers_forms, self.unread)
        return {method.__name__: method for method in own} | {
            "load": self._link.load,
            "restore": self._inputs.restore,
            "changed": self._inputs.changed,
            "state": lambda: [self.has_basis, self.eager_s],
            "finish": lambda: self.timed.finish(),
        }

    def before_first_call(self) -> None:
        self._pairing, facts = self._paired(self._model, 0, loads=not self._case.spec.keeps_own_weights)
        self._facts = facts.model_copy(
            update={"weak_difference": self._model.weak_difference, "is_float32": self._model.is_float32}
        )
        self._case = replace(self._case, cached_state=RemoteState(self._pairing.subject))
        super().before_first_call()

    def _paired(self, model: Model, build: int, *, loads: bool) -> tuple[Pairing, CandidateFacts]:
        """Give a build of the candidate those of the reference's weights that it has other values for."""
        model.state.restore()
        own = {name: Weight(*one) for name, one in self._peer.call("describe_weights", build).items()}
        matched, tensors = match(model.weights, own), tensors_of(model.function)
        sent = {name: (matched[name], tensors[name]) for name in differing(model.weights, own, matched) if loads}
        same = [name for name, other in matched.items() if name == other]
        loaded, state = self._peer.call("take_weights", build, sent, same, model.state.names)
        restores_state = not model.state_matters or set(state) == set(model.state.names)
        facts = CandidateFacts(loaded_weights=loaded, unmatched_weights=unmatched(model.weights, own, matched))
        return Pairing(model, RemoteSubject(self._link, build), restores_state, {}), facts

    def _reference(self, pairing: Pairing | None = None) -> ProblemReference:
        pairing = pairing or self._pairing
        runner = PassRunner(self._inputs, pairing.model, self._case.spec.pass_name)
        return ProblemReference(runner, guards_settings=False, pairing=pairing)

    def _subject(self, basis: Basis, written: Collection[str] = ()) -> RemoteSubject:
        return self._pairing.subject.knowing(written, basis.result_bytes)

    def _facilities(self, subject: Subject) -> Facilities:
        return Facilities(
            rebuild_varied=lambda varied: self._rebuilt(varied=varied),
            kernel_to_blame=lambda: self._peer.call("kernel_to_blame") if self._case.on_gpu else None,
            may_lose_context=self._case.on_gpu,
            is_alone=self._alone,
        )

    def _rebuilt(self, *, loads: bool = True, **changes: object) -> Comparer:
        """Return the comparer for new models of both sides, for the task with these changes."""
        assert self.basis and self.comparer
        spec, problem = self._case.spec, self._model.problem
        problem = open_problem(problem.task.model_copy(update=changes), problem.device)
        model = Model(problem, problem.reference(), spec.tolerance)
        build = self._peer.call("build_again", problem.task.model_dump())
        pairing = self._paired(model, build, loads=loads and not spec.keeps_own_weights)[0]
        basis = replace(self.basis, reference=self._reference(pairing), cached_state=RemoteState(pairing.subject))
        return Comparer(basis, pairing.subject.knowing(self.comparer.subject.written, basis.result_bytes))

    def before_timing(self, written: Collection[str]) -> bool:  # type: ignore[override]
        """Return whether the candidate is worth timing as it has been built."""
        super().before_timing(written)
        if isinstance(self.timed, CheckedSteps) and not self._alone:
            self.timed.spare_bytes = MOST_DEFERRED_BYTES
        if comparer := self.comparer:
            self._needs_own_weights = bool(self._facts.loaded_weights) and needs_own_weights(comparer, self._rebuilt)
            found = causes(comparer, self._pairing, self._rebuilt)
            self._facts = self._facts.model_copy(update={name: getattr(found, name) for name in found.model_fields_set})
        if self._was_short_of_memory and not self._alone:
            raise torch.OutOfMemoryError("The reference ran out of memory, and may have chosen another algorithm.")
        return not self._needs_own_weights

    @property
    def _was_short_of_memory(self) -> bool:
        return allocator.refusals(self._inputs.device) > 0

    def next_values(self) -> int:
        """Write a step's inputs, and return the seed for its random numbers. That says nothing about later inputs."""
        seed = secrets.randbits(48)
        self._inputs.seed_generators(seed)
        self._case.steps_of_call.write_next()
        if not self._case.on_gpu:
            end_openmp_threads()  # they would spin for a while, on the cores that the timed step needs
        return seed

    def lend_perturbing(self) -> list[str]:
        """Return the arguments that the worker may perturb for its timed steps, as a baseline's worker does.

        A call to the judge before each step would slow the step's host side down. It is made only where the values
        are large or cannot be replayed from a seed. The steps on the judge's clock always get the judge's own values.
        """
        self._inputs.restore()
        is_lent = self._case.steps_of_call.follows_from_seed and not self._inputs.redrawn
        return list(self._inputs.arguments) if is_lent else []

    def check(self, kind: Kind, index: int, us: float, is_last: bool, own_values: list[Any] | None) -> bool:
        """`own_values` has the step's seed and its generators' states, if the worker wrote its values."""
        steps, self._least_claim_us = self._case.steps_of_call, min(self._least_claim_us, us)
        if own_values:
            steps.seed, steps.random_state = own_values
        is_checked = self.timed.check(kind, index, us)
        if is_last and kind == "wall" and self.basis and isinstance(self.timed, CheckedSteps):
            with self._log.noting_failure(TIMED_STEPS):
                subject, values = self._subject(self.basis), self.basis.first
                clock = time_candidate(subject, values, self.next_values, self.timed, self._least_claim_us)
                self._facts = self._facts.model_copy(update={"clock": clock})
        return is_checked

    def judgement(self) -> Judgement:
        is_untimed = isinstance(self.timed, CheckedSteps) and (not self._facts.clock or bool(self.timed.deferred))
        return Judgement(
            results=self.evidence(),
            failure=self.failure,
            tolerance=self._case.own_tolerance,
            facts=self._facts.model_copy(update={"is_untimed": is_untimed}),
            needs_own_weights=self._needs_own_weights,
        )


def _assumed(scoring: Scoring, model: Model, inputs: Sequence[Any]) -> dict[str | int, Assumption]:
    """An argument is named as the problem's function names it, or by its position. A problem may lack it."""
    names, assumed = argument_names(Call(model.function, *inputs)), dict[str | int, Assumption]()
    for key, what in scoring.assume:
        if not key:
            assumptions = Inputs(Call(model, *inputs, assume=what), model.problem.device).assumptions
            assumed |= dict.fromkeys(assumptions.names, what)
        elif key in names or key.isdigit():
            assumed[f"argument {names.index(key) if key in names else key}"] = what
        elif not scoring.in_folder:
            raise DeclarationError(f"--assume names {key!r}, but the problem's arguments are {', '.join(names)}")
    return assumed
