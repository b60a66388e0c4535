"""How a function is tied to its row in the table of scenarios."""

from collections.abc import Callable, Iterable

from profharness.measure.results.compare import Comparer
from profharness.measure.results.trial import Values
from profharness.model.judged.catalogue.scenarios import Scenario
from profharness.model.stored.results import Compared

Function = Callable[[Comparer], Iterable[Values | Compared]]
"""It yields values on which to compare the subject with eager, or the entry for an experiment of its own."""

FUNCTIONS: dict[Scenario, Function] = {}


def scenario(row: Scenario) -> Callable[[Function], Function]:
    return lambda function: FUNCTIONS.setdefault(row, function)
