"""The first screen of `explain`: where the time goes, and what to do first."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from profharness.model.judged.breakdown import Share, first_shares
from profharness.model.judged.explanation import Explanation
from profharness.model.judged.result import CaseResult
from profharness.model.text import first_of, one_line
from profharness.model.units import duration, flop_count, size
from profharness.reports import case_wording as wording
from profharness.reports.formatting import number, plain, styled
from profharness.reports.names import kernel_names, shortened
from profharness.reports.tables import Table

_ROWS_ALONE, _ROWS_BESIDE_ANOTHER = 10, 4
_LONGEST_REMARK = 160


def _headline(case: CaseResult) -> str:
    parts = [
        case.time_us and f"{duration(case.time_us)} on the {'CPU' if case.clock == 'host' else 'GPU'}",
        case.wall_us and f"{duration(case.wall_us)} wall",
        case.flops and wording.flops(case),
        case.io_bytes and size(case.io_bytes),
        case.bound and f"{wording.at_least(case)}{case.limit_percent:.0f}% of the {case.bound} limit",
        case.mfu_percent and f"MFU {case.mfu_percent:.0f}%",
        case.results_checked != "timed steps" and "timed steps not checked",
    ]
    return ", ".join(part for part in parts if part)


def _shares(explanation: Explanation, most: int) -> RenderableType:
    """Return the three lists as one table, so that their columns line up."""
    breakdown = explanation.breakdown
    unit, scale = ("ms", 1e3) if (breakdown.total_us or 0) >= 1e4 else ("us", 1)

    def cells(share: Share) -> list[str]:
        return [
            number(share.time_us, scale),
            number(share.share_percent, digits=0),
            number(share.least_us, scale),
            number(share.gain_us, scale),
            "-" if share.flops is None else flop_count(share.flops).removesuffix("FLOPs").strip(),
        ]

    lists = {"kind": breakdown.by_kind, "operator": breakdown.by_operator, "module": breakdown.by_module}
    shown = {title: first_shares(shares, most) for title, shares in lists.items()}
    rows = [
        ["" if index else title, name, *cells(share)]
        for title, shares in shown.items()
        for index, (share, name) in enumerate(zip(shares, kernel_names([one.name for one in shares]), strict=True))
    ]
    return Table(["by", "", f"time {unit}", "%", "least", "to win", "FLOPs"], rows, left=2, names=(1,), hide_empty=True)


def _one_case(explanation: Explanation, most: int) -> Iterator[RenderableType]:
    case, breakdown = explanation.case, explanation.breakdown
    found = f" ({first_of(list(dict.fromkeys(one.id for one in case.findings)), 3)})" if case.findings else ""
    yield Text.assemble(plain(f"{one_line(case.id)}: ", "bold"), styled(case.verdict), found)
    yield plain(_headline(case))
    if breakdown.by_kind:
        yield _shares(explanation, most)
    yield from (plain(f"Idle for {duration(idle.time_us)}: {idle.cause}.") for idle in breakdown.idle)
    uncounted = [f"The FLOPs are a lower bound. Not counted: {first_of(case.uncounted, 3)}."] * bool(case.uncounted)
    yield from (
        plain(shortened([one_line(remark)], _LONGEST_REMARK)[0], "dim") for remark in (*uncounted, *breakdown.remarks)
    )
    if case.verdict != "valid":
        yield plain("The case is not valid, so it gets no advice. Deal with its findings first.", "yellow")
        return
    for place, advice in enumerate(breakdown.advice, 1):
        gain = plain(f"{place}. Win about {duration(advice.gain_us)} of {advice.clock} time. ", "bold")
        yield Text.assemble(gain, plain(advice.text))
    if breakdown.total_us and case.clock != "host" and not breakdown.advice:
        yield plain("None of the usual changes would win 5% of the time.")


def render_breakdowns(explanations: Sequence[Explanation]) -> Iterator[RenderableType]:
    for explanation in explanations:
        yield from _one_case(explanation, _ROWS_ALONE if len(explanations) == 1 else _ROWS_BESIDE_ANOTHER)
        yield ""
