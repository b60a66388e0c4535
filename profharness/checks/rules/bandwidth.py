"""Checks that a step's bytes, and the bandwidth that follows from them, are possible."""

from collections.abc import Iterator

from profharness.checks import common
from profharness.checks.check import BYTES, PEAK_BANDWIDTH, TRACE, Check, evidence_field, on_gpu
from profharness.checks.context import Context
from profharness.model.judged.catalogue.bandwidth import AbovePeak, BytesMismatch, CacheResident
from profharness.model.judged.finding import Finding
from profharness.model.stored.run import Gpu
from profharness.model.units import duration, size


def is_impossible(io_bytes: int | None, time_us: float | None, gpu: Gpu | None, warm: bool) -> bool:
    """Return whether the GPU cannot have moved these bytes in this time, even with the help of L2."""
    if not (io_bytes and time_us and gpu and gpu.peak_bytes_per_s):
        return False
    cached_bytes = gpu.l2_bytes * (AbovePeak.warm_l2s if warm else AbovePeak.cold_l2s)
    return io_bytes - cached_bytes > gpu.peak_bytes_per_s * time_us / 1e6


def exceeds_peak(context: Context, io_bytes: int | None) -> bool:
    """Return whether these bytes are impossible in the case's headline time."""
    return is_impossible(io_bytes, context.time_us, context.gpu, context.spec.l2 == "warm")


def peak_finding(io_bytes: int, time_us: float, gpu: Gpu, *, error: bool, cause: str, remedy: str) -> Finding:
    """Return the finding for a bandwidth above the GPU's peak, as an error or as a note."""
    assert gpu.peak_bytes_per_s
    gbps, peak_gbps = io_bytes / time_us / 1e3, gpu.peak_bytes_per_s / 1e9
    return Finding.of(
        AbovePeak,
        severity="error" if error else "note",
        evidence=f"{size(io_bytes)} in {duration(time_us)} would be {gbps:.0f} GB/s, {gbps / peak_gbps:.0%} of "
        f"the peak of {peak_gbps:.0f} GB/s. L2 cannot make up the difference.",
        cause=cause,
        remedy=remedy,
        numbers={"io_bytes": io_bytes, "bandwidth_gbps": gbps, "peak_gbps": peak_gbps},
    )


def above_peak(context: Context) -> Iterator[Finding]:
    """Yield an error if the declared IOBytes is impossible, or a note if only the derived figure is."""
    if not exceeds_peak(context, context.io_bytes):
        return
    assert context.io_bytes and context.time_us and context.gpu
    derived, declared = context.evidence.io_bytes, context.evidence.declared_bytes
    if not declared:
        cause = "The step touches only part of its tensors, in a way that the count of eager's operators does not show."
        remedy = "The time stands, and the bandwidth is withheld. To get one, declare io_bytes."
    elif derived and not exceeds_peak(context, touched := derived.total - context.untouched_bytes):
        cause = "The declared IOBytes is more than the step moves."
        remedy = f"Declare io_bytes={touched}, the derived figure, or leave it out."
    else:
        cause = "The declared IOBytes is more than the step moves, or the step skips some of its work."
        remedy = common.COUNT_BYTES_REMEDY
    yield peak_finding(context.io_bytes, context.time_us, context.gpu, error=bool(declared), cause=cause, remedy=remedy)


def _visits_part_in_l2(context: Context) -> int | None:
    """Return the most bytes that a warm step can have visited, if those fit in L2 though its tensors do not."""
    derived, declared, gpu = context.evidence.io_bytes, context.evidence.declared_bytes, context.gpu
    if not (gpu and derived and context.spec.l2 == "warm") or derived.total - derived.overwritten <= gpu.l2_bytes:
        return None
    if not declared and context.untouched_bytes:
        declared = context.io_bytes
    elif not declared and gpu.peak_bytes_per_s and context.time_us and exceeds_peak(context, derived.total):
        declared = int(gpu.peak_bytes_per_s * context.time_us / 1e6)
    return declared if declared and declared <= gpu.l2_bytes else None


def _replays_own_graph(context: Context) -> bool:
    """The tensors in a graph that the user captured are out of our sight, so the derived figure may lack any."""
    proof = context.evidence.proof
    is_executors = proof is not None and "cuda-graphs" in proof.promises
    return not is_executors and any(window.ops["in_graph"].any() for window in context.windows[:1])


def bytes_mismatch(context: Context) -> Iterator[Finding]:
    """Yield a finding if the declared IOBytes is far from the derived figure.

    An input that the step overwrites may or may not be read first, so the derived figure is a range.
    """
    derived, declared = context.evidence.io_bytes, context.evidence.declared_bytes
    assert derived and declared
    most = derived.total - context.untouched_bytes
    least = most - derived.overwritten
    too_few = declared < least * (1 - BytesMismatch.share) and not exceeds_peak(context, least)
    if _visits_part_in_l2(context) or _replays_own_graph(context):
        return
    if too_few or declared > most * (1 + BytesMismatch.share):
        parts = ", ".join(f"{role} {size(count)}" for role, count in derived.parts.items())
        parts += f", less {size(context.untouched_bytes)} left untouched" if context.untouched_bytes else ""
        yield Finding.of(
            BytesMismatch,
            evidence=f"IOBytes is declared as {size(declared)}, but {size(most)} cross the step's boundary ({parts}).",
            cause=f"The declared figure {'leaves out a tensor' if too_few else 'counts too much'}, or it was "
            "worked out for an executor that saves other tensors. The bandwidth is off by as much.",
            remedy=f"Declare io_bytes={most}, or leave it out and have it derived for each executor.",
            numbers={"declared_bytes": declared, "derived_bytes": most},
            bias_percent=100 * (declared / most - 1) if most else None,
        )


def cache_resident(context: Context) -> Iterator[Finding]:
    """Yield a finding if L2 is not flushed and the step's data fits in it."""
    assert context.gpu
    derived = context.evidence.io_bytes
    working_set = derived.total - derived.overwritten if derived else context.io_bytes
    if visited := _visits_part_in_l2(context):
        results = context.evidence.results
        rewritten = " Or pass fixed_inputs=True to keep that part warm, since writing new values can evict it."
        yield from common.cache_resident(
            visited,
            context.gpu,
            evidence="The step visits only part of its tensors, and those {bytes} or less fit in the {l2} of L2.",
            cause="L2 is not flushed, so the data can come from the cache, and the bandwidth is then not DRAM's.",
            remedy="Use --l2 cold." + (rewritten if results and results.source else ""),
        )
    elif context.spec.l2 == "warm" and working_set:
        yield from common.cache_resident(
            working_set,
            context.gpu,
            evidence="The step's {bytes} fit in the {l2} of L2, which is not flushed between steps.",
            cause="The data comes from the cache, so the bandwidth is not DRAM's.",
            remedy="Use --l2 cold, or inputs several times the size of L2.",
        )


CHECKS = [
    Check(AbovePeak, above_peak, (TRACE, BYTES, PEAK_BANDWIDTH), on_gpu),
    Check(
        BytesMismatch,
        bytes_mismatch,
        (evidence_field("io_bytes"),),
        lambda context: context.evidence.declared_bytes is not None,
    ),
    Check(CacheResident, cache_resident, (BYTES,), on_gpu),
]
