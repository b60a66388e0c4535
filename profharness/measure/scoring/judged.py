"""The checks as a candidate's worker sees them: each is a call to the judge, which keeps the evidence itself."""

from collections.abc import Collection, Sequence
from typing import Literal

from profharness.measure.memory.sanitizing import ToolRun, first_reports
from profharness.measure.results.timed import Kind, SampledSteps
from profharness.measure.results.values.perturbation import Perturbation
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.scoring.channel import Peer
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.checking import Checking
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.output_forms import OutputForm
from profharness.measure.turn import Turn
from profharness.model.errors import SetupError
from profharness.model.stored.evidence import SanitizerReport


class JudgesValues:
    """A source of values whose seeds only the judge knows."""

    name: Literal["draw"] = "draw"

    def __init__(self, inputs: Inputs, judge: Peer) -> None:
        self._inputs, self._judge, self.arguments = inputs, judge, list(inputs.arguments)

    def write(self, seed: int) -> None:
        self._inputs.seed_generators(self._judge.call_between_steps("next_values"))

    def forget(self) -> None:
        """Nothing is kept here."""


class _JudgedSteps(SampledSteps):
    def __init__(self, steps: FreshSteps, judge: Peer, turn: Turn) -> None:
        super().__init__(is_reference=False)
        self._steps, self._judge, self._turn = steps, judge, turn

    def check(self, kind: Kind, index: int, us: float, *, is_last: bool = False) -> bool:
        steps, self._checked[kind][index] = self._steps, us
        own_values = [steps.seed, steps.random_state] if steps.follows_from_seed else None
        return bool(self._judge.call("check", kind, index, us, is_last, own_values))

    def finish(self) -> None:
        self._turn.share()  # a candidate is its worker's only case, so nothing more will be timed
        self._judge.call("finish")


class JudgedChecking(Checking):
    def __init__(self, case: BuiltCase, judge: Peer, tool_runs: Sequence[ToolRun], *, alone: bool) -> None:
        super().__init__(case, alone=alone)
        self._tool_runs = tool_runs
        self._judge, self.timed = judge, _JudgedSteps(case.steps_of_call, judge, case.context.turn)

    def before_first_call(self) -> None:
        self._judge.call("before_first_call")
        self.has_basis, self.eager_s = self._judge.call("state")

    def first_call_us(self) -> float | None:
        us: float | None = self._judge.call("first_call_us")
        return us

    def before_timing(self, written: Collection[str]) -> None:
        if not self._judge.call("before_timing", list(written)):
            raise SetupError("The candidate must be built again, without the reference's weights.")
        if names := self._judge.call("lend_perturbing"):
            steps, inputs = self._case.steps_of_call, self._case.steps_of_call.runner.inputs
            every, inputs.arguments = inputs.arguments, {name: inputs.named[name] for name in names}
            inputs.take_snapshot()
            steps.values.source, steps.after_reset, inputs.arguments = Perturbation(inputs), lambda: None, every
            steps.reset()  # loads the kernels that perturb, before other workers wait for this one

    def is_perturbed(self) -> bool:
        return bool(self._judge.call("is_perturbed"))

    def give_up_perturbing(self, why: str) -> bool:
        return bool(self._judge.call("give_up_perturbing", why))

    def eagers_forms(self, written: Collection[str]) -> dict[str, tuple[OutputForm, bool]]:
        forms = self._judge.call("eagers_forms", list(written))
        return {name: (OutputForm(*form), is_copied) for name, (form, is_copied) in forms.items()}

    def unread(self, names: Sequence[str]) -> list[str]:
        return list(self._judge.call("unread", names))

    def sanitizer_reports(self) -> list[SanitizerReport]:
        return first_reports(self._tool_runs)

    def note_illegal_access(self, kernel: str | None) -> None:
        self._judge.call("note_illegal_access", kernel)
