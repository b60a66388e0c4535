"""Putting what the stages found into the record that is stored."""

from collections.abc import Mapping
from statistics import median

from profharness.measure.stages import probing as probes
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.counting import Counted
from profharness.measure.stages.sampling import TracedSamples, UntracedSamples
from profharness.measure.stages.warm_up import WarmedUp
from profharness.measure.step.passes import PassRunner
from profharness.model.stored.evidence import Evidence, IOBytes, Timing
from profharness.model.stored.generation import Generations


def evidence_of(
    case: BuiltCase,
    warmed: WarmedUp,
    probing: probes.Probing,
    untraced: UntracedSamples,
    traced: TracedSamples,
    counted: Counted,
) -> Evidence:
    io_bytes, items, observed = case.workload.io_bytes, case.workload.items, traced.observed
    declared = io_bytes.get(case.spec.pass_name) if isinstance(io_bytes, Mapping) else io_bytes
    flops = case.workload.flops
    declared_flops = flops.get(case.spec.pass_name) if isinstance(flops, Mapping) else flops
    forms = probing.found_by(probes.OUTPUT_FORMS)
    failures = {**probing.failures, "counts": counted.failure, "results": probing.checking.failure}
    evidence = Evidence(
        subject=case.subject,
        sanitizer=probing.found_by(probes.SANITIZER),
        timing=_timing(case, warmed, untraced, traced),
        declared_bytes=declared and int(declared),
        counts=counted.counts,
        declared_flops=int(declared_flops) if declared_flops else None,
        input_precision=counted.input_precision,
        items=items and int(items),
        compile_s=warmed.compile_s,
        peak_memory_bytes=warmed.peak_memory_bytes,
        gradients=probing.found_by(probes.GRADIENTS),
        io_bytes=_with_further_passes(probing.found_by(probes.IO_BYTES), untraced.generations),
        results=probing.checking.evidence(),
        late_outputs=probing.found_by(probes.LATE_OUTPUTS),
        output_forms=forms.cheaper if forms else None,
        output_layouts=forms.other_layouts if forms else {},
        changed_settings=probing.found_by(probes.CHANGED_SETTINGS),
        dynamic_shapes=probing.found_by(probes.DYNAMIC_SHAPES),
        tolerance=case.own_tolerance,
        differentiated=case.runner.differentiated if isinstance(case.runner, PassRunner) else [],
        inputs=probing.found_by(probes.INPUT_HEALTH),
        proof=probing.found_by(probes.PROOF),
        memory=observed.memory,
        readings=observed.readings or None,
        neighbours=observed.other_processes,
        failures={name: why for name, why in failures.items() if why},
        seconds=case.seconds,
    )
    # What this machine does not offer, and what the workload does not declare, counts as never tried.
    optional = ("memory", "readings", "neighbours", "declared_bytes", "declared_flops")
    tried = [*probing.tried, *(name for name in optional if getattr(evidence, name) is not None)]
    return evidence.model_copy(update={"tried": tried if case.subject == "step" else [*tried, "results"]})


def _with_further_passes(io_bytes: IOBytes | None, generations: Generations | None) -> IOBytes | None:
    """Each token depends on the one before, so no executor could read the weights only once for them all."""
    if not (io_bytes and generations and generations.reread_bytes):
        return io_bytes
    return io_bytes.model_copy(update={"parts": io_bytes.parts | {"weights, read again": generations.reread_bytes}})


def _timing(case: BuiltCase, warmed: WarmedUp, untraced: UntracedSamples, traced: TracedSamples) -> Timing:
    samples = traced.samples
    clocks_mhz = [sample.sm_mhz for sample in samples if sample.sm_mhz and sample.sm_mhz > 0]
    return Timing(
        gated=untraced.blocker_timeout_s is not None,
        events_us=[sample.us for sample in samples] if case.on_gpu else [],
        host_us=[] if case.on_gpu else [(sample.us, sample.outer_us) for sample in samples],
        gate_expired=[index for index, sample in enumerate(samples) if sample.blocker_timed_out],
        sm_mhz=round(median(clocks_mhz), 1) if 2 * len(clocks_mhz) > len(samples) else None,
        untraced_events_us=untraced.events_us,
        wall_us=untraced.wall_us,
        warmup_steps=warmed.steps,
        warmup_end=warmed.end,
        sampling_end=traced.end,
        call_numbers=traced.call_numbers,
        pipelined_us=untraced.pipelined_us,
        phase_wall_us=untraced.phase_wall_us,
        host_places=untraced.host_places,
        generations=untraced.generations,
    )
