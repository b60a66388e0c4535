"""A run of `score` for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from profharness.model.judged.result import Result
from profharness.reports import score_wording as wording
from profharness.reports.case_wording import shared_notes
from profharness.reports.formatting import indented, note, plain, styled
from profharness.reports.tables import Table


def render_scores(result: Result) -> Iterator[RenderableType]:
    """Yield what there is to say about each candidate, then what several share, and last the table."""
    judged = wording.answers(result)
    names_by_line = shared_notes((name, wording.explanations(score)) for name, score in judged)
    for name, score in judged:
        if lines := [line for line in wording.explanations(score) if len(names_by_line[line]) == 1]:
            yield from ("", Text.assemble(styled(score.verdict), "  ", plain(name, "bold")))
            yield from (note(line, is_indented=True) for line in lines)
    for line, names in names_by_line.items():
        if len(names) > 1:
            yield from ("", plain(f"In {len(names)} candidates", "bold"))
            yield from (indented(plain(", ".join(names), "dim")), note(line, is_indented=True))
    rows: list[list[str | Text]] = [[name, styled(score.verdict), *wording.cells(score)] for name, score in judged]
    headers = [header.replace(" ", "\n") for header in wording.HEADERS]
    yield from ("", Table(headers, rows, left=2, minor=[headers[-1:]]), "")
    yield from map(plain, wording.summary(result))
