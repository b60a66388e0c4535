"""The lines that end a session under `--profharness`. pytest-benchmark's own tables have the statistics."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from profharness.model.judged.result import CaseResult, worst
from profharness.model.stored.run import Machine
from profharness.model.text import first_of, one_line, tally
from profharness.model.units import duration
from profharness.reports.case_wording import shared_notes
from profharness.reports.formatting import findings_as_text

_ON_CPU = "CPU run, traced by kineto: these are host times, and say nothing of a GPU"
_NOT_CHECKED = "Results: not checked. A suite's function has no reference, so only the tests' own asserts check them."


def summary_lines(cases: Sequence[CaseResult], machine: Machine, path: Path) -> Iterator[str]:
    yield f"{machine.gpu.name}, traced by kineto" if machine.gpu else _ON_CPU
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(case.test.group or "" if case.test else "", []).append(case)
    for group, members in sorted(groups.items()):
        yield from ("", f"{one_line(group)}:") if group else ("",)
        yield from map(_row, members)
    yield ""
    yield from _explanations(cases)
    yield _NOT_CHECKED
    verdicts = [case.verdict for case in cases]
    yield f"Verdict: {worst(verdicts)} ({tally(verdicts)}). The run is in {one_line(str(path))}"


def _name(case: CaseResult) -> str:
    return one_line(case.test.name if case.test else case.id)


def _row(case: CaseResult) -> str:
    time = "-" if case.time_us is None else f"{duration(case.time_us)} {case.clock}"
    found = [finding.id + (" waived" if finding.waived else "") for finding in case.findings]
    return f"{case.verdict:<8}{time:>16}  {_name(case)}" + (f"  ({', '.join(found)})" if found else "")


def _why(case: CaseResult) -> str:
    return case.reason or findings_as_text([finding for finding in case.findings if finding.decides][:1])


def _explanations(cases: Sequence[CaseResult]) -> Iterator[str]:
    """Yield why cases are unknown or skipped, once for each reason. A test that fails has a report of its own."""
    names = shared_notes((_name(case), [_why(case)]) for case in cases if case.verdict in ("unknown", "skipped"))
    yield from (f"{first_of(shared, 3)}: {why}" for why, shared in names.items())
    if any(case.findings for case in cases):
        yield "`profharness validate` on the run explains each finding."
