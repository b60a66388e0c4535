"""A case that an illegal access ended has comparisons, but no time."""

import pytest

from profharness.checks.verdict import unmeasured
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case
from profharness.model.stored.results import CheckedResults, Compared, Difference, ResultName


@pytest.mark.parametrize(("waivers", "verdict"), [({}, "invalid"), ({"memory-fault": "known"}, "failed")])
def test_it_is_invalid_and_no_waiver_makes_it_valid(waivers, verdict):
    found = Difference.of(ResultName("output", "output"), "wrong", "guards", remark="reads outside", kernel="negate")
    results = CheckedResults(compared=[Compared.of("guards", 1, [found])], entries=1, tolerance={})
    spec = CaseSpec(source="", workload="negation", executor="by-hand", pass_name="inference")
    case = unmeasured(Case(spec=spec, status="failed", ending="illegal access", results=results), waivers)
    assert (case.verdict, case.findings[0].evidence) == (verdict, "The kernel negate reads outside.")
