"""What a group's figures rest on, for a terminal: the speed-up's interval, the checked steps and their errors."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from profharness.model.judged.result import CaseResult
from profharness.reports import case_wording as wording
from profharness.reports.formatting import note, plain, reason_block, styled
from profharness.reports.tables import Table


def row_heading(cases: Sequence[CaseResult]) -> str:
    return "test" if cases[0].test else "executor"


def render_checks(cases: Sequence[CaseResult]) -> Iterator[RenderableType]:
    """Yield the second table of a group, and the notes under it."""
    measured = [case for case in cases if case.clock]
    columns = wording.check_columns(measured)
    if {cell for cells in columns.values() for cell in cells} == {wording.NOT_CHECKED}:
        yield Text.assemble("Timed steps: ", styled(wording.NOT_CHECKED))
    elif columns:
        rows = zip(
            (plain(case.executor) for case in measured),
            *(map(styled, cells) for cells in columns.values()),
            strict=True,
        )
        yield from ("", Table([row_heading(cases), *columns], rows))
    yield from render_notes(measured)


def render_notes(cases: Sequence[CaseResult]) -> Iterator[RenderableType]:
    """Yield the cases' caveats, and what they differentiated. A note names its executors unless all of them have it."""
    caveats = wording.shared_notes((case.executor, wording.caveats(case)) for case in cases)
    differentiated = wording.shared_notes((case.executor, [wording.differentiated(case)]) for case in cases)
    for notes, style in ((caveats, "yellow"), (differentiated, "dim")):
        for text, executors in notes.items():
            yield note(text if len(executors) == len(cases) else f"{', '.join(executors)}: {text}", style)


def render_not_checked(cases: Sequence[CaseResult]) -> Iterator[RenderableType]:
    """Yield why timed steps were not checked. Cases with the same reason share one block."""
    for reason, ids in wording.shared_notes((case.id, [wording.not_checked(case)]) for case in cases).items():
        yield from reason_block(wording.NOT_CHECKED, ids, reason)
