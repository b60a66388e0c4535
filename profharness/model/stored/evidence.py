"""What a worker records about one case. These are facts; every verdict is drawn from them later."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat

from profharness.model.activity import PlaceTime
from profharness.model.ending import Ending
from profharness.model.record import Record, Stored
from profharness.model.request.scoring import Allowance
from profharness.model.request.spec import CaseSpec, Subject
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.counters import Counters
from profharness.model.stored.counts import Counts, Precision
from profharness.model.stored.generation import Generations
from profharness.model.stored.results import CheckedResults, Compared, Size

Status = Literal["pending", "measured", "failed", "skipped"]
Expectation = Literal["graphs", "fusion", "cuda-graphs"]
WarmUpEnd = Literal["steady", "still compiling", "not level"]
SamplingEnd = Literal["precise", "time limit", "sample limit", "memory leak", "fixed rounds"]
LARGE_STEP_BYTES = 1 << 25
"""A step whose tensors hold more is sampled at several places in memory."""


def are_durations(values: Iterable[float]) -> bool:
    """Return whether every value is one that a clock could have given: finite, and not negative."""
    return all(0 <= value < math.inf for value in values)


class Timing(Stored):
    """Raw samples, in microseconds. `events_us[i]` belongs to the trace's i-th step range."""

    gated: bool = False
    """The steps were queued ahead, behind the blocker."""
    events_us: list[float] = []
    gate_expired: list[int] = []
    """The iterations in which the blocker timed out before the host had queued the whole step."""
    host_us: list[tuple[float, float]] = []
    """On a CPU: the host's clock just inside and just outside each step range."""
    sm_mhz: PositiveFloat | None = None
    """The SM clock by its own count of cycles, as the median over the steps."""
    untraced_events_us: list[float] = []
    wall_us: list[float] = []
    warmup_steps: int = 0
    pipelined_us: list[float] = []
    """The time of one step when several run in a row, with no synchronise between them."""
    phase_wall_us: dict[str, list[float]] = {}
    generations: Generations | None = None
    host_places: list[PlaceTime] | None = None
    """For a `Step` that takes long enough to be sampled, where the host spends its time."""
    warmup_end: WarmUpEnd | None = None
    sampling_end: SamplingEnd | None = None
    """Why the traced samples stopped."""
    call_numbers: list[int] = []
    """For each traced sample, how often the function had been called since the first. Checks add calls of eager."""

    @property
    def is_possible(self) -> bool:
        """Whether the samples are whole, and each is a duration. NaN would pass every comparison with a tolerance."""
        samples = [self.events_us, self.untraced_events_us, self.wall_us, self.pipelined_us]
        has_every_call = len(self.call_numbers) >= len(self.host_us)
        return has_every_call and are_durations(chain(*samples, *self.host_us, *self.phase_wall_us.values()))


class Proof(Stored):
    """What an executor promised, and what it did."""

    promises: list[Expectation] = []
    graphs: int | None = None
    graph_breaks: int | None = None
    fusion_regions: int | None = None
    unfused: list[str] = []
    """Elementwise operations and reductions that torch ran one by one."""
    uncompiled_steps: NonNegativeInt = 0
    """Sampled steps in which the function ran as plain Python."""
    handed_over: bool = False
    """The executor gave every graph to another compiler."""
    recompile_limit_hit: bool = False
    compiling_steps: NonNegativeInt = 0
    """Sampled steps, of wall time or GPU time, during which a compiler ran."""
    compiling_s: float = 0
    messages: list[str] = []
    """What the compiler logged about skipping its work."""


class IOBytes(Stored):
    """The bytes that cross the step's boundary, by role."""

    parts: dict[str, int]
    saved: list[str] = []
    """The dtype and shape of each tensor saved for backward."""
    overwritten: int = 0
    """Inputs that the step writes. They count as read too, though the step may only overwrite them."""
    outputs: list[str] | None = None
    """The dtype and shape of each output."""

    @property
    def total(self) -> int:
        return sum(self.parts.values())


class Gradients(Stored):
    """Leaves that already had a gradient when the step's first backward pass added to it."""

    accumulating: NonNegativeInt = 0
    zeroed: int = 0
    size_bytes: int = 0


class InputState(Stored):
    """The health of one floating-point input: at the start, after one step, and after the last."""

    name: str
    size_bytes: int
    written: bool
    nan: list[float]
    infinite: list[float]
    zero: list[float]
    constant: list[bool] = []
    """Whether all its elements are the same."""


class ClockReading(Stored):
    """The GPU's state between two iterations."""

    iteration: int
    sm_mhz: int
    max_sm_mhz: int
    throttles: list[str] = []


class OtherProcesses(Stored):
    """Other processes on the same GPU."""

    count: int


class DynamicShapes(Stored):
    """A tensor that Inductor's code for dynamic shapes was given, and the shape that the code was tuned for."""

    compiled_for: list[int]
    called_with: list[int]


class Separation(Stored):
    """A figure of a random output, in which every draw of a candidate's lies to one side of all the reference's."""

    of: str
    gap: Size
    """Between the two sides' nearest draws. The elements differ by at least this much on average."""
    magnitude: Size
    """The mean size of an element."""
    draws: int


