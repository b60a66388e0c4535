"""What to do first about a step on a GPU, with the time that each change should save."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from profharness.checks.context import Context
from profharness.checks.explaining.pieces import Piece
from profharness.checks.limits.floors import operator_floor_us
from profharness.checks.limits.peaks import peaks_of
from profharness.checks.rules.clocks import wall_is_disturbed
from profharness.model.judged.breakdown import Advice
from profharness.model.judged.result import Figures
from profharness.model.stored.counts import OperatorCount
from profharness.model.units import duration, plural
from profharness.trace.timeline import with_role

_MOST = 3
_LEAST_SHARE = 0.05  # of the time on its clock: less is lost among the differences between processes
_REPLAY_US = 20  # the wall time of a small graph's replay is about this much over its GPU time
_SHARE_OF_PEAK = 0.75  # large matmuls reach 67 to 84% of an H100's peaks


def waits_of(context: Context) -> int:
    """Return how often the step waits for the GPU."""
    return min((len(with_role(window.calls, "sync")) for window in context.usable_windows), default=0)


def _fuse(context: Context, figures: Figures, pieces: Sequence[Piece]) -> Iterator[Advice]:
    """A fused chain still moves the data of its longest kernel, and takes about as long as that."""
    if not (context.runs_eagers_kernels or context.evidence.subject == "step"):
        return
    runs = (list(run) for is_plain, run in groupby(pieces, lambda piece: piece.kind == "other") if is_plain)
    chains = [chain for chain in runs if len(chain) > 1]
    if not chains:
        return
    total_us = sum(piece.time_us for chain in chains for piece in chain)
    fused_us = sum(max(piece.time_us for piece in chain) for chain in chains)
    if len(chains[0]) == len(pieces) and figures.peak_percent and figures.time_us:
        fused_us = max(fused_us, figures.time_us * figures.peak_percent / 100)
    overlap_us = max((figures.kernel_sum_us or 0) - (figures.busy_us or 0), 0)  # on other streams, and so won already
    times: Counter[str] = Counter()
    for piece in (piece for chain in chains for piece in chain if piece.operator.startswith("aten::")):
        times[piece.operator] += round(1e3 * piece.time_us)
    mostly = f", mostly in {', '.join(name for name, _ in times.most_common(3))}" if times else ""
    yield Advice(
        id="fuse",
        text=f"Fuse the pointwise operators and reductions, as torch.compile does. {sum(map(len, chains))} kernels in "
        f"{plural(len(chains), 'chain')} take {duration(total_us)}{mostly}.",
        gain_us=total_us - overlap_us - fused_us,
        clock="GPU",
    )


def _host(context: Context, figures: Figures) -> Iterator[Advice]:
    gpu_us = figures.span_us if figures.gated else figures.busy_us
    if not (figures.wall_us and gpu_us) or wall_is_disturbed(context):
        return
    times = f"It takes {duration(figures.wall_us)} for {duration(gpu_us)} of work on the GPU."
    gain_us = figures.wall_us - gpu_us - _REPLAY_US
    if waits := waits_of(context):
        yield Advice(
            id="synchronise",
            text=f"The step synchronises {plural(waits, 'time')}, as .item() or a copy to the host does. Remove that, "
            f"and then replay the step as a CUDA graph. {times}",
            gain_us=gain_us,
            clock="wall",
        )
    elif not figures.graph_percent:
        yield Advice(
            id="cuda-graph",
            text=f"The step waits for the host, so replay it as a CUDA graph. {times}",
            gain_us=gain_us,
            clock="wall",
        )


def _matmul_gain_us(context: Context, pieces: Sequence[Piece], **changes: object) -> float:
    """Return the time that these pieces would save if their operators, so changed, ran as well as large matmuls do."""
    operators = {id(piece.counted): piece.counted for piece in pieces if piece.counted}.values()
    floors = [operator_floor_us(operator.model_copy(update=changes), context.gpu) for operator in operators]
    if None in floors:
        return 0
    return sum(piece.time_us for piece in pieces) - sum(filter(None, floors)) / _SHARE_OF_PEAK


def _tensor_cores(context: Context, pieces: Sequence[Piece]) -> Iterator[Advice]:
    peaks = peaks_of(context.gpu) if context.gpu else None
    matmuls: list[tuple[Piece, OperatorCount]] = [
        (piece, piece.counted) for piece in pieces if piece.counted and piece.counted.kind == "matmul"
    ]
    in_fp32 = [piece for piece, one in matmuls if one.precision == "fp32" and one.flops > 20 * one.size_bytes]
    if in_fp32 and peaks and (peaks.at("tf32") or 0) > (peaks.at("fp32") or 0):
        yield Advice(
            id="tf32",
            text=f"Matmuls in float32 take {duration(sum(piece.time_us for piece in in_fp32))} without the tensor "
            'cores. If 10 bits of mantissa are enough, call torch.set_float32_matmul_precision("high").',
            gain_us=_matmul_gain_us(context, in_fp32, precision="tf32"),
            clock="GPU",
        )
    unaligned = [(piece, one) for piece, one in matmuls if one.unaligned and one.precision in ("fp16", "bf16")]
    if unaligned:
        lengths = sorted({length for _, one in unaligned for length in one.unaligned})
        yield Advice(
            id="align",
            text=f"Matmuls with rows of {', '.join(map(str, lengths[:3]))} elements miss the fast kernels for tensor "
            f"cores, and take {duration(sum(piece.time_us for piece, _ in unaligned))}. Pad them to a multiple of 8.",
            gain_us=_matmul_gain_us(context, [piece for piece, _ in unaligned]),
            clock="GPU",
        )


def advice_for(context: Context, figures: Figures, pieces: Sequence[Piece]) -> list[Advice]:
    """Return the few changes with the greatest gain."""
    found = [*_fuse(context, figures, pieces), *_host(context, figures), *_tensor_cores(context, pieces)]
    times_us = {"GPU": figures.time_us, "wall": figures.wall_us}
    worthwhile = [advice for advice in found if advice.gain_us > _LEAST_SHARE * (times_us[advice.clock] or 0)]
    return sorted(worthwhile, key=lambda advice: -advice.gain_us)[:_MOST]
