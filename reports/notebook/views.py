"""What a prompt or a notebook shows of a record: a headline, one table and a few notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rich.text import Text

from profharness.model.judged.comparison import CaseComparison, Comparison
from profharness.model.judged.result import CaseResult, Result
from profharness.model.text import first_of, one_line, tally
from profharness.reports import case_wording, comparison_wording, score_wording
from profharness.reports.case_figures import figures_of
from profharness.reports.findings import finding_ids, shared_findings
from profharness.reports.formatting import findings_as_text, kernel_name, plain
from profharness.reports.tables import Table

_Item = TypeVar("_Item")
_View = Iterator[Text | Table]
_URGENCY = {"invalid": 0, "failed": 1, "unknown": 2, "skipped": 4}
_COLUMNS = ("time", "clock", "reported", "speed-up", "speed-up by", "GB/s", "timed steps checked")
_MOST_NOTES, _MOST_OF_A_KIND = 8, 3
_LONGEST_NAME, _LONGEST_NOTE = 110, 700


def line_of(case: CaseResult | CaseComparison) -> str:
    if isinstance(case, CaseComparison):
        parts = [case.label, comparison_wording.change(case) or case.reason]
    else:
        figures = figures_of(case)
        speedup = None if case.is_baseline else figures.get("speed-up")
        parts = [
            case.verdict,
            figures.get("time") and f"{figures['time']} {case.clock or ''}".rstrip(),
            speedup and f"{speedup} by {case.speedup_clock} time",
            case.not_checked_reason and "timed steps not checked",
            finding_ids(case.findings) or case.short_reason,
        ]
    return f"<{_short(case.id)}: {', '.join(map(_short, filter(None, parts)))}>"


def view_of(record: object, most_rows: int) -> _View:
    if isinstance(record, Result):
        return _scores(record, most_rows) if record.scores else _result(record, most_rows)
    if isinstance(record, Comparison):
        return _comparison(record, most_rows)
    assert isinstance(record, CaseResult | CaseComparison)
    return _case(record) if isinstance(record, CaseResult) else _compared_case(record)


def _short(text: str, most: int = _LONGEST_NAME) -> str:
    """Return the text as one line, without its middle if it is too long."""
    line = one_line(text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def _notes(*texts: str | None) -> _View:
    said = list(filter(None, texts))
    yield from (plain(_short(text, _LONGEST_NOTE)) for text in said[:_MOST_NOTES])
    if hidden := said[_MOST_NOTES:]:
        yield plain(f"... and {len(hidden)} more.")


def _listed(
    items: Sequence[_Item],
    most: int,
    urgency: Callable[[_Item], Any],
    headers: Sequence[str],
    cells: Callable[[_Item], Iterable[str]],
) -> _View:
    """Yield a table of the most urgent items, in their own order. Its last column is for remarks."""
    kept = sorted(sorted(range(len(items)), key=lambda place: urgency(items[place]))[:most])
    if rows := [[_short(cell) or "-" for cell in cells(items[place])] for place in kept]:
        yield Table(headers, rows, left=2, prose=[len(headers) - 1], hide_empty=True)
    if len(items) > most:
        yield plain(f"... and {len(items) - most} more. to_dataframe() has every case.")


def _place(result: Result) -> str:
    gpu = result.machine.gpu
    machine = f" on {gpu.name}" if gpu else "" if result.kind == "trace" else " on the CPU"
    return machine + (f", in {result.path}" if result.path else "")


def _result(result: Result, most: int) -> _View:
    def urgency(case: CaseResult) -> tuple[int, bool]:
        return _URGENCY.get(case.verdict, 3), all(finding.severity == "note" for finding in case.findings)

    def cells(case: CaseResult) -> list[str]:
        figures = figures_of(case)
        return [case.id, case.verdict, *(figures.get(name, "") for name in _COLUMNS), finding_ids(case.findings)]

    counts = tally(case.verdict for case in result.cases)
    yield from _notes(f"{result.kind.capitalize()}{_place(result)}: {result.verdict} ({counts})")
    yield from _listed(result.cases, most, urgency, ["case", "verdict", *_COLUMNS, "findings"], cells)
    tried = [(_short(case.id), case) for case in sorted(result.cases, key=urgency) if case.verdict != "skipped"]
    found = shared_findings((one, name) for name, case in tried for one in case.findings if one.decides)
    reasons = case_wording.shared_notes((name, [case.short_reason]) for name, case in tried)
    faults = [f"{one.first.id} in {one.places[0]}: {one.first.evidence}" for one in found]
    faults += (f"{first_of(names, 1)}: {reason}" for reason, names in reasons.items())
    yield from _notes(*faults[:_MOST_OF_A_KIND], *result.remarks[:_MOST_OF_A_KIND])


def _scores(result: Result, most: int) -> _View:
    yield from _notes(f"Scores{_place(result)}: {tally(score.verdict for score in result.scores)}")
    yield from _listed(
        score_wording.answers(result),
        most,
        lambda pair: pair[1].verdict == "valid",
        [*score_wording.HEADERS, "message"],
        lambda pair: [pair[0], pair[1].verdict, *score_wording.cells(pair[1]), pair[1].message],
    )
    yield from _notes(*result.remarks)


def _case(case: CaseResult) -> _View:
    yield from _notes(case.id)
    yield Table(["figure", "value"], [("verdict", case.verdict), *figures_of(case).items()])
    findings = (findings_as_text([finding]) for finding in case.findings)
    yield from _notes(case.short_reason, case.summary, *findings, *case_wording.notes(case))


def _compared(cases: Sequence[CaseComparison], most: int) -> _View:
    def cells(case: CaseComparison) -> list[str]:
        notable = (one for _, one in comparison_wording.sided_findings(case) if one.severity != "note")
        return [case.id, case.label, *comparison_wording.cells(case), finding_ids(notable)]

    return _listed(cases, most, comparison_wording.urgency, [*comparison_wording.HEADERS, "findings"], cells)


def _comparison(comparison: Comparison, most: int) -> _View:
    yield from _notes(f"Comparison of B with A: {comparison.verdict} {comparison_wording.conclusion(comparison)}")
    yield from _compared(comparison.cases, most)
    cases = sorted(comparison.cases, key=comparison_wording.urgency)
    reasons = comparison_wording.shared_reasons((_short(case.id), case) for case in cases)
    facts = comparison_wording.differences(comparison)
    yield from _notes(
        facts and f"{comparison_wording.DIFFERING} {facts}.",
        *[f"{first_of(names, 1)}: {reason}" for reason, names in reasons.items()][:_MOST_OF_A_KIND],
        *comparison_wording.not_checked(cases),
        *comparison.remarks,
    )


def _compared_case(case: CaseComparison) -> _View:
    yield from (*_notes(case.id), *_compared([case], 1), *_notes(*comparison_wording.notes(case)))
    moved = (kernel for kernel in case.kernels if not kernel.is_within_scatter)
    yield from _notes(
        *(f"{_short(kernel_name(one.name))} {one.change}: {comparison_wording.kernel_figures(one)}" for one in moved)
    )
