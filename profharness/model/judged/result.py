"""A judged run: what every report is made from."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field, computed_field

from profharness.model.ending import Ending
from profharness.model.judged.breakdown import KernelTime as KernelTime
from profharness.model.judged.catalogue.activity import ClockDisagreement
from profharness.model.judged.finding import Finding
from profharness.model.judged.ranking import Ranking
from profharness.model.judged.score import Score
from profharness.model.judged.shown import Shown, ShownCases
from profharness.model.judged.tokens import TokenTimes
from profharness.model.judged.traces import FoundSteps, InstanceGroup, RankTime
from profharness.model.reasons import in_one_line
from profharness.model.record import Record, Unbounded
from profharness.model.request.spec import REFERENCE, SuiteTest, TracerName
from profharness.model.stored.evidence import Proof, SamplingEnd, WarmUpEnd
from profharness.model.stored.run import Code, Machine, Pairing

Verdict = Literal["valid", "invalid", "unknown", "failed", "skipped", "trace only"]
CheckOutcome = Literal["passed", "found", "unknown", "not checked", "not applicable"]
ResultsChecked = Literal["timed steps", "before timing", "not checked"]
Bound = Literal["memory", "compute", "launch"]
Clock = Literal["span", "busy", "host", "wall"]
SAME_WITHIN = 0.03
"""Two times are the same if the interval of their ratio is within this of 1, unless the user gives a limit."""
EXIT_CODES: dict[Verdict, int] = {"valid": 0, "trace only": 0, "invalid": 1, "unknown": 3, "failed": 3, "skipped": 3}


class Tolerances(Record):
    """How far two clocks may differ: the larger of a time and a share of the step."""

    gated_us: float = Field(default=ClockDisagreement.queued_ahead_us, ge=0, allow_inf_nan=False)
    """For a step that is queued ahead."""
    ungated_us: float = Field(default=ClockDisagreement.not_queued_ahead_us, ge=0, allow_inf_nan=False)
    """For a step that is not queued ahead."""
    percent: float = Field(default=ClockDisagreement.percent, ge=0, allow_inf_nan=False)


class Figures(Record):
    """Times are medians over the iterations. A figure that cannot be told is None.

    For a case that was measured in several processes, a time is the geometric mean of their medians.
    """

    time_us: float | None = None
    """The headline time, on the clock that `clock` names."""
    clock: Clock | None = None
    iqr_us: float | None = None
    ci_us: tuple[float, float] | None = None
    samples: int | None = None
    gated: bool | None = None
    """Whether the step was queued ahead, behind the blocker."""
    reported_us: float | None = None
    """In an audit, what the script's own timer read."""
    events_us: float | None = None
    span_us: float | None = None
    busy_us: float | None = None
    kernel_sum_us: float | None = None
    idle_percent: float | None = None
    """The share of the span in which the GPU ran none of the step's work."""
    wall_us: float | None = None
    wall_ci_us: tuple[float, float] | None = None
    pipelined_us: float | None = None
    """The wall time per step when several run in a row, with no synchronise between them."""
    host_us: float | None = None
    """How long the traced host took to launch the step, without its waits for the GPU."""
    count: int | None = None
    """In a trace, how often the range occurs. `samples` leaves out those that are not whole."""
    range_us: float | None = None
    """In a trace, how long the range was open on the host."""
    offset_us: float | None = None
    residual_us: float | None = None
    worst_residual_us: float | None = None
    kernels: int | None = None
    graph_percent: float | None = None
    """The share of the kernels that CUDA graphs launched."""
    io_bytes: int | None = None
    dram_bytes: int | None = None
    bandwidth_gbps: float | None = None
    peak_percent: float | None = None
    speedup: float | None = None
    speedup_clock: Clock | None = None
    items_per_s: float | None = None
    compile_s: float | None = None
    peak_memory_bytes: int | None = None
    speedup_ci: tuple[float, float] | None = None
    """The speed-up's 95% interval, with the variance between processes in it."""
    processes: int | None = None
    """In how many processes the case was measured."""
    results_checked: ResultsChecked | None = None
    checked_steps: int | None = None
    """How many timed steps had their results compared with eager's."""
    max_abs_error: Unbounded | None = None
    """The largest difference from eager's results, in any element of any comparison."""
    relative_error: Unbounded | None = None
    """The root mean square of the difference over that of eager's result, for the worst result."""
    atol: float | None = None
    rtol: float | None = None
    """The tolerance that judged the results. Without one, a float64 run judged them."""
    warmup_end: WarmUpEnd | None = None
    sampling_end: SamplingEnd | None = None
    flops: int | None = None
    """The floating-point operations of one step, as declared or else as counted on eager."""
    flops_lower_bound: bool | None = None
    """Whether some operators could not be counted."""
    tflops: float | None = None
    """`flops` over `time_us`, in TFLOP/s."""
    peak_tflops: float | None = None
    """The highest `tflops` that the GPU allows for the step's mix of precisions."""
    bound: Bound | None = None
    """The limit that asks for the most time."""
    limit_percent: float | None = None
    """The time that this limit asks for, as a share of `time_us`."""
    mfu_percent: float | None = None
    """For a whole model, the least time of its matmuls, convolutions and attention, as a share of `wall_us`."""
    sm_mhz: float | None = None
    """The SM clock during a step of over 0.1 ms that was queued ahead, by the GPU's own count of cycles."""


