"""The stage that checks a `Call`'s results: before its first call, before timing, and among the timed steps."""

from collections.abc import Collection
from functools import partial

from profharness.measure.results.basis import Basis, establish, sketched
from profharness.measure.results.compare import Comparer
from profharness.measure.results.log import Log, ends_the_case
from profharness.measure.results.reference import Reference
from profharness.measure.results.scenarios import run_scenario
from profharness.measure.results.subject import LocalSubject
from profharness.measure.results.timed import CheckedSteps, UncheckedSteps, why_not_checkable
from profharness.measure.results.trial import Results, Values
from profharness.measure.results.values import NewValues
from profharness.measure.stages.build import BuiltCase, through_executor
from profharness.measure.step import loading
from profharness.measure.step.inputs import Inputs
from profharness.measure.tracebacks import summarise
from profharness.model.judged.catalogue.scenarios import SCENARIOS, TIMED_STEPS
from profharness.model.stored.results import CheckedResults, Compared
from profharness.model.workload import Call


class Checking:
    """The checks of one case's results. A `Step` has none."""

    def __init__(self, case: BuiltCase, *, alone: bool) -> None:
        self._case, self._alone, self._log = case, alone, Log(alone=alone)
        self._first_call: Results | None = None
        self.basis: Basis | None = None
        self.comparer: Comparer | None = None
        self.failure: str | None = None
        """Why there is no basis, and therefore no comparison."""
        self.timed = UncheckedSteps()

    def before_first_call(self) -> None:
        """A variant could change what eager computes, so eager runs first. Any other first call is timed cold."""
        if self._case.subject == "variant":
            self._establish()

    def first_call_us(self) -> float | None:
        """Make eager's first call, to see later whether it still gives the same. Return None for another subject."""
        if self._case.subject != "reference":
            return None
        runner = self._case.steps_of_call.runner
        trial = LocalSubject(runner).run(Values(runner.inputs))
        self._first_call = sketched(trial.results)
        return trial.seconds * 1e6

    def _establish(self) -> None:
        case = self._case
        try:
            self.basis = establish(
                case.reference(),
                case.steps_of_call.values,
                case.tolerance,
                first_call=self._first_call,
                rebuild=partial(_rebuild, case) if case.spec.source else None,
                cached_state=case.cached_state,
            )
        except Exception as error:
            if ends_the_case(error, alone=self._alone):
                raise
            self.failure = summarise(error)

    def before_timing(self, written: Collection[str]) -> None:
        """Run the scenarios, and get ready to check the timed steps. `written` names the inputs that a step writes."""
        case = self._case
        if not (self.basis or self.failure):
            self._establish()
        if not self.basis:
            return
        poisoned = () if case.subject == "reference" else self.basis.result_bytes
        self.comparer = comparer = exact = Comparer(
            self.basis, LocalSubject(case.steps_of_call.runner, written, poisoned)
        )
        for row in SCENARIOS.values():
            if case.subject not in row.subjects:
                continue
            if row.compares and exact is comparer and (deterministic := self.basis.inputs.call.deterministic):
                with self._log.noting_failure(row):
                    exact = self._comparer_for(deterministic)
            run_scenario(row, exact if row.compares else comparer, self._log)
        with self._log.noting_failure(TIMED_STEPS):
            if why := why_not_checkable(comparer, is_reference=case.subject == "reference"):
                self._log.add(Compared.without_results(TIMED_STEPS.name, why))
            else:
                is_reference = case.subject == "reference"
                self.timed = CheckedSteps(
                    comparer, case.steps_of_call, case.timer, self._log, is_reference=is_reference
                )

    def _comparer_for(self, deterministic: Call) -> Comparer:
        """Return the comparer for the `Call` that stands in for one which draws random numbers."""
        case = self._case
        _, runner = through_executor(case.spec, deterministic, case.timer.device)
        runner.reset_inputs()
        runner.inputs.take_snapshot()
        values = NewValues.for_inputs(runner.inputs, None)
        basis = establish(Reference.of(runner.inputs, runner.pass_name), values, case.tolerance)
        return Comparer(basis, LocalSubject(runner, (), basis.result_bytes))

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
        )


def _rebuild(case: BuiltCase) -> Inputs:
    call = loading.build(case.spec, case.timer.device, reimport=True)
    assert isinstance(call, Call)
    return Inputs(call, case.timer.device)
