"""A check of a run: a rule, the cases that it applies to, and the evidence that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from profharness.checks.blind_spots import could_miss
from profharness.checks.context import Context
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CheckOutcome
from profharness.model.stored.evidence import Evidence


@dataclass(frozen=True)
class Need:
    """Something that a rule cannot run without."""

    is_present: Callable[[Context], bool]
    was_tried: Callable[[Context], bool] = lambda context: False
    """Whether the run tried to collect it. If it did, its absence makes the check unknown, and not just unchecked."""


TRACE = Need(lambda context: bool(context.windows), was_tried=lambda context: True)
BYTES = Need(lambda context: context.io_bytes is not None)
"""IOBytes, either declared or derived."""
PEAK_BANDWIDTH = Need(lambda context: context.gpu is not None and context.gpu.peak_bytes_per_s is not None)


def evidence_field(name: str) -> Need:
    """Return the need for a field of `Evidence`. A wrong name fails as soon as the rule's module is imported."""
    if name not in Evidence.model_fields:
        raise ValueError(f"Evidence has no field {name!r}")
    return Need(
        lambda context: getattr(context.evidence, name) is not None,
        was_tried=lambda context: name in context.evidence.tried,
    )


def on_gpu(context: Context) -> bool:
    return context.gpu is not None


@dataclass(frozen=True)
class Check:
    kind: type[FindingKind]
    """The finding that the rule looks for. A result lists the check's outcome under this finding's id."""
    rule: Callable[[Context], Iterator[Finding]]
    needs: tuple[Need, ...] = ()
    applies: Callable[[Context], bool] = lambda context: True
    is_decided: Callable[[Context], bool] = lambda context: True
    """Whether the evidence shows that the fault is absent. If not, a rule that finds nothing has not passed."""

    def run(self, context: Context) -> tuple[CheckOutcome, list[Finding]]:
        """Run the rule if it applies and has its evidence, and return the outcome with the findings."""
        if not self.applies(context):
            return "not applicable", []
        if absent := [need for need in self.needs if not need.is_present(context)]:
            return "unknown" if any(need.was_tried(context) for need in absent) else "not checked", []
        findings = list(self.rule(context))
        if findings:
            return outcome_of(findings[0]), findings
        return "passed" if self.is_decided(context) and not could_miss(self.kind, context) else "not checked", []


def outcome_of(finding: Finding) -> CheckOutcome:
    """Return the outcome of the check that raised a finding."""
    return "unknown" if finding.undecided else "found"