class Phase(Record):
    """Forward, backward or the optimizer, timed with a synchronise after it."""

    name: str
    wall_us: float
    busy_us: float | None = None
    span_us: float | None = None
    idle_percent: float | None = None
    """The share of the wall time in which the GPU ran none of its work."""


class Work(Record):
    """What was launched in a range."""

    kernels: int
    operations: int
    kernel_sum_ns: int
    busy_ns: int
    span_ns: int


class Iteration(Work):
    start_ns: int
    range_ns: int | None
    pid: int
    rank: int | None = None
    whole: bool
    """False if the range was left open, or the trace lacks some of its work."""


class CaseResult(Figures, Shown):
    id: str
    group: str
    workload: str
    params: dict[str, str] = {}
    param_values: dict[str, Any] = {}
    """The values that `params` stand for, if JSON can hold them."""
    pass_name: str
    executor: str
    candidate: str | None = None
    """In a run of `score`, the path of the candidate's file."""
    test: SuiteTest | None = None
    """In a run of `pytest --profharness`, the test that the case comes from."""
    l2: str | None = None
    revision: int = 0
    """It rises when `--resume` measures the case anew, as after an edit."""
    verdict: Verdict
    ending: Ending | None = None
    """How the case ended, if it failed or was skipped."""
    reason: str | None = None
    """Why a case failed, was skipped or did not run."""
    summary: str | None = None
    findings: list[Finding] = []
    checks: dict[str, CheckOutcome] = {}
    proof: Proof | None = None
    samples_us: list[float] = []
    """The headline time of each iteration."""
    top_kernels: list[KernelTime] = []
    """The kernels, longest first. A run has them all, as medians. A trace has the first ten, as means."""
    time_by_kind_us: dict[str, float] = {}
    """The time of those kernels by kind: matmul, attention, fused and other."""
    phases: list[Phase] = []
    tokens: TokenTimes | None = None
    """For a step that calls transformers' `generate`."""
    totals: Work | None = None
    """In a trace, the sums over all of the range's instances."""
    instance_groups: list[InstanceGroup] = []
    """In a trace, the groups that the instances fall into, if several. The medians are then the largest group's."""
    compare_wall: bool = False
    """Whether the workload asks to be compared by wall time."""
    cold_caches: bool = False
    """Whether `compile_s` was taken with the compilers' caches empty."""
    not_checked_reason: str | None = None
    """Why `results_checked` is less than "timed steps"."""
    skipped_scenarios: dict[str, str] = {}
    """The scenarios in which the results could not be checked, each with the reason."""
    declared: list[str] = []
    """What the workload declares that narrows the checks of its results, in words."""
    counterexample: str | None = None
    """If a result is wrong, a line of Python that makes those inputs again."""
    passes_format_rule: bool | None = None
    """In a run of `score`, whether the format's own comparison alone accepts the outputs."""
    nearer_to_float64: Literal["candidate", "reference"] | None = None
    """If that comparison rejects them, whose are nearer to a float64 run of the reference."""
    allowance: Literal["tf32", "fp16", "bf16"] | None = None
    """In a run of `score`, the coarser precision that a candidate seems to use for a float32 problem."""
    differentiated: list[str] = []
    """The outputs from which the backward pass started."""
    outputs: list[str] | None = None
    """The dtype and shape of each output."""
    uncounted: list[str] = []
    """The operators that `flops` leaves out."""
    peak_source: str | None = None
    """Where the GPU's peaks come from."""
    baseline: str = REFERENCE
    """The executor that `speedup` is over."""
    standing: Literal["best", "tied"] | None = None
    """Whether it is the fastest valid case of its group, or one of several that cannot be told apart from that."""
    by_process: list[Figures] = []
    """If the case was measured in several processes, the figures of each."""

    @property
    def each_process(self) -> Sequence[Figures]:
        """The figures of each process, even if there was only one."""
        return self.by_process or [self]

    @property
    def is_reference(self) -> bool:
        return self.executor == REFERENCE

    @property
    def is_baseline(self) -> bool:
        return self.executor == self.baseline

    @property
    def no_difference(self) -> bool:
        """Whether the interval of the speed-up includes 1. The baseline's own speed-up does not count."""
        return not self.is_baseline and self.speedup_ci is not None and self.speedup_ci[0] <= 1 <= self.speedup_ci[1]

    @property
    def speedup_counts_host_work(self) -> bool:
        """Whether the speed-up is by wall time because the step's GPU time may hide work on the host."""
        return self.speedup_clock == "wall" and not self.compare_wall

    @property
    def short_reason(self) -> str:
        """The reason in one line. For a traceback, that is the line that names the exception."""
        return in_one_line(self.reason or "", self.ending)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """Return the verdict of a measured case with these findings."""
    standing = [finding for finding in findings if finding.waived is None]
    if any(finding.severity == "error" for finding in standing):
        return "invalid"
    return "unknown" if any(finding.undecided for finding in standing) else "valid"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst of some verdicts. Skipped cases do not count, unless all are skipped."""
    present = set(verdicts)
    order: tuple[Verdict, ...] = ("invalid", "failed", "unknown", "trace only", "valid", "skipped")
    return next((verdict for verdict in order if verdict in present), "unknown")


class Result(ShownCases):
    kind: Literal["run", "audit", "trace"] = "run"
    path: str
    run_id: str
    created: str | None = None
    code: Code | None = None
    pairing: Pairing | None = None
    tracer: TracerName = "nsys"
    machine: Machine
    tolerances: Tolerances
    cases: list[CaseResult]
    remarks: list[str] = []
    rankings: list[Ranking] = []
    """If a sweep's parameters leave the work as it is, each executor's cases from the fastest on."""
    scores: list[Score] = []
    """In a run of `score`, the result of each candidate."""
    fast_p: dict[str, float] | None = None
    """In a run of `score`, the share that is valid and over p times faster than eager, by p."""
    ranks: list[RankTime] = []
    """In a trace of several GPUs or with collectives, what each rank's time went on."""
    waited_for_rank: int | None = None
    """The rank that the others wait for, if one stands out."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return worst(case.verdict for case in self.cases)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


class RangeResult(Result):
    """A trace in which one range was picked as the iteration, or whose steps were found without ranges."""

    iterations: list[Iteration] = []
    found_steps: FoundSteps | None = None
