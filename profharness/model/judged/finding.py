"""What a check has to say about a measurement."""

from collections.abc import Mapping

from profharness.model.errors import UsageError, unknown_name
from profharness.model.judged.catalogue import CATALOGUE
from profharness.model.judged.catalogue.kind import Audience, FindingKind, Severity
from profharness.model.record import Record, Unbounded

FINDING_IDS = tuple(CATALOGUE)


class Finding(Record):
    id: str
    severity: Severity
    evidence: str
    cause: str
    remedy: str
    numbers: dict[str, Unbounded] = {}
    bias_percent: Unbounded | None = None
    """How far the fault moves the reported time, where that can be told."""
    undecided: bool = False
    """Whether the finding leaves the verdict unknown, unless it is waived."""
    waived: str | None = None
    """The reason given for waiving it."""

    @classmethod
    def of(
        cls,
        kind: type[FindingKind],
        *,
        evidence: str,
        cause: str,
        remedy: str,
        numbers: Mapping[str, float] | None = None,
        bias_percent: float | None = None,
        severity: Severity | None = None,
        undecided: bool | None = None,
    ) -> "Finding":
        """Build a finding of a kind in the catalogue, which gives the defaults of `severity` and `undecided`."""
        return cls(
            id=kind.id,
            severity=severity or kind.severity,
            evidence=evidence,
            cause=cause,
            remedy=remedy,
            numbers=dict(numbers or {}),
            bias_percent=bias_percent,
            undecided=kind.undecided if undecided is None else undecided,
        )

    def is_of(self, *kinds: type[FindingKind]) -> bool:
        """Return whether the finding is of one of these kinds."""
        return any(self.id == kind.id for kind in kinds)

    def for_audience(self, audience: Audience) -> "Finding":
        """Return the finding with a remedy that this reader can follow."""
        return self.model_copy(update={"remedy": CATALOGUE[self.id].remedies.get(audience, self.remedy)})

    @property
    def decides(self) -> bool:
        """Whether it keeps its case from being valid."""
        return self.waived is None and (self.severity == "error" or self.undecided)


def checked_waivers(waivers: Mapping[str, str]) -> dict[str, str]:
    """Return the waivers with their reasons stripped, or raise a `UsageError` for one that is not allowed."""
    if not isinstance(waivers, Mapping):
        raise UsageError("waivers map a finding's id to a reason, as in {'drift': 'the cache fills up'}")
    for finding_id, reason in waivers.items():
        if finding_id not in CATALOGUE:
            raise unknown_name("finding", finding_id, FINDING_IDS)
        if not CATALOGUE[finding_id].waivable:
            raise UsageError(f"{finding_id} cannot be waived: without evidence the verdict is unknown")
        if not isinstance(reason, str) or not reason.strip():
            raise UsageError(f"the waiver of {finding_id} needs a reason, as in {finding_id}='why it is fine'")
    return {finding_id: reason.strip() for finding_id, reason in waivers.items()}
