"""Eager as the reference: a subject that can also run in float64, and that can be asked about a result."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from profharness.measure.results.exact import in_float64
from profharness.measure.results.subject import LocalSubject
from profharness.measure.results.ties import decide_ties
from profharness.measure.results.trial import Results, Trial, Values
from profharness.measure.results.watch import Watch
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.output_forms import OutputForm, output_forms
from profharness.measure.step.passes import PassRunner
from profharness.model.stored.results import Oracle, ResultName


@dataclass(frozen=True)
class Reference(LocalSubject):
    guards_settings: bool = True
    """Eager's own case needs no guard against an executor that changes torch's settings."""
    is_local = True

    @staticmethod
    def of(inputs: Inputs, pass_name: str, *, guards_settings: bool = True) -> "Reference":
        fn = inputs.call.fn
        kind = fn.reference_type if isinstance(fn, RemoteFunction) else Reference
        return kind(PassRunner(inputs, fn, pass_name), guards_settings=guards_settings)

    def run(self, values: Values, mode: AbstractContextManager[object] | None = None) -> Trial:
        """Run eager under the workload's own settings, whatever an executor has switched since."""
        with values.inputs.settings.applied() if self.guards_settings else nullcontext():
            return super().run(values, mode)

    def exact(self, values: Values) -> Results:
        """Return the results of a float64 run. The values must be those of the inputs' snapshot."""
        return in_float64(self.runner, lambda: self.run(values).results)

    def ties(self, values: Values, results: Results) -> dict[ResultName, bool]:
        """For the results that are indices of a sort or a maximum, return whether they pick equally good elements."""
        watch = Watch(values.inputs.arguments)
        return decide_ties(watch.selections, self.run(values, watch).results, results)

    def output_forms(self, written: Collection[str]) -> dict[str, OutputForm]:
        with self.runner.inputs.settings.applied():
            return output_forms(self.runner, written)

    @property
    def scratch(self) -> Collection[str]:
        """The inputs that a subject may overwrite."""
        return ()

    @property
    def check_oracle(self) -> Oracle | None:
        """The oracle that `complaint` stands for, if there is a check."""
        return None

    def complaint(self, values: Values, results: Results, expected: Trial) -> str | None:
        """Return what the check finds wrong with a subject's outputs."""
        raise NotImplementedError


class RemoteFunction(ABC):
    """A `Call`'s function that runs in another process."""

    @property
    @abstractmethod
    def reference_type(self) -> type[Reference]:
        """The kind of reference that passes on to that process what no mode or cast could reach from this one."""
