"""The cases that stand for a suite's tests."""

import json
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pytest

from profharness.inline.suite.fixture import Benchmark
from profharness.measure.step.params import label, plain_values
from profharness.model.errors import UsageError
from profharness.model.judged.finding import checked_waivers
from profharness.model.judged.result import CaseResult
from profharness.model.redaction import without_environment
from profharness.model.request.spec import AS_IS, CaseSpec, SuiteTest, check_l2
from profharness.model.stored.evidence import Case
from profharness.model.text import encodable

_MOST_OF_LABEL = 200  # characters. A parameter may be a whole input, such as a long list
_HOST_WORK = (
    "It has no tensor on the GPU and launches nothing there, so its time was not checked. "
    "To measure it on the CPU, hide the GPU by setting CUDA_VISIBLE_DEVICES to nothing."
)


def spec_of(item: pytest.Item, earlier_uses: int = 0) -> CaseSpec:
    """Return the spec of a test's case. A test that uses the fixture again gets a further case, with a number."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    labels = {name: encodable(label(value)) for name, value in given.items()}
    short = {name: given[name] for name, text in labels.items() if len(text) <= _MOST_OF_LABEL}
    function = item.nodeid.removesuffix(item.name) + getattr(item, "originalname", item.name)
    return CaseSpec(
        source="",
        workload=encodable(function),
        params={name: text if name in short else type(given[name]).__name__ for name, text in labels.items()},
        param_values=plain_values(short),
        executor=AS_IS,
        pass_name="step",
        test=SuiteTest(name=encodable(item.nodeid) + (f" #{earlier_uses + 1}" if earlier_uses else "")),
    )


def options_of(item: pytest.Item, waivers: Mapping[str, str], l2: str) -> dict[str, Any]:
    """Return the fields of a spec that the flags and the test's `profharness` marks set. The nearest mark wins."""
    for mark in reversed(list(item.iter_markers("profharness"))):
        if mark.args or mark.kwargs.keys() - {"waive", "l2"}:
            raise UsageError("the profharness mark takes only waive= and l2=")
        waivers, l2 = {**waivers, **checked_waivers(mark.kwargs.get("waive", {}))}, mark.kwargs.get("l2", l2)
    check_l2(l2)
    return {"waivers": dict(waivers), "l2": l2}


def judged(benchmark: Benchmark, *, is_only_one: bool) -> tuple[Case, CaseResult]:
    """Return a benchmark's case and its result, with what the test has noted since it was measured.

    nvFuser's suite notes the bytes of a step as `IOBytes`. A test's benchmarks share one `extra_info`, so the bytes
    count only if it has one benchmark.
    """
    case, stats = benchmark.measurement.case, benchmark.stats
    assert case.spec.test
    extra_info = json.loads(encodable(json.dumps(stats.extra_info, default=str, skipkeys=True, ensure_ascii=False)))
    group = None if stats.group is None else encodable(str(stats.group))
    test = SuiteTest(name=case.spec.test.name, group=group, extra_info=extra_info)
    case = case.model_copy(update={"spec": case.spec.model_copy(update={"test": test})})
    io_bytes = stats.extra_info.get("IOBytes")
    if is_only_one and isinstance(io_bytes, Real) and 1 <= float(io_bytes) < float("inf"):
        case = case.with_evidence(declared_bytes=int(float(io_bytes)))
    if benchmark.is_host_work:
        case = case.model_copy(update={"status": "skipped", "reason": _HOST_WORK})
    return case, replace(benchmark.measurement, case=case).result()


def after_report(case: Case, report: pytest.TestReport) -> Case:
    """Return a case as it stands once its test has failed or been skipped. The time of wrong code is worth nothing."""
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
        reason = encodable(f"The test failed: {without_environment(message)[:1000]}")
        return case.model_copy(update={"status": "failed", "reason": reason})
    reason = "The test failed, as was expected." if hasattr(report, "wasxfail") else "The test was skipped."
    return case.model_copy(update={"status": "skipped", "reason": reason})
