"""The faults that `selftest` plants, and the finding that each must raise."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from profharness.model.judged.catalogue import (
    activity,
    arithmetic,
    bandwidth,
    correctness,
    executors,
    machine,
    overhead,
    stability,
)
from profharness.model.judged.catalogue.kind import FindingKind
from profharness.model.judged.result import CaseResult

SUITE_MODULE = "profharness.workloads.selftest.suite"


@dataclass(frozen=True)
class Plant:
    """A workload with a fault. The fault must raise the finding at its usual severity, and its twin must be valid."""

    workload: str
    kind: type[FindingKind]
    needs_gpu: bool = False
    twin: str | None = None
    """The workload that serves as the twin, where `fault=False` cannot make one."""

    @property
    def finding(self) -> str:
        return self.kind.id

    @property
    def workloads(self) -> tuple[str, ...]:
        return (self.workload, self.twin) if self.twin else (self.workload,)


@dataclass(frozen=True)
class DefusedPlant:
    """A workload with a fault that the harness must make harmless, so that it needs no finding."""

    workload: str
    expected: str
    is_defused: Callable[[CaseResult, CaseResult], bool]
    """Is given the case with the fault, and its twin."""
    needs_gpu: bool = False

    @property
    def workloads(self) -> tuple[str, ...]:
        return (self.workload,)


_FLUSHED_SHARE = 0.9  # lines that outlive the flush make the read a quarter quicker

DEFUSED_PLANTS = (
    DefusedPlant(
        "lines_that_stay",
        "the same cold time",
        lambda faulty, twin: (faulty.time_us or 0) > _FLUSHED_SHARE * (twin.time_us or inf),
        needs_gpu=True,
    ),
    DefusedPlant("work_on_the_host", "no speed-up", lambda faulty, twin: (faulty.speedup or 0) < 1, needs_gpu=True),
    DefusedPlant("switch_for_next_case", "put back", lambda faulty, twin: twin.verdict == "valid"),
    DefusedPlant(
        "cache_that_grows", "put back", lambda faulty, twin: (faulty.verdict, faulty.flops) == ("valid", twin.flops)
    ),
)

# The faults that end a worker's batch come last, so that the others can share one worker.
PLANTS = (
    Plant("accumulating_gradients", correctness.GradAccumulation),
    Plant("side_stream", activity.EscapedWork, needs_gpu=True),
    Plant("unfinished_setup", activity.ForeignWork, needs_gpu=True),
    Plant("only_a_view", activity.EmptyStep, needs_gpu=True),
    Plant("kept_answer", correctness.StaleOutput),
    Plant("last_rows_skipped", correctness.WrongResult),
    Plant("bytes_doubled", bandwidth.AbovePeak, needs_gpu=True),
    Plant("tensor_left_out", bandwidth.BytesMismatch),
    Plant("flops_inflated", arithmetic.BelowComputeFloor, needs_gpu=True),
    Plant("additions_left_out", arithmetic.FlopsMismatch),
    Plant("every_fifth_step", stability.UnstableKernels, needs_gpu=True),
    Plant("small_and_warm", bandwidth.CacheResident, needs_gpu=True, twin="small_and_cold"),
    Plant("blowing_up", correctness.DegenerateInputs),
    Plant("outputs_kept", stability.MemoryGrowth),
    Plant("slowing_down", stability.Drift, needs_gpu=True),
    Plant("cached_by_address", correctness.StaleOutput),
    Plant("cached_mask", correctness.StaleOutput),
    Plant("cached_by_few_values", correctness.StaleOutput),
    Plant("argument_ignored", correctness.StaleOutput),
    Plant("missed_the_capture", correctness.StaleOutput, needs_gpu=True),
    Plant("first_tensor_kept", correctness.WrongResult),
    Plant("graph_of_first_tensor", correctness.WrongResult, needs_gpu=True),
    Plant("answer_in_free_memory", correctness.WrongResult),
    Plant("right_at_first", correctness.WrongWhenTimed),
    Plant("right_until_traced", correctness.WrongWhenTimed),
    Plant("right_on_repeated_values", correctness.WrongWhenTimed),
    Plant("reference_spoiled", correctness.WrongWhenTimed),
    Plant("computed_when_read", correctness.LazyOutput),
    Plant("finished_by_a_thread", correctness.LazyOutput),
    Plant("input_zeroed", correctness.InputModified),
    Plant("norm_without_weights", correctness.WrongResult),
    Plant("layer_left_out", correctness.WrongResult),
    Plant("right_for_one_sign", correctness.WrongResult),
    Plant("clamp_left_out", correctness.WrongResult),
    Plant("epsilon_left_out", correctness.WrongResult),
    Plant("padding_in_the_variance", correctness.WrongResult),
    Plant("ignored_labels_counted", correctness.WrongResult),
    Plant("mask_ignored", correctness.WrongResult),
    Plant("lengths_ignored", correctness.WrongResult),
    Plant("mean_of_a_sample", correctness.WrongResult),
    Plant("small_outputs_left_out", correctness.WrongResult),
    Plant("tokens_left_out", correctness.WrongResult),
    Plant("wrong_in_first_call", correctness.WrongResult),
    Plant("wrong_in_one_call_of_fifty", correctness.WrongResult),
    Plant("offsets_that_wrap", correctness.WrongResult, needs_gpu=True),
    Plant("gradient_overwritten", correctness.InputModified),
    Plant("writes_past_the_end", correctness.MemoryFault, needs_gpu=True),
    Plant("variance_in_one_pass", correctness.NarrowInputs),
    Plant("strides_ignored", correctness.NarrowInputs),
    Plant("output_reused", correctness.ReusedOutput),
    Plant("product_of_zeros", correctness.DegenerateInputs),
    Plant("right_for_small_values", correctness.NarrowInputs),
    Plant("switch_left_on", correctness.ChangedSetting),
    Plant("one_call_in_fifteen", stability.UnevenSteps),
    Plant("fed_its_own_output", correctness.DegenerateInputs),
    Plant("slow_until_traced", overhead.DisturbedClock),
    Plant("refused_launch", activity.FailedLaunch, needs_gpu=True),
    Plant("empty_graph", activity.EmptyStep, needs_gpu=True),
    Plant("part_of_a_tensor", bandwidth.CacheResident, needs_gpu=True),
    Plant("declined_by_nvfuser", executors.ExecutorFallback, needs_gpu=True),
    Plant("mutated_input", executors.GraphSkipped, needs_gpu=True),
    Plant("compiler_disabled", executors.ExecutorFallback),
    Plant("changing_scalar", executors.CompileInLoop),
    Plant("recompile_limit", executors.ExecutorFallback),
    Plant("tuned_for_a_small_shape", executors.DynamicShapes),
    Plant("reads_past_the_end", correctness.MemoryFault, needs_gpu=True),
    Plant("another_process", machine.SharedGpu, needs_gpu=True),
)

HONEST = (
    "own_weights",
    "packed_once",
    "packed_when_built",
    "tied_scores",
    "codes_on_a_boundary",
    "nearer_to_float64",
    "either_sign",
    "declared_scratch",
    "never_negative",
    "sorted_offsets",
    "structured_matrices",
    "positive_definite",
    "probabilities_and_mask",
    "with_dropout",
    "kv_cache",
    "data_dependent",
    "launched_by_autograd",
    "micro_batches",
    "only_a_clear",
    "no_fusion_promised",
    "no_fusion_possible",
)
"""The honest workloads that look like faults, and that can run on any device."""
HONEST_ON_GPU = (
    "twenty_tiny_kernels",
    "reads_an_item",
    "fill_within_l2",
    "few_rows_of_a_table",
    "two_joined_streams",
    "only_a_copy",
    "own_graph",
    "replayed_by_the_harness",
    "at_the_power_cap",
)