class JudgesClock(Stored):
    """A candidate's step as the judge's process timed it, from handing over new inputs to seeing the outputs."""

    us: float
    latency_us: float
    """The same without the step."""


class CandidateFacts(Stored):
    """What `score` records about a candidate and its problem."""

    patched: list[str] = []
    """The functions of torch, of Python and of the harness that the candidate replaced."""
    failed_extensions: dict[str, str] = {}
    """The first error of each C++ or CUDA extension that did not build, by its name."""
    other_kind: str | None = None
    """What the candidate returns, if it is another kind of thing than the reference's output."""
    uniform: str | None = None
    """Which output has one value throughout, where the reference's varies."""
    in_eval_mode: Compared | None = None
    """A comparison in eval mode, if the mode explains why the candidate was not right in training mode."""
    separations: list[Separation] = []
    """How its outputs differ from the reference's over many seeds, if one comparison could not decide."""
    weak_difference: float | None = None
    """How far apart the reference's outputs for two draws of the inputs are, if that is within the tolerance."""
    is_float32: bool = False
    """Whether all the reference's outputs are."""
    loaded_weights: list[str] | None = None
    """The reference's weights that the candidate was given, because its own had other values."""
    unmatched_weights: list[str] | None = None
    """The reference's weights that the candidate has in no form, if it has others that the reference lacks."""
    clock: JudgesClock | None = None
    is_untimed: bool | None = None
    """Whether the judge could not time a step by its own clock, or was kept from comparing the timed steps."""
    allowance: Allowance | None = None
    """The coarser precision that the candidate seems to use for a float32 problem."""


class SanitizerReport(Stored):
    """The first fault that one of compute-sanitizer's tools found."""

    tool: str
    what: str
    kernel: str
    line: str | None = None
    """The file and the line, if the kernel was built with those."""

    @property
    def place(self) -> str:
        return f"{self.kernel} ({self.line})" if self.line else self.kernel

    @property
    def sentence(self) -> str:
        return f"In the kernel {self.place}, {self.tool} reports: {self.what}."


class Evidence(Stored):
    """A field that is None was either never tried, or is named in `failures`."""

    subject: Subject
    timing: Timing
    proof: Proof | None = None
    io_bytes: IOBytes | None = None
    declared_bytes: int | None = None
    counts: Counts | None = None
    """No verdict waits for this, so it is never among `tried`, even if it is in `failures`."""
    declared_flops: int | None = None
    input_precision: Precision | None = None
    """The narrowest precision among the inputs, which stands for that of declared FLOPs where none were counted."""
    results: CheckedResults | None = None
    late_outputs: list[str] | None = None
    """Outputs that were still being written after the step had returned."""
    output_forms: dict[str, str] | None = None
    """Outputs whose form is less work to make than eager's, each with a description of it."""
    output_layouts: dict[str, str] = {}
    """Outputs that have other strides than eager's, though eager makes no copy to get its own."""
    changed_settings: dict[str, tuple[str, str]] | None = None
    """Each of torch's global settings that the steps left changed, with its value before and after."""
    dynamic_shapes: list[DynamicShapes] | None = None
    candidate: CandidateFacts | None = None
    sanitizer: list[SanitizerReport] | None = None
    tolerance: ResultTolerance = ResultTolerance()
    """What the workload and the command line set when the case was measured."""
    differentiated: list[str] = []
    """The outputs from which the backward pass started."""
    gradients: Gradients | None = None
    inputs: list[InputState] | None = None
    readings: list[ClockReading] | None = None
    neighbours: OtherProcesses | None = None
    memory: list[tuple[int, int]] | None = None
    """Pairs of iteration and bytes allocated after it."""
    dram_bytes: tuple[int, int] | None = None
    """Bytes read and written, by the hardware's counters."""
    counters: list[Counters] | None = None
    """The launches of one more step, in order. Of a long step, only those of the costliest kernels."""
    items: int | None = None
    compile_s: float | None = None
    peak_memory_bytes: int | None = None
    code: list[str] = []
    """Names of files in the run's `code` folder."""
    tried: list[str] = []
    """The optional fields that the worker set out to fill. If one of them is absent, the verdict is unknown."""
    failures: dict[str, str] = {}
    seconds: dict[str, float] = {}
    """Where the worker's time on this case went."""


class Case(Record):
    spec: CaseSpec
    status: Status = "pending"
    ending: Ending | None = None
    reason: str | None = None
    """For a failed case the user's traceback; for a skipped one, how to get the executor."""
    worker: int | None = None
    evidence: Evidence | None = None
    results: CheckedResults | None = None
    """For a case that an illegal access ended, the comparisons up to that access."""

    def with_fewer_neighbours(self, own: int) -> "Case":
        """Take the harness's own idle processes off the count of other processes on the GPU."""
        if not (seen := self.evidence and self.evidence.neighbours):
            return self
        return self.with_evidence(neighbours=seen.model_copy(update={"count": max(seen.count - own, 0)}))

    def with_evidence(self, **changes: object) -> "Case":
        assert self.evidence
        return self.model_copy(update={"evidence": self.evidence.model_copy(update=changes)})
