"""New values for a `Call`'s arguments in every step, so that no answer from an earlier step is right."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from profharness.measure.results.values.draws import BuilderDraws, UserDraws
from profharness.measure.results.values.perturbation import Perturbation, Structure
from profharness.measure.step.inputs import Inputs
from profharness.model.stored.results import ValueSource
from profharness.model.workload import Call


class Source(Protocol):
    @property
    def name(self) -> ValueSource: ...

    @property
    def arguments(self) -> list[str]:
        """The arguments whose values it changes."""

    def write(self, seed: int) -> None:
        """Write the values of this seed into the arguments. Twice in a row, a seed gives the same values."""

    def forget(self) -> None:
        """Free what was kept in order to write the last values again."""


@dataclass
class NewValues:
    """The values of one case's steps. The source is settled before any result is compared."""

    inputs: Inputs
    source: Source | None
    builder: BuilderDraws | None
    """The authority on what the workload's values may be. A `Call` that was made in the user's process has none."""
    limitation: str | None = None
    """Why the timed steps cannot be checked, or why their check proves little."""
    seed: int = field(default_factory=lambda: secrets.randbits(48))
    structures: dict[str, Structure] = field(default_factory=dict)
    """Those of the arguments, unless the workload says itself what values they get."""
    _drawn: int = 0

    @staticmethod
    def for_inputs(inputs: Inputs, rebuild: Callable[[int], Call] | None) -> "NewValues":
        """Choose a source. The inputs must have their snapshot. `rebuild` runs the workload's builder under a seed."""
        if inputs.call.fixed_inputs:
            return NewValues(inputs, None, None, "the workload asks for fixed_inputs")
        if inputs.call.draw:
            return NewValues(inputs, UserDraws(inputs), None)
        if not inputs.arguments:
            return NewValues(inputs, None, None, "the function has no tensor argument that could get new values")
        perturbation, builder = Perturbation(inputs), BuilderDraws(inputs, rebuild) if rebuild else None
        return NewValues(inputs, perturbation, builder, structures=perturbation.structures)

    def next_seed(self) -> int:
        self._drawn += 1
        return self.seed + self._drawn

    @property
    def arguments(self) -> list[str]:
        return self.source.arguments if self.source else []

    @property
    def can_use_builder(self) -> bool:
        """Whether the values are perturbed ones, and the builder could give others. Asking may run the builder."""
        return isinstance(self.source, Perturbation) and bool(self.builder and self.builder.arguments)

    def write(self, seed: int) -> None:
        if self.source:
            self.source.write(seed)

    def forget(self) -> None:
        if self.source:
            self.source.forget()

    def give_up_perturbing(self, why: str = "perturbed values do not suit the function") -> None:
        """Take each step's values from the workload's builder, or keep the first ones if that gives no others."""
        if self.can_use_builder:
            self.source = self.builder
        else:
            self.source, self.limitation = None, f"{why}. Pass draw= to make new values"
        self.inputs.restore(self.inputs.arguments)
