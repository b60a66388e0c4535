"""What the releases stored still opens whole, with the same figures and with the same or a stricter verdict."""

import json
import lzma
import shutil
import tarfile
from pathlib import Path

import pytest

import profharness as ph
from profharness.store.history import read_runs

RELEASED = Path(__file__).parent
STRICTER = {
    "c4fa4b1/profile": {
        "undecided_waived/inference/stops": ("invalid", "Its timed steps returned zeros, which needs no float64 run."),
        "stale_waived/inference/stops": ("invalid", "Waiving stale-output no longer covers its wrong results."),
        "variant_named_eager/inference/eager": ("invalid", "It is a variant, and its stored errors are gross."),
    }
}
"""The old verdicts that are now stricter, because the run's own evidence shows a fault. For each output in `COMMANDS`,
it maps a case's id, or a score's `PROBLEM/NAME`, to today's verdict and the reason."""
STRICTNESS = {"valid": 0, "unknown": 1, "invalid": 2, "wrong": 2}

RUNS = {"a4811d2": ["run"], "c4fa4b1": ["profile", "score", "processes", "resumed"]}
"""Each release's runs, in the order in which its history holds them."""
TRACE = "validate awkward_nodes.sqlite --range backward --expect-us 573"
COMMANDS = {
    **{f"{release}/{run}": f"validate {run}" for release, runs in RUNS.items() for run in runs},
    "a4811d2/rope_bwd": "validate rope_bwd",
    "a4811d2/rope_bwd_accumulating": "validate rope_bwd_accumulating",
    "a4811d2/audit_faulty": "validate audit_faulty",
    "a4811d2/awkward_nodes": TRACE,
    "a4811d2/comparison": "compare rope_bwd rope_bwd_repeats/run-2 --max-regression 3%",
    "c4fa4b1/rope_bwd_checked": "validate rope_bwd_checked",
    "c4fa4b1/audit_faulty": "validate audit_faulty",
    "c4fa4b1/awkward_nodes": TRACE,
    "c4fa4b1/comparison": "compare rope_bwd_checked rope_bwd_repeats/run-2 --max-regression 3%",
    "c4fa4b1/dashboard": "report dashboard/runs.db --dashboard",
}
"""The command that wrote each JSON output."""
RECORDINGS = ("rope_bwd", "rope_bwd_accumulating", "rope_bwd_checked", "rope_bwd_repeats", "audit_faulty", "dashboard")

WORDING = {"remarks", "reason", "summary", "not_checked_reason", "message", "peak_source", "doubts", "left_out"}
OUTCOMES = {"checks", "findings", "findings_before", "notes"}
WHAT_WAS_CHECKED = {"results_checked", "checked_steps"}
SPEEDUP = {"speedup", "speedup_ci", "speedup_clock"}
ONLY_IF_VALID = SPEEDUP | {"items_per_s", "mfu_percent"}

pytestmark = pytest.mark.usefixtures("started_warm")


def released_bytes(name):
    if (RELEASED / name).exists():
        return (RELEASED / name).read_bytes()
    return lzma.decompress((RELEASED / f"{name}.xz").read_bytes())


def released_output(name):
    release, output = name.split("/")
    return json.loads(released_bytes(f"{release}/json/{output}.json"))


def unpack_run(name, parent):
    target = parent / Path(name).name
    if (RELEASED / name).is_dir():
        return shutil.copytree(RELEASED / name, target)
    with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
        archive.extractall(target, filter="data")
    return target


def type_changes(old, new, path):
    """Yield where `new` has another type than `old`. Each finding must have the keys of the first old one."""
    if old is None or new is None:
        return
    if type(old) is not type(new):
        yield f"{path} was {old!r} and is {new!r}"
    elif isinstance(old, list) and old and isinstance(old[0], dict):
        for index, finding in enumerate(new):
            for key, value in old[0].items():
                if key in finding:
                    yield from type_changes(value, finding[key], f"{path}[{index}].{key}")
                else:
                    yield f"{path}[{index}].{key} is gone"


