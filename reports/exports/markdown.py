"""Results as GitHub's Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult, Result
from profharness.model.text import first_of, one_line, tally
from profharness.model.units import plural
from profharness.reports import case_wording, score_wording, trace_wording
from profharness.reports.findings import SharedFinding, shared_findings
from profharness.reports.formatting import machine_line, number
from profharness.reports.sweep import Sweep, is_sweep
from profharness.reports.terminal.trace import MOST_NAMES, trace_line

_MOST_PLACES = 20
_COLUMNS = {
    "run": {
        "time us": "time_us",
        "IQR": "iqr_us",
        "wall us": "wall_us",
        "GB/s": "bandwidth_gbps",
        "% of peak": "peak_percent",
        "TFLOP/s": "tflops",
    },
    "audit": {"reported us": "reported_us", "wall us": "wall_us", "busy us": "busy_us", "span us": "span_us"},
    "trace": {
        "count": "count",
        "span us": "span_us",
        "busy us": "busy_us",
        "kernel sum us": "kernel_sum_us",
        "idle %": "idle_percent",
        "GB/s": "bandwidth_gbps",
        "% of peak": "peak_percent",
    },
}


def markdown_text(text: str) -> str:
    """Escape prose that may hold users' names. A zero-width space keeps them from being mentions, links or emoji."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", one_line(text))
    return re.sub(r"(?i)@|(?:#|GH-)(?=\d)|:(?=//|[\w+\\-]+:)|www(?=\.)", r"\g<0>&#8203;", escaped)


def markdown_code(name: str, *, in_table: bool = False) -> str:
    """Return a name as code, in which GitHub reads no markup, mention or link."""
    text = one_line(name)
    if in_table:  # a pipe splits a cell even inside code, unless the backslashes before it are odd in number
        text = re.sub(r"(\\*)\|", r"\1\1\\|", text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> str:
    rule = ["---" if index < left else "--:" for index in range(len(headers))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, rule, *rows))


def finding_item(shared: SharedFinding) -> str:
    """Return a finding as an item of a list. Its places are Markdown already."""
    finding, places = shared.first, shared.places
    example = "" if len(shared.wordings("evidence")) == 1 else "For example: "
    waived = f" Waived: {markdown_text(finding.waived)}" if finding.waived else ""
    words = markdown_text(f"{example}{finding.evidence} {finding.cause} {finding.remedy}")
    return f"- **{shared.label}** `{finding.id}` in {first_of(places, _MOST_PLACES)}: {words}{waived}"


def _findings(found: Sequence[tuple[Finding, str]]) -> Iterator[str]:
    """Yield the findings that decide a verdict, and then the others in a collapsed section."""
    findings = list(shared_findings(found))
    deciding = [finding_item(shared) for shared in findings if shared.first.decides]
    others = [finding_item(shared) for shared in findings if not shared.first.decides]
    if deciding:
        yield "\n".join(deciding)
    if others:
        summary = f"<details><summary>{plural(len(others), 'other finding')}</summary>"
        yield from (summary, "\n".join(others), "</details>")


def _figure(case: CaseResult, field: str) -> str:
    if worded := {"bandwidth_gbps": case_wording.bandwidth, "tflops": case_wording.flop_rate}.get(field):
        return worded(case)
    return number(getattr(case, field), digits=0 if field == "count" or field.endswith("percent") else None)


def _row(case: CaseResult, fields: Iterable[str]) -> list[str]:
    figures = [_figure(case, field) for field in fields]
    verdict = case.verdict if case.verdict in ("valid", "trace only", "skipped") else f"**{case.verdict}**"
    return [markdown_code(case.id, in_table=True), verdict, case.clock or "-", *figures]


def _further_columns(cases: Sequence[CaseResult]) -> dict[str, list[str]]:
    """Return the cells of a run's speed-ups and checks, by their headers."""
    columns = {
        "% of limit": list(map(case_wording.limit, cases)),
        "speed-up": list(map(case_wording.speedup, cases)),
        **case_wording.check_columns(cases),
    }
    return {header.replace("\n", " "): cells for header, cells in columns.items()}


def _cases(result: Result) -> str:
    columns, further = _COLUMNS[result.kind], _further_columns(result.cases) if result.kind == "run" else {}
    rows = (
        [*_row(case, columns.values()), *(cells[index] for cells in further.values())]
        for index, case in enumerate(result.cases)
    )
    return markdown_table(["case", "verdict", "clock", *columns, *further], rows, 3)


def _sweep(sweep: Sweep) -> Iterator[str]:
    headers, columns = zip(*sweep.columns(), strict=True)
    rows = (
        [*(markdown_code(label, in_table=True) for label in row.labels), *map(markdown_text, cells)]
        for row, *cells in zip(sweep.rows, *columns, strict=True)
    )
    if sweep.title:
        yield markdown_code(sweep.title)
    every = [markdown_text(" ".join(header.split())) for header in (*sweep.label_headers, *headers)]
    yield markdown_table(every, rows, len(sweep.label_headers))
    yield from map(markdown_text, filter(None, (sweep.legend(), *sweep.rankings())))


def _result(result: Result, *, verbose: bool) -> Iterator[str]:
    yield f"### profharness: {result.verdict} ({tally(case.verdict for case in result.cases)})"
    machine = trace_line(result) if result.kind == "trace" else machine_line(result.machine)
    yield f"{markdown_text(str(machine))}, {markdown_code(result.path)}"
    if result.kind == "trace" and (hidden := result.cases[MOST_NAMES:]):  # GitHub allows 65,536 characters a comment
        shown = result.cases[:MOST_NAMES] + [case for case in hidden if case.verdict != "trace only"][:3]
        remark = f"Left out, with less GPU time: {plural(len(result.cases) - len(shown), 'name')}."
        result = result.model_copy(update={"cases": shown, "remarks": [remark, *result.remarks]})
    yield from _sweep(Sweep(result)) if is_sweep(result) and not verbose else [_cases(result)]
    if result.ranks:
        yield markdown_table(trace_wording.RANK_HEADERS, map(trace_wording.rank_cells, result.ranks), 1)
        yield trace_wording.waiting(result)
    for case in result.cases:
        if said := case.summary or case.short_reason:
            yield f"{markdown_code(case.id)}: {markdown_text(said)}"
    notes = case_wording.shared_notes((markdown_code(case.id), case_wording.notes(case)) for case in result.cases)
    yield from (f"{first_of(names, 3)}: {markdown_text(note)}" for note, names in notes.items())
    yield from _findings([(finding, markdown_code(case.id)) for case in result.cases for finding in case.findings])
    yield from map(markdown_text, result.remarks)


def _scores(result: Result) -> Iterator[str]:
    yield f"### profharness score: {tally(score.verdict for score in result.scores)}"
    yield f"{markdown_text(str(machine_line(result.machine)))}, {markdown_code(result.path)}"
    named = score_wording.answers(result)
    rows = ([markdown_code(name, in_table=True), score.verdict, *score_wording.cells(score)] for name, score in named)
    yield markdown_table(score_wording.HEADERS, rows, 2)
    yield from map(markdown_text, score_wording.summary(result))
    said = [(name, " ".join(line.split())) for name, score in named for line in score_wording.explanations(score)]
    if said:
        yield "\n".join(f"- {markdown_code(name)}: {markdown_text(line)}" for name, line in said)
    yield from map(markdown_text, result.remarks)


def results_as_markdown(results: Sequence[Result], *, verbose: bool = False) -> str:
    parts = (
        part for result in results for part in (_scores(result) if result.scores else _result(result, verbose=verbose))
    )
    return "\n\n".join(parts) + "\n"
