"""The stage that checks a `Call`'s results: before its first call, before timing, and among the timed steps."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from profharness.measure.memory.apart import kernel_to_blame
from profharness.measure.memory.sanitizing import first_reports, tool_runs
from profharness.measure.results.basis import Basis, answers, establish, sketched
from profharness.measure.results.compare import Comparer, Facilities
from profharness.measure.results.log import Log, ends_the_case
from profharness.measure.results.reference import Reference
from profharness.measure.results.scenarios import run_scenario
from profharness.measure.results.scenarios.memory import memory_fault
from profharness.measure.results.subject import LocalSubject, Subject
from profharness.measure.results.timed import CheckedSteps, UncheckedSteps, why_not_checkable
from profharness.measure.results.trial import Results, Trial, Values
from profharness.measure.results.values import NewValues
from profharness.measure.results.values.perturbation import Perturbation
from profharness.measure.stages.build import BuiltCase, through_executor
from profharness.measure.step import loading
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.output_forms import OutputForm
from profharness.measure.tracebacks import is_fatal_to_gpu, is_illegal_access, summarise
from profharness.model.errors import EagerFault, SetupError
from profharness.model.judged.catalogue.correctness import MemoryFault
from profharness.model.judged.catalogue.scenarios import FIRST_CALL, GUARDS, SCENARIOS, TIMED_STEPS
from profharness.model.request.variation import Variation
from profharness.model.stored.evidence import SanitizerReport
from profharness.model.stored.results import CheckedResults, Compared
from profharness.model.workload import Call, Fusion

_MOST_TESTED_INPUTS = 3  # each takes a step


class IllegalAccess(SetupError):
    """A variant has ended the CUDA context. The comparisons up to then still give its case a verdict."""

    def __init__(self, results: CheckedResults | None) -> None:
        super().__init__("An illegal memory access ended its use of the GPU, so it has no time.")
        self.results, self.ending = results, "illegal access"


class Checking:
    """The checks of one case's results. A `Step` has none."""

    def __init__(self, case: BuiltCase, *, alone: bool) -> None:
        self._case, self._alone, self._log = case, alone, Log(alone=alone)
        self._eagers_first_call: Results | None = None
        self._first_call: Trial | None = None
        self.basis: Basis | None = None
        self.has_basis, self.eager_s = False, 0.0
        """Whether anything can be compared, and how long a step of eager takes."""
        self.comparer: Comparer | None = None
        self.failure: str | None = None
        """Why there is no basis, and therefore no comparison."""
        self.timed = UncheckedSteps()

    def before_first_call(self) -> None:
        """A variant could change what eager computes, so eager runs first. Any other first call is timed cold."""
        if self._case.subject == "variant":
            self._establish()

    def first_call_us(self) -> float | None:
        """Make the first call of user code, and keep its results. Return None for any other subject."""
        if self._case.subject == "variant" and self.basis:
            trial = self._first_call = self._subject(self.basis).run(self.basis.first.once)
        elif self._case.subject == "reference":
            runner = self._case.steps_of_call.runner
            trial = LocalSubject(runner).run(Values(runner.inputs))
            self._eagers_first_call = sketched(trial.results)
        else:
            return None
        return trial.seconds * 1e6

    @property
    def held_bytes(self) -> int:
        """The GPU memory that the first call's results take, until they are compared."""
        return (
            sum(result.nbytes for result in self._first_call.results.values() if result.is_cuda)
            if self._first_call
            else 0
        )

    def _establish(self) -> None:
        case = self._case
        try:
            known = {"first_call": self._eagers_first_call, "cached_state": case.cached_state}
            self.basis = establish(self._reference(), case.steps_of_call.values, case.tolerance, **known)  # type: ignore[arg-type]
            self.has_basis, self.eager_s = True, self.basis.seconds
        except Exception as error:
            if ends_the_case(error, alone=self._alone):
                raise
            self.failure = summarise(error)

    def _reference(self) -> Reference:
        return self._case.reference()

    def _subject(self, basis: Basis, written: Collection[str] = ()) -> Subject:
        case = self._case
        poisoned = () if case.subject == "reference" else basis.result_bytes
        is_fusion = isinstance(basis.inputs.call.variants.get(case.spec.executor), Fusion)
        return LocalSubject(
            case.steps_of_call.runner, written, poisoned, takes_any_layout=not is_fusion, turn=case.context.turn
        )

    def before_timing(self, written: Collection[str]) -> None:
        """Run the scenarios, and get ready to check the timed steps. `written` names the inputs that a step writes."""
        case, log = self._case, self._log
        if not (self.basis or self.failure):
            self._establish()
        if not self.basis:
            return
        subject = self._subject(self.basis, written)
        self.comparer = comparer = exact = Comparer(self.basis, subject, self._facilities(subject))
        with log.noting_failure(FIRST_CALL):
            self._compare_first_call(comparer)
        for row in (row for row in SCENARIOS.values() if case.subject in row.subjects):
            if row.compares and exact is comparer and (deterministic := self.basis.inputs.call.deterministic):
                with log.noting_failure(row):
                    exact = self._comparer_for(deterministic)
                    exact.subject.run(exact.basis.first)  # its first call may compile
            run_scenario(row, exact if row.compares else comparer, log)
        is_reference = case.subject == "reference"
        with log.noting_failure(TIMED_STEPS):
            if why := why_not_checkable(comparer, is_reference=is_reference):
                log.add(Compared.without_results(TIMED_STEPS.name, why))
            else:
                self.timed = CheckedSteps(comparer, case.steps_of_call, log, is_reference=is_reference)

    def _compare_first_call(self, comparer: Comparer) -> None:
        """To capture a graph, a first call may run several steps, so a module's statistics are left out."""
        trial, self._first_call, inputs = self._first_call, None, comparer.basis.inputs
        if trial is None:
            return
        values = replace(comparer.basis.first.once, description="in the first call")
        sides = (replace(side, results=answers(side, inputs)) for side in (trial, comparer.basis.reference.run(values)))
        entry = comparer.decide(FIRST_CALL, values, *sides)
        # It may also draw random numbers to tune itself. Its later calls then decide.
        if not any(found.obstacle == "random" for found in entry.differences):
            is_first_only = entry.outcome == "wrong" and comparer.on_first_values.outcome != "wrong"
            self._log.add(entry.model_copy(update={"diagnosis": "first only"}) if is_first_only else entry)

    def _facilities(self, subject: Subject) -> Facilities:
        assert isinstance(subject, LocalSubject)
        case, spec, device = self._case, self._case.spec, self._case.timer.device
        if not spec.source:
            first = Values(subject.runner.inputs)
            return Facilities(
                kernel_to_blame=lambda: subject.kernel_to_blame(first, pages=False) if case.on_gpu else None
            )

        def rebuild(varied: Variation | None = None) -> Call:
            call = loading.build(spec, device, reimport=True, varied=varied)
            assert isinstance(call, Call)
            return call

        def rebuild_varied(varied: Variation) -> Comparer | None:
            call, known = rebuild(varied), {id(one) for one in case.reference().weights().values()}
            # A model that is made when another module is imported comes back as it was.
            is_new = known.isdisjoint(map(id, Inputs(call, device).named.values()))
            return self._comparer_for(call) if is_new else None

        return Facilities(
            rebuild=lambda: Inputs(rebuild(), device),
            rebuild_varied=rebuild_varied,
            kernel_to_blame=lambda: kernel_to_blame(spec, device, pages=False) if case.on_gpu else None,
            may_lose_context=case.on_gpu and MemoryFault.id not in spec.waivers,
            is_alone=self._alone,
        )

    def _comparer_for(self, call: Call) -> Comparer:
        """Return the comparer for another `Call`, whose executor has not run yet."""
        case = self._case
        _, runner = through_executor(case.spec, call, case.timer.device)
        runner.reset_inputs()
        runner.inputs.take_snapshot()
        basis = establish(
            Reference.of(runner.inputs, runner.pass_name), NewValues.for_inputs(runner.inputs, None), case.tolerance
        )
        subject = self._subject(basis)
        assert isinstance(subject, LocalSubject)
        return Comparer(basis, replace(subject, runner=runner))

    def is_perturbed(self) -> bool:
        return self._case.has_new_values and isinstance(self._case.steps_of_call.values.source, Perturbation)

    def give_up_perturbing(self, why: str) -> bool:
        """The last step failed on perturbed values. Go on without them, unless only the subject is to blame."""
        steps = self._case.steps_of_call
        if not (self._case.subject == "reference" or steps.values.can_use_builder):
            with suppress(Exception):
                self._reference().run(Values(steps.runner.inputs).then(lambda: steps.values.write(steps.seed)))
                return False
        steps.values.give_up_perturbing(why)
        return True

    def eagers_forms(self, written: Collection[str]) -> dict[str, tuple[OutputForm, bool]]:
        """Return the form of each of eager's outputs, and whether eager makes a copy to get its layout."""
        assert self.basis
        forms, copied_into = self.basis.reference.output_forms(written), self.basis.traits.copied_into
        return {name: (form, form.layout in copied_into) for name, form in forms.items()}

    def unread(self, names: Sequence[str]) -> list[str]:
        """Return those of the first few of these arguments that eager neither reads nor updates."""
        basis = self.basis
        assert basis
        own = [name for name in names if name in basis.inputs.arguments and name not in basis.first.updated]
        read = basis.read_by_eager(own[:_MOST_TESTED_INPUTS])
        return [name for name in own[:_MOST_TESTED_INPUTS] if name not in read]

    def sanitizer_reports(self) -> list[SanitizerReport]:
        return first_reports(tool_runs(self._case.spec, self._case.timer.device))

    @contextmanager
    def judging_illegal_access(self) -> Iterator[None]:
        """Turn a variant's illegal memory access into evidence. In the user's own process, it stays an error."""
        case = self._case
        try:
            yield
        except Exception as error:
            is_variants = case.subject == "variant" and not isinstance(error, EagerFault)
            if not (is_variants and is_fatal_to_gpu(error) and case.spec.source and self.has_basis):
                raise
            case.context.turn.share()
            reports = self.sanitizer_reports() if case.spec.sanitize else []
            if not is_illegal_access(error):
                if reports:
                    raise SetupError(f"{summarise(error)}. {reports[0].sentence}") from None
                raise
            kernel = reports[0].place if reports else kernel_to_blame(case.spec, case.timer.device, pages=True)
            self.note_illegal_access(kernel)
            raise IllegalAccess(self.evidence()) from None

    def note_illegal_access(self, kernel: str | None) -> None:
        row = self._log.running
        values = "between guard pages" if row is GUARDS else f"in the scenario {row.name!r}" if row else ""
        fault = memory_fault("reads or writes outside its tensors", kernel, values)
        self._log.add(fault.model_copy(update={"diagnosis": row and row.name}))

    def evidence(self) -> CheckedResults | None:
        if not self.basis:
            return None
        values, compared = self.basis.values, self._log.entries
        return CheckedResults(
            compared=compared,
            entries=len(compared),
            tolerance=self.basis.tolerance,
            seed=values.seed,
            source=values.source.name if values.source else None,
            limitation=values.limitation or self.basis.limitation,
            declared=self.basis.declared or None,
        )
