import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from profharness.api.plants import PLANTS
from profharness.checks.check import evidence_field
from profharness.model.errors import UsageError
from profharness.model.judged.catalogue import CATALOGUE
from profharness.model.judged.catalogue.activity import MissingActivity
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.finding import Finding, checked_waivers

ROOT = Path(__file__).parents[2]
DOCS = runpy.run_path(str(ROOT / "docs" / "update_tables.py"))


@pytest.mark.parametrize("page", DOCS["PAGES"], ids=lambda page: page.name)
def test_the_tables_in_the_docs_are_up_to_date(page):
    assert page.read_text() == DOCS["updated"](page.read_text()), "run: python docs/update_tables.py"


@pytest.mark.parametrize("name", DOCS["tables"]())
def test_every_table_is_on_a_page(name):
    assert DOCS["tables"]()[name] in "".join(page.read_text() for page in DOCS["PAGES"])


def test_the_catalogue_needs_only_the_standard_library():
    code = "import sys, profharness.model.judged.catalogue; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"pydantic", "numpy", "pandas", "torch"}.isdisjoint(modules)


def test_no_two_findings_have_one_rank():
    ranks = [kind.rank for kind in CATALOGUE.values()]
    assert ranks == sorted(set(ranks))


def test_every_planted_finding_is_in_the_catalogue():
    assert {plant.kind for plant in PLANTS} <= set(CATALOGUE.values())


def test_no_judge_spells_out_an_id():
    sources = [path for part in ("checks", "analysis", "api") for path in (ROOT / "profharness" / part).rglob("*.py")]
    assert sources
    assert [(path.name, name) for path in sources for name in CATALOGUE if f'"{name}"' in path.read_text()] == []


@pytest.mark.parametrize(
    ("attributes", "complaint"),
    [
        ({"id": "lacks-a-rank"}, "must declare rank"),
        ({"id": "has-a-typo", "rank": 1, "waiveable": False}, "waiveable is neither"),
        ({"id": "drift", "rank": 1}, "declared twice"),
    ],
)
def test_a_faulty_entry_is_refused(attributes, complaint):
    with pytest.raises(TypeError, match=complaint):
        type("Faulty", (FindingKind,), {"severity": "error", "raised_when": "Never.", **attributes})


def test_a_finding_takes_its_defaults_from_the_catalogue():
    texts = {"evidence": "", "cause": "", "remedy": ""}
    usual = Finding.of(MissingActivity, **texts)
    assert (usual.id, usual.severity, usual.undecided) == ("missing-activity", "warning", True)
    milder = Finding.of(MissingActivity, **texts, severity="note", undecided=False)
    assert (milder.severity, milder.undecided) == ("note", False)


def test_a_reader_gets_its_own_remedy_if_the_catalogue_has_one():
    finding = Finding.of(CATALOGUE["stale-output"], evidence="", cause="", remedy="Clear it in reset=.")
    assert finding.for_audience("candidate").remedy.startswith("Remove the cache")
    assert finding.for_audience("suite") == finding


@pytest.mark.parametrize("name", ["missing-activity", "missing-evidence"])
def test_missing_evidence_cannot_be_waived(name):
    with pytest.raises(UsageError, match="cannot be waived"):
        checked_waivers({name: "why"})


def test_a_check_cannot_need_a_field_that_evidence_lacks():
    with pytest.raises(ValueError, match="no field 'acuracy'"):
        evidence_field("acuracy")
