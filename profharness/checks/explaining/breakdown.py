"""A step's time by kind of work, by operator and by module, each beside the least that it could be."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from profharness.checks.context import Context
from profharness.checks.explaining.advice import advice_for, waits_of
from profharness.checks.explaining.operations import usual_operations
from profharness.checks.explaining.pieces import Piece, counts_on_cpu, kind_of_counted, pieces_of
from profharness.checks.figures.case import figures_of
from profharness.checks.limits.floors import operator_floor_us
from profharness.checks.rules.clocks import wall_is_disturbed
from profharness.model.judged.breakdown import Breakdown, Idle, Share, known_sum
from profharness.model.judged.explanation import Operation
from profharness.model.judged.result import Figures
from profharness.model.protocol import nvtx_names
from profharness.model.stored.counts import OperatorCount

_T = TypeVar("_T")
_NO_MODULE = "(no module)"
_PAIRED_SHARE = 0.9  # of a row's time: with less, the counted operators do not stand for it


def operations_of(context: Context, run_id: str) -> list[Operation]:
    """Return the kernels, copies and memsets of a case's usual step."""
    if not (timeline := context.timeline):
        return []
    annotated = timeline.steps(nvtx_names.operators_range(run_id, context.spec.id))
    return usual_operations(context.usable_windows, annotated, timeline)


def breakdown_of(context: Context, operations: Sequence[Operation], run_id: str) -> Breakdown:
    pieces, figures = pieces_of(context, operations, run_id), figures_of(context)
    total_us = sum(piece.time_us for piece in pieces)
    counts = (None if context.gpu else counts_on_cpu(context)) or context.evidence.counts
    counted = counts.operators if counts else []
    if not total_us:
        by_flops = [] if context.gpu else _grouped(counted, kind_of_counted).items()
        kinds = [_share(context, kind, [], own, total_us) for kind, own in by_flops]
        return Breakdown(by_kind=kinds, remarks=list(_remarks(context, pieces)))

    def shares(name_of: Callable[[Piece], str]) -> list[Share]:
        groups = _grouped(pieces, name_of).items()
        return _longest_first(_share(context, name, own, _paired(own), total_us) for name, own in groups)

    by_kind = _grouped(counted, kind_of_counted)
    if not _paired(pieces):  # a compiler keeps the matmuls and attention, and fuses the rest in its own way
        by_kind.pop("other", None)
    by_module: list[Share] = []
    if any(operator.module for operator in counted):
        by_module = (
            shares(lambda piece: (piece.counted and piece.counted.module) or _NO_MODULE)
            if _paired(pieces)
            else _longest_first(
                _share(context, name, [], own, total_us)
                for name, own in _grouped(counted, lambda operator: operator.module or _NO_MODULE).items()
            )
        )
    return Breakdown(
        total_us=total_us,
        by_kind=_longest_first(
            _share(context, kind, own, by_kind.get(kind, []), total_us)
            for kind, own in _grouped(pieces, lambda piece: piece.kind).items()
        ),
        by_operator=shares(lambda piece: piece.operator),
        by_module=by_module,
        idle=[idle for idle in _idle(context, figures) if idle.time_us > 0],
        advice=advice_for(context, figures, pieces) if context.gpu else [],
        remarks=list(_remarks(context, pieces)),
    )


def _grouped(items: Iterable[_T], name_of: Callable[[_T], str]) -> dict[str, list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[name_of(item)].append(item)
    return groups


def _paired(pieces: Sequence[Piece]) -> list[OperatorCount]:
    """Return the counted operators that these pieces belong to, or none if they leave much of the time unexplained."""
    paired_us = sum(piece.time_us for piece in pieces if piece.counted)
    if paired_us < _PAIRED_SHARE * sum(piece.time_us for piece in pieces):
        return []
    return list({id(piece.counted): piece.counted for piece in pieces if piece.counted}.values())


def _share(
    context: Context, name: str, pieces: Sequence[Piece], operators: Sequence[OperatorCount], total_us: float
) -> Share:
    time_us = sum(piece.time_us for piece in pieces) if pieces else None
    least_us = known_sum([operator_floor_us(operator, context.gpu) for operator in operators])
    return Share(
        name=name,
        time_us=time_us,
        share_percent=None if time_us is None else 100 * time_us / total_us,
        least_us=least_us,
        gain_us=None if time_us is None or least_us is None else max(time_us - least_us, 0),
        flops=sum(operator.flops for operator in operators) if operators else None,
    )


def _longest_first(shares: Iterable[Share]) -> list[Share]:
    return sorted(shares, key=lambda share: -(share.time_us or share.least_us or 0))


def _idle(context: Context, figures: Figures) -> Iterator[Idle]:
    """Yield the parts of the untraced wall time in which the GPU does none of the step's work."""
    if not (context.gpu and figures.wall_us and figures.span_us and figures.busy_us) or wall_is_disturbed(context):
        return
    if figures.gated:
        yield Idle(cause="gaps between kernels that are already queued", time_us=figures.span_us - figures.busy_us)
        yield Idle(cause="waiting for the host to launch work", time_us=figures.wall_us - figures.span_us)
    else:
        cause = "waiting for the host, which synchronises" if waits_of(context) else "waiting for the host, and gaps"
        yield Idle(cause=cause, time_us=figures.wall_us - figures.busy_us)


def _remarks_on_cpu(context: Context) -> Iterator[str]:
    if (own := counts_on_cpu(context)) is None:
        yield "On a CPU, the time of compiled code is not taken apart. The FLOPs are eager's."
        return
    yield "These are the operators of one more step, which counting slows. A CPU has no limits and no advice."
    if own is not context.evidence.counts:
        yield "The table has the variant's own FLOPs. Those in the first line are eager's."
        if own.uncounted:
            yield f"The table lacks the FLOPs of {', '.join(own.uncounted)}."


def _remarks(context: Context, pieces: Sequence[Piece]) -> Iterator[str]:
    evidence = context.evidence
    if failure := evidence.failures.get("counts"):
        yield f"The operators could not be counted ({failure}), so they have no least times."
    elif evidence.counts is None:
        why = "A Step is not counted" if context.spec.pass_name == "step" else "This run holds no count of operators"
        yield f"{why}, so there are no least times and no modules."
    elif context.gpu is None:
        yield from _remarks_on_cpu(context)
    elif pieces and not _paired(pieces):
        yield "These kernels cannot be paired with eager's operators, so only some least times are known."
    if context.gpu and not pieces:
        yield "The trace has no GPU work for this case."