def changes(old, new, free, path="$"):
    """Yield where `new` lacks or alters something of `old`. The keys in `free` need only keep their types."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}.{key} is gone"
            elif key in free:
                yield from type_changes(value, new[key], f"{path}.{key}")
            else:
                yield from changes(value, new[key], free, f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from changes(old_item, new_item, free, f"{path}[{index}]")
    elif new != (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old):
        yield f"{path} was {old!r} and is {new!r}"


def judged_parts(document):
    """Return the cases and the scores of a JSON output by their names, in order."""
    cases = {case["id"]: case for case in document.get("cases", [])}
    return cases | {f"{score['problem']}/{score['name']}": score for score in document.get("scores", [])}


def warning_ids(case):
    return {finding["id"] for finding in case.get("findings", []) if finding["severity"] == "warning"}


def assert_same_or_stricter(old, new, stricter):
    before, after = judged_parts(old), judged_parts(new)
    assert list(after) == list(before)

    changed = {name: part["verdict"] for name, part in after.items() if part["verdict"] != before[name]["verdict"]}
    assert changed == {name: verdict for name, (verdict, _) in stricter.items()}
    for name, verdict in changed.items():
        assert STRICTNESS[verdict] > STRICTNESS[before[name]["verdict"]], name

    head = {key: value for key, value in old.items() if not (key in ("cases", "scores") and value)}
    found = list(changes(head, new, WORDING | {"verdict", "fast_p"} if changed else WORDING))
    for name, part in before.items():
        free = WORDING | OUTCOMES
        if name in changed:
            free |= {"verdict"} | ONLY_IF_VALID | WHAT_WAS_CHECKED
        elif part["verdict"] != "valid":
            free |= WHAT_WAS_CHECKED
        elif lost := warning_ids(part) - warning_ids(after[name]):
            found.append(f"{name} has lost the warnings {sorted(lost)}")
        if "narrow-inputs" in warning_ids(part):  # errors on values that the workload would not make no longer count
            free |= {"max_abs_error", "relative_error"}
        if f"{part.get('group')}/eager" in changed:
            free |= SPEEDUP
        found += changes(part, after[name], free, name)
    assert found == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_json_keeps_its_keys_figures_and_verdicts(cli, recording, trace_file, tmp_path, name):
    release, output = name.split("/")
    if output in RUNS[release]:
        unpack_run(name, tmp_path)
    for folder in RECORDINGS:
        if folder in COMMANDS[name]:
            (tmp_path / folder).symlink_to(recording(folder))
    trace_file("awkward_nodes")
    printed = json.loads(cli(*COMMANDS[name].split(), "--format", "json", cwd=tmp_path).stdout)
    assert_same_or_stricter(released_output(name), printed, STRICTER.get(name, {}))


def test_results_in_python_have_the_fields_of_the_json(judged):
    result = judged("rope_bwd_checked")
    for output, thing in {"rope_bwd_checked": result, "comparison": ph.compare(result, result)}.items():
        document = released_output(f"c4fa4b1/{output}")
        assert [key for key in document if not hasattr(thing, key)] == []
        assert [key for key in document["cases"][0] if not hasattr(thing.cases[0], key)] == []


def promises(schema, path="$"):
    """What a schema says, line by line. Its prose may be reworded, and a list of names may grow."""
    if isinstance(schema, dict):
        for key, value in schema.items():
            is_default = (key, value) == ("additionalProperties", True)  # older releases of pydantic leave it out
            if not is_default and (key != "description" or path.endswith(".properties")):
                yield from promises(value, f"{path}.{key}")
    elif isinstance(schema, list):
        for index, value in enumerate(schema):
            yield from promises(value, path if path.endswith((".enum", ".required")) else f"{path}[{index}]")
    else:
        yield f"{path}: {float(schema) if type(schema) is int else schema!r}"  # in JSON, 0 and 0.0 are one number


@pytest.mark.parametrize("kind", ["result", "comparison"])
@pytest.mark.parametrize("release", RUNS)
def test_the_schema_only_adds(cli, release, kind):
    old, today = json.loads(released_bytes(f"{release}/schema/{kind}.json")), json.loads(cli("schema", kind).stdout)
    assert sorted(set(promises(old)) - set(promises(today))) == []


@pytest.mark.parametrize("release", RUNS)
def test_the_history_opens_knows_its_runs_and_takes_another(cli, recording, tmp_path, release):
    """A history holds runs that were judged when they were added, so none of its verdicts changes."""
    history, names = tmp_path / "history.sqlite", [f"{release}/{run}" for run in RUNS[release]]
    history.write_bytes(released_bytes(f"{release}/history.sqlite"))
    for name, stored in zip(names, read_runs(history), strict=True):
        assert_same_or_stricter(released_output(name), json.loads(stored.model_dump_json()), {})
    assert cli("report", history, "-o", tmp_path / "page.html").returncode == 0
    done = cli("history", history, *(unpack_run(name, tmp_path) for name in names), recording("rope_bwd"))
    assert done.stdout.splitlines()[-1] == f"The history holds {len(names) + 1} runs ({len(names)} unchanged, 1 added)."


def as_if_measured_here(name, parent):
    """Unpack a run, and give it this machine's facts and the absolute paths that `--resume` needs."""
    run = unpack_run(name, parent)
    sources = (RELEASED / name).parent.resolve() / "sources"
    stored = json.loads((run / "run.json").read_text().replace('"sources/', f'"{sources}/'))
    nothing = {"executors": "eager", "select": "inference", "shard": "2/2"}
    here = ph.profile("gelu", **nothing, device="cpu", tracer=stored["tracer"], output=parent / "empty")
    (run / "run.json").write_text(json.dumps(stored | {"machine": here.machine.model_dump()}))
    return run


