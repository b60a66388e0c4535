"""The scenarios that run before timing, and the one loop that runs them."""

from profharness.measure.results.compare import Comparer
from profharness.measure.results.log import Log
from profharness.measure.results.scenarios import (  # noqa: F401
    caches,
    memory,
    repeats,
    samples,
    unusual_values,
    usual_values,
    weights,
)
from profharness.measure.results.scenarios.registry import FUNCTIONS
from profharness.measure.results.trial import Values
from profharness.model.judged.catalogue.scenarios import Scenario


def run_scenario(row: Scenario, comparer: Comparer, log: Log) -> None:
    """Log a scenario's comparisons, up to the first that is wrong."""
    if row not in FUNCTIONS:
        return
    with log.noting_failure(row):
        for item in FUNCTIONS[row](comparer):
            entry = comparer.compare(row, item) if isinstance(item, Values) else item
            log.add(entry)
            if entry.outcome == "wrong" and entry.scenario == row.name:
                break
