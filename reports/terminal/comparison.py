"""`compare`, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from profharness.model.judged.comparison import CaseComparison, Comparison
from profharness.model.text import first_of
from profharness.model.units import plural
from profharness.reports import comparison_wording as wording
from profharness.reports.formatting import finding_blocks, plain, styled
from profharness.reports.names import kernel_names
from profharness.reports.tables import Table

_MOST_BLOCKS_OF_TRACES = 6
"""A trace can have hundreds of names of range, and nested ones repeat each other's kernels."""


def render_comparison(comparison: Comparison) -> RenderableType:
    of_traces = any(case.executor == "trace" for case in comparison.cases)
    # A trace need not name its GPU, and says nothing of the driver or of torch.
    same = "show no difference in hardware or versions" if of_traces else "have the same hardware and versions"
    parts: list[RenderableType] = [plain(f"A and B {same}.", "dim")]
    if comparison.differences:
        differing = [[fact.name, fact.before, fact.after] for fact in comparison.differences]
        parts = [plain(wording.DIFFERING, "bold yellow"), Table(["", "A", "B"], differing, left=3, prose=(1, 2))]
    sides = ("A", comparison.before, comparison.code_before), ("B", comparison.after, comparison.code_after)
    for name, paths, code in sides:
        parts.append(plain(f"{name}: {first_of(paths, 1)}" + (f", of {first_of(code, 2)}" if code else ""), "dim"))
    rows: list[list[str | Text]] = [[case.id, styled(case.label), *wording.cells(case)] for case in comparison.cases]
    parts += ["", Table(wording.HEADERS, rows, left=3), *_details(comparison.cases, of_traces)]
    if remarks := [*wording.caveats(comparison.cases), *wording.not_checked(comparison.cases), *comparison.remarks]:
        parts += ["", *(plain(remark, "yellow") for remark in remarks)]
    return Group(
        *parts,
        "",
        Text.assemble("Verdict: ", styled(comparison.verdict), f" {wording.conclusion(comparison)}"),
    )


def _kernels(case: CaseComparison) -> Iterator[RenderableType]:
    kernels = case.kernels[: wording.MOST_KERNELS]
    names = kernel_names([kernel.name for kernel in kernels])
    if rows := [[name, *wording.kernel_cells(kernel)] for name, kernel in zip(names, kernels, strict=True)]:
        yield Table(["kernel", *wording.kernel_headers(kernels)], rows)
    if more := case.kernels[wording.MOST_KERNELS :]:
        yield plain(f"and {plural(len(more), 'smaller change')}, which --format json lists", "dim")


def _importance(case: CaseComparison) -> tuple[bool, bool, float]:
    change_us = abs(case.time.after_us - case.time.before_us) if case.time else 0
    return case.gate == "regression", case.verdict in ("slower", "faster"), change_us


def _details(cases: list[CaseComparison], of_traces: bool) -> Iterator[RenderableType]:
    """Yield the notes, kernels and findings under the table. Cases with the same notes and kernels share one block."""
    alike: dict[tuple[str, ...], list[CaseComparison]] = {}
    for case in cases:
        if said := (*wording.notes(case), *map(repr, case.kernels)):
            alike.setdefault(said, []).append(case)
    shown = list(alike.values())
    if of_traces:
        shown = sorted(shown, key=lambda own: _importance(own[0]), reverse=True)[:_MOST_BLOCKS_OF_TRACES]
    for own in shown:
        block = Group(*map(plain, wording.notes(own[0])), *_kernels(own[0]))
        yield from ("", plain(first_of([case.id for case in own], 3), "bold"), Padding(block, (0, 0, 0, 2)))
    if hidden := sum(map(len, alike.values())) - sum(map(len, shown)):
        yield from ("", plain(f"--range NAME shows the details of the other {plural(hidden, 'range')}.", "dim"))
    found = (pair for case in cases for pair in wording.placed_findings(case, case.id))
    yield from finding_blocks((finding, place) for finding, place in found if finding.decides)
