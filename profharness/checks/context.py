"""Everything that a check may look at for one case."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median

from profharness.model.judged.catalogue.scenarios import SCENARIOS, TIMED_STEPS, Scenario
from profharness.model.judged.result import Clock, Tolerances
from profharness.model.judged.tolerances import under_tolerance
from profharness.model.request.spec import CaseSpec
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.evidence import Evidence
from profharness.model.stored.results import Compared
from profharness.model.stored.run import Gpu
from profharness.trace.event_offset import Offsets
from profharness.trace.stream_joins import unjoined
from profharness.trace.timeline import Rows, Timeline, Window, lost_records

_STEP_REASON = "a Step or a bare function has no reference to compare with. Use a Call to have its results checked"
_SUITE_REASON = "a suite's function has no reference to compare with, so only its test's own asserts check it"


@dataclass(frozen=True)
class Context:
    spec: CaseSpec
    evidence: Evidence
    gpu: Gpu | None
    tolerances: Tolerances
    timeline: Timeline | None
    offsets: Offsets | None
    windows: list[Window]
    """One window for each sample. It is empty if the trace cannot be matched to the samples."""

    @property
    def queued_ahead(self) -> bool:
        """Whether the step was queued behind the blocker, so that its events hold no launch time."""
        return self.evidence.timing.gated

    @property
    def clock(self) -> Clock:
        """The clock of the headline time."""
        return "host" if self.gpu is None else "span" if self.queued_ahead else "busy"

    @property
    def is_reference(self) -> bool:
        return self.evidence.subject == "reference"

    @property
    def is_variant(self) -> bool:
        return self.evidence.subject == "variant"

    @property
    def result_tolerance(self) -> ResultTolerance:
        """The tolerance that judges the results: the command line's, over the workload's, over pyproject.toml's.

        The flags of the command that is judging are already in `spec`.
        """
        return self.spec.tolerance.over(self.evidence.tolerance).over(self.spec.default_tolerance)

    @cached_property
    def compared(self) -> list[Compared]:
        """The comparisons of the case's results, in the table's order. A new tolerance decides them anew."""
        if not (results := self.evidence.results):
            return []
        entries = [entry for name in SCENARIOS for entry in results.compared if entry.scenario == name]
        if self.result_tolerance == results.tolerance:
            return entries
        return [under_tolerance(entry, self.result_tolerance) for entry in entries]

    def entries(self, row: Scenario) -> list[Compared]:
        return [entry for entry in self.compared if entry.scenario == row.name]

    def was_compared(self, row: Scenario) -> bool:
        return any(entry.results for entry in self.entries(row))

    @cached_property
    def why_timed_steps_are_unchecked(self) -> str | None:
        """Why nothing shows whether the timed steps did their work, if that is so."""
        results, entries = self.evidence.results, self.entries(TIMED_STEPS)
        if self.evidence.subject == "step":
            return _SUITE_REASON if self.spec.test else _STEP_REASON
        if failure := self.evidence.failures.get("results"):
            return f"the check failed ({failure})"
        if results and results.limitation:
            return results.limitation.rstrip(".")
        if any(entry.outcome == "wrong" for entry in entries):
            return None
        for entry in entries:
            if entry.reason:
                return entry.reason if entry.outcome == "skipped" else f"the check failed ({entry.reason})"
            if undecided := entry.those("undecided"):
                return undecided[0].remark or "the tolerance is too wide to decide them"
        return None if entries else "the run holds no comparison of them"

    @cached_property
    def lost_records(self) -> list[int]:
        """For each window, how many records the tracer lost."""
        return lost_records(self.windows)

    @cached_property
    def usable(self) -> list[int]:
        """The indices of the iterations that the figures come from.

        An iteration is left out if the tracer lost some of its records, or if the blocker timed out in it.
        """
        expired = set(self.evidence.timing.gate_expired)
        return [index for index, lost in enumerate(self.lost_records) if not lost and index not in expired]

    @cached_property
    def usable_windows(self) -> list[Window]:
        return [self.windows[index] for index in self.usable]

    @cached_property
    def times_us(self) -> list[float]:
        """The headline time of each usable iteration."""
        if self.gpu is None:
            return [inner for inner, _ in self.evidence.timing.host_us]
        return [(window.span_ns if self.queued_ahead else window.busy_ns) / 1e3 for window in self.usable_windows]

    @cached_property
    def time_us(self) -> float | None:
        """The headline time, which is the median of `times_us`."""
        return median(self.times_us) if self.times_us else None

    @cached_property
    def escaped(self) -> list[Rows]:
        """For each window, its operations on streams that the stop event does not wait for."""
        if self.timeline is None or self.offsets is None:
            return []
        return [unjoined(window, self.timeline, self.offsets.main_stream) for window in self.windows]

    @property
    def runs_eagers_kernels(self) -> bool:
        return self.is_reference or (self.spec.executor == "cudagraph" and not self.is_variant)

    @property
    def io_bytes(self) -> int | None:
        """The declared IOBytes, or else the derived figure."""
        evidence = self.evidence
        return evidence.declared_bytes or (
            evidence.io_bytes.total - self.untouched_bytes if evidence.io_bytes else None
        )

    @property
    def untouched_bytes(self) -> int:
        """The parts of the inputs that eager's step leaves alone, such as the rows that a gather does not pick."""
        whole, counts = self.evidence.io_bytes, self.evidence.counts
        if not (whole and counts):
            return 0
        if self.spec.pass_name == "backward":  # another executor saves other tensors
            return min(counts.unread_bytes, whole.parts.get("saved", 0)) if self.runs_eagers_kernels else 0
        return min(counts.unread_bytes, whole.parts.get("inputs", 0)) + min(counts.unwritten_bytes, whole.overwritten)
