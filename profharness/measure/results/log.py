"""The list of a case's comparisons, as it is gathered."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from profharness.measure.results.distances import furthest
from profharness.measure.tracebacks import is_fatal_to_gpu, summarise
from profharness.model.errors import DeclarationError, EagerFault, ReferenceFailed, ReshapedInput
from profharness.model.judged.catalogue.scenarios import Scenario
from profharness.model.stored.results import Compared, Difference


def ends_the_case(error: Exception, *, alone: bool) -> bool:
    """Return whether an error in a check is the case's own. Beside other cases, memory may have been short."""
    if isinstance(error, torch.OutOfMemoryError):
        return not alone
    return isinstance(error, DeclarationError | EagerFault | ReferenceFailed | ReshapedInput) or is_fatal_to_gpu(error)


class Log:
    def __init__(self, *, alone: bool) -> None:
        self._alone = alone
        self.running: Scenario | None = None
        """The scenario that is running, or in which an error ended the case."""
        self._entries: dict[tuple[str, str, str | None], Compared] = {}

    @property
    def entries(self) -> list[Compared]:
        return list(self._entries.values())

    def add(self, entry: Compared) -> None:
        """Entries of one scenario and one outcome are joined, since a model's timed steps have thousands of results."""
        key = entry.scenario, entry.outcome, entry.reason
        self._entries[key] = _joined(self._entries[key], entry) if key in self._entries else entry

    @contextmanager
    def noting_failure(self, row: Scenario) -> Iterator[None]:
        """An error leaves the scenario undecided, and the timing goes on."""
        self.running = row
        try:
            yield
        except Exception as error:
            if ends_the_case(error, alone=self._alone):
                raise
            self.add(Compared.without_results(row.name, summarise(error), "undecided"))
        self.running = None


def _joined(first: Compared, later: Compared) -> Compared:
    """Return the first entry with the errors of both. Under any tolerance, it is wrong if either of them is."""
    differences: dict[object, Difference] = {}
    for new in first.differences + later.differences:
        key = new.result, new.outcome, new.oracle, new.obstacle, bool(new.float64 and new.float64.is_nearer)
        old = differences.setdefault(key, new)
        if old.distance and new.distance and old is not new:
            differences[key] = old.model_copy(update={"distance": furthest(old.distance, new.distance)})
    changes: dict[str, object] = {
        "count": first.count + later.count,
        "has_distances": first.has_distances and later.has_distances,
    }
    if first.outcome == "right" and first.values != later.values:
        changes["values"] = f"in the scenario {first.scenario!r}"
    return first.model_copy(update={"differences": list(differences.values()), **changes})
