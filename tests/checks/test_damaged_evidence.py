"""No damage to one stored field, and no waiver of another finding, makes an invalid case valid."""

import copy
import itertools
import json
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import profharness as ph
from profharness.checks.verdict import Judge
from profharness.model.judged.catalogue import CATALOGUE
from profharness.model.judged.catalogue.scenarios import SCENARIOS
from profharness.model.judged.result import Tolerances
from profharness.store.formats import parse_run

RELEASED = Path(__file__).parents[1] / "released" / "c4fa4b1" / "profile.tar.xz"
DELETED = object()
DAMAGE = [DELETED, None, "NaN", "", "text", {}, [[]]]
"""None of these is a value that a worker could have written in place of one that shows a fault."""
OF_RESULTS = [kind.id for kind in dict.fromkeys(row.kind for row in SCENARIOS.values())]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run with a case for each way in which results can be wrong: its stored forms, and a judge for each worker."""
    folder = tmp_path_factory.mktemp("run")
    with tarfile.open(RELEASED) as archive:
        archive.extractall(folder, filter="data")
    recording, old = ph.load(folder), json.loads((folder / "run.json").read_text())
    judges = {
        one.number: Judge(recording.run, one, recording.trace(one.number), Tolerances())
        for one in recording.run.workers
    }
    invalid = [
        index
        for index, case in enumerate(recording.run.cases)
        if case.evidence and judges[case.worker].judge(case, {}).verdict == "invalid"
    ]
    new = json.loads(recording.run.model_dump_json(exclude_none=True))
    shutil.rmtree(folder)
    return {2: old, 3: new}, judges, invalid


def paths(value, path=()):
    """Yield the path of every field, and of every comparison. Other lists are samples, of which the first will do."""
    if isinstance(value, list):
        items = itertools.islice(enumerate(value), None if path[-1] == "compared" else 1)
    else:
        items = value.items() if isinstance(value, dict) else ()
    for key, item in items:
        if isinstance(key, str) or path[-1] == "compared":
            yield (*path, key)
        yield from paths(item, (*path, key))


def verdict_after(stored, judges, index, path, damage):
    case = copy.deepcopy(stored["cases"][index])
    holder = case
    for key in path[:-1]:
        holder = holder[key]
    if damage is DELETED:
        del holder[path[-1]]
    else:
        holder[path[-1]] = damage
    try:
        (parsed,) = parse_run(json.dumps(stored | {"cases": [case]}).encode(), "run.json").cases
    except ph.UsageError as error:
        assert "is damaged" in str(error)
        return "refused"
    return judges[stored["cases"][index]["worker"]].judge(parsed, {}).verdict


@pytest.mark.parametrize("version", [2, 3])
@settings(max_examples=600)
@given(st.data())
def test_no_damage_to_one_field_makes_an_invalid_case_valid(run, version, data):
    forms, judges, invalid = run
    index = data.draw(st.sampled_from(invalid))
    path = data.draw(st.sampled_from(list(paths(forms[version]["cases"][index]["evidence"], ("evidence",)))))
    assert verdict_after(forms[version], judges, index, path, data.draw(st.sampled_from(DAMAGE))) != "valid"


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        (("tolerance",), DELETED),
        (("format_version",), DELETED),
        (("tolerance", "atol"), "NaN"),
        (("freshness",), {}),
        (("checked_steps", "accuracy"), DELETED),
        (("checked_steps", "accuracy", "differences"), DELETED),
        (("timing", "call_numbers"), DELETED),
    ],
)
def test_an_older_run_that_lacks_a_field_is_refused(run, path, damage):
    forms, judges, invalid = run
    index = next(index for index in invalid if "wrong_step" in forms[2]["cases"][index]["evidence"]["checked_steps"])
    assert verdict_after(forms[2], judges, index, ("evidence", *path), damage) == "refused"


@settings(max_examples=300)
@given(st.data())
def test_a_waiver_covers_its_own_finding_and_no_other(run, data):
    forms, judges, _ = run
    stored = data.draw(st.sampled_from([case for case in forms[3]["cases"] if "evidence" in case]))
    (case,) = parse_run(json.dumps(forms[3] | {"cases": [stored]}).encode(), "run.json").cases
    case = case.model_copy(update={"spec": case.spec.model_copy(update={"waivers": {}})})
    waived = data.draw(st.sets(st.sampled_from([*OF_RESULTS, "lazy-output", "accuracy-undecided"])))
    plain, result = (judges[case.worker].judge(case, dict.fromkeys(names, "why")) for names in ((), waived))
    assert result.checks == plain.checks
    found = {name for name, outcome in plain.checks.items() if outcome == "found" and name in OF_RESULTS}
    if any(CATALOGUE[name].severity == "error" for name in found - waived):
        assert result.verdict == "invalid"
    if "unknown" in plain.checks.values() and "accuracy-undecided" not in waived:
        assert result.verdict != "valid"


def test_a_check_passes_only_if_its_comparisons_exist_and_are_right(run):
    forms, judges, _ = run
    passed = 0
    for case in parse_run(json.dumps(forms[3]).encode(), "run.json").cases:
        checks = judges[case.worker].judge(case, {}).checks if case.evidence else {}
        for name in (name for name in OF_RESULTS if checks.get(name) == "passed"):
            entries = [entry for entry in case.evidence.results.compared if SCENARIOS[entry.scenario].kind.id == name]
            faults = [one for entry in entries for one in entry.differences if one.outcome != "right"]
            assert any(entry.results for entry in entries)
            assert [one for one in faults if one.oracle != "storage"] == []
            passed += 1
    assert passed > 100
