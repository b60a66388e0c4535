"""The `gpu_benchmark` fixture, and the flag `--profharness`.

pytest loads this in every session, so it imports the rest only when that is used.
"""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from profharness.model.judged.result import CaseResult

_PROPERTY = "profharness"


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("profharness")
    group.addoption(
        "--profharness",
        metavar="FOLDER",
        help="measure and check what the `benchmark` fixture is given, and store the run in this new folder",
    )
    group.addoption(
        "--profharness-waive",
        metavar="FINDING=REASON",
        action="append",
        default=[],
        help="accept a finding in every test",
    )
    group.addoption(
        "--profharness-l2",
        choices=("cold", "warm"),
        default="cold",
        help="whether the GPU's L2 cache is flushed before each timed call (default: cold)",
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", "profharness(waive, l2): the options of one test under --profharness")


@pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if config.getoption("profharness") is None:
        return
    if not hasattr(config, "_benchmarksession"):
        raise pytest.UsageError(
            "--profharness takes over the fixture of pytest-benchmark, which is not installed or off"
        )
    if not find_spec("torch"):
        raise pytest.UsageError("--profharness measures with torch, which is not installed")
    from profharness.inline.suite.plugin import SuitePlugin

    config.pluginmanager.register(SuitePlugin(config), "profharness-suite")


@pytest.fixture
def gpu_benchmark(request: pytest.FixtureRequest) -> Callable[..., "CaseResult"]:
    """Time a callable, a `Step` or a `Call`, and fail the test if the measurement is invalid."""
    from profharness.inline.measuring import current_device, machine_of, measure, spec_for, tracer_name
    from profharness.model.errors import UsageError
    from profharness.model.request.spec import Sampling
    from profharness.model.workload import Call, Step
    from profharness.reports.formatting import findings_as_text

    def benchmark(
        target: Any,
        /,
        *args: Any,
        group: str | None = None,
        executor: str = "eager",
        pass_name: str = "inference",
        io_bytes: int | None = None,
        l2: str = "cold",
        waive: Mapping[str, str] | None = None,
    ) -> "CaseResult":
        __tracebackhide__ = True
        if isinstance(target, Call | Step) and (args or io_bytes):
            raise UsageError("a Call or a Step carries its own arguments and io_bytes")
        if not isinstance(target, Call) and (executor, pass_name) != ("eager", "inference"):
            raise UsageError("a callable is timed as it is: pass a profharness.Call to choose an executor or a pass")
        built = target if isinstance(target, Call | Step) else Step(lambda: target(*args), io_bytes=io_bytes)
        case = measure(spec_for(request.node.name, built, executor, pass_name, l2, waive or {}), built, Sampling())
        gpu = machine_of(current_device()).gpu
        row = {
            "group": group or request.node.originalname,
            "source": f"{gpu.name if gpu else 'CPU'}, traced by {tracer_name(current_device())}",
            "case": case.model_dump_json(),
        }
        request.node.user_properties.append((_PROPERTY, row))  # this way it comes back from an xdist worker too
        if case.verdict == "invalid":
            pytest.fail(f"the measurement is invalid\n{findings_as_text(case.findings)}", pytrace=False)
        return case

    return benchmark


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [
        report
        for listed in terminalreporter.stats.values()
        for report in listed
        if getattr(report, "when", "") == "call"
    ]
    rows = [row for report in reports for name, row in getattr(report, "user_properties", ()) if name == _PROPERTY]
    if not rows:
        return
    from profharness.model.judged.result import CaseResult
    from profharness.reports.terminal.pytest_table import rounds_table

    groups: dict[str, list[CaseResult]] = {}
    # From pytest 9 on, each subtest has a report of its own, which repeats its test's properties.
    for row in {row["case"]: row for row in rows}.values():
        groups.setdefault(f"{row['group']} ({row['source']})", []).append(CaseResult.model_validate_json(row["case"]))
    for title, cases in sorted(groups.items()):
        terminalreporter.write_sep("-", f"profharness: {title}")
        terminalreporter.write(rounds_table(cases))
