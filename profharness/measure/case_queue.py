"""The cases that a worker has yet to prepare. Building a workload can add to them, and take some away."""

from collections import deque

from profharness.measure.journal import Journal
from profharness.model.errors import SetupError
from profharness.model.protocol.messages import Job
from profharness.model.request.selection import matches
from profharness.model.request.spec import AS_IS, REFERENCE, CaseSpec
from profharness.model.workload import Call, Step


def _as_step(spec: CaseSpec) -> CaseSpec:
    return spec.model_copy(update={"executor": AS_IS, "pass_name": "step"})


class CaseQueue:
    def __init__(self, job: Job, journal: Journal) -> None:
        self._select, self._journal = job.select, journal
        self._waiting = deque(job.cases)
        self._known_ids = list(job.known_ids)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def pop(self) -> CaseSpec:
        return self._waiting.popleft()

    def is_known_step(self, spec: CaseSpec) -> bool:
        """Return whether the run has already found that the case's workload is a `Step`."""
        return _as_step(spec).id in self._known_ids

    def is_known_call(self, spec: CaseSpec) -> bool:
        """Return whether an earlier case of the group has kept its planned id, which the case of a `Step` does not."""
        earlier = self._known_ids[: self._known_ids.index(spec.id)]
        return any(case_id.startswith(f"{spec.group}/") for case_id in earlier)

    def replace(self, spec: CaseSpec, specs: list[CaseSpec]) -> None:
        """Report that `specs` take the place of a case, and queue all but the first."""
        position = self._known_ids.index(spec.id)
        self._known_ids[position : position + 1] = [revealed.id for revealed in specs]
        self._journal.replaced(spec.id, specs)
        self._waiting.extendleft(reversed(specs[1:]))

    def expand(self, spec: CaseSpec, workload: Call | Step) -> CaseSpec | None:
        """Queue the cases that only building has revealed, and return the one to measure now, if any.

        A `Call` adds a case for each of its variants. All the planned cases of a `Step` become one.
        """
        specs = [spec, *self._variants(spec, workload)] if isinstance(workload, Call) else self._single_step(spec)
        if specs != [spec]:
            self.replace(spec, specs)
        return specs[0] if specs else None

    def _variants(self, spec: CaseSpec, call: Call) -> list[CaseSpec]:
        """Return the cases of the variants that the run lacks. If `-e` has named the executors, only say so."""
        every = (spec.model_copy(update={"executor": name}) for name in call.variants)
        new = [variant for variant in every if variant.id not in self._known_ids and matches(self._select, variant.id)]
        if not spec.required:
            return new
        for variant in new:
            self._journal.left_out(variant)
        return []

    def _single_step(self, spec: CaseSpec) -> list[CaseSpec]:
        """Return the one case of a `Step` unless the run has it, and drop the group's other executors unbuilt."""
        if spec.required and spec.executor not in (REFERENCE, AS_IS):
            raise SetupError(f"a Step is timed as it is. Return a Call to put it through {spec.executor}")
        for other in [other for other in self._waiting if other.group == spec.group and not other.required]:
            self._waiting.remove(other)
            self.replace(other, [])
        return [] if spec.executor != AS_IS and self.is_known_step(spec) else [_as_step(spec)]