def workers(run):
    return {case.spec.id: case.worker for case in ph.load(run).run.cases}


@pytest.mark.parametrize(
    ("name", "failed", "finished"),
    [
        pytest.param("a4811d2/run", "side_stream[fault=False]", "twenty_tiny_kernels", marks=pytest.mark.nsys),
        pytest.param("c4fa4b1/profile", "fails", "gelu", marks=pytest.mark.torch),
    ],
)
def test_resuming_keeps_the_measured_cases_and_runs_the_others(cli, tmp_path, name, failed, finished):
    """The command names only `gelu`, so any other workload is found by the module or the file that the run stored."""
    run = as_if_measured_here(name, tmp_path)
    failed, finished = f"{failed}/inference/eager", f"{finished}/inference/eager"
    measured, first_workers = [case for case in ph.validate(run).cases if case.time_us], workers(run)
    tracer = ph.load(run).run.tracer
    cli("profile", "gelu", "-e", "eager", "--device", "cpu", "--tracer", tracer, "-o", run, "--resume")
    after = {case.id: case for case in ph.validate(run).cases}
    assert after.keys() == {*first_workers, finished}
    assert [after[case.id] for case in measured] == measured
    assert after[failed].verdict == "failed"
    assert workers(run)[failed] != first_workers[failed]
    assert after[finished].verdict == "valid"


@pytest.mark.torch
def test_resuming_a_score_keeps_its_verdicts_and_scores_a_new_candidate(tmp_path):
    run, sources = as_if_measured_here("c4fa4b1/score", tmp_path), RELEASED / "c4fa4b1" / "sources"
    before, first_workers = ph.validate(run).scores, workers(run)
    (tmp_path / "norm").mkdir()
    new = shutil.copy(sources / "candidates" / "norm" / "valid.py", tmp_path / "norm" / "new.py")
    after = ph.score(sources / "problems", sources / "candidates", new, device="cpu", output=run, resume=True).scores
    assert {(score.name, score.verdict) for score in after} == {
        ("new.py", "valid"),
        *((score.name, score.verdict) for score in before),
    }
    last_workers = workers(run)
    rerun = [case_id for case_id, worker in first_workers.items() if last_workers[case_id] != worker]
    assert rerun == ["broken/inference/eager", "broken/inference/any.py"]
