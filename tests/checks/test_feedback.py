from profharness.checks.feedback import MOST_LINES, feedback, with_references_flops
from profharness.model.judged.breakdown import KernelTime
from profharness.model.judged.result import CaseResult
from profharness.model.judged.score import Score

CASE = {"id": "", "group": "", "workload": "", "pass_name": "inference", "verdict": "valid", "clock": "span"}
REFERENCE = CaseResult(**CASE, executor="eager", time_us=400, span_us=400, flops=10**10, peak_tflops=100)


def candidate(time_us, **fields):
    case = CaseResult(
        **CASE, executor="a", candidate="a.py", time_us=time_us, span_us=time_us, io_bytes=10**6, **fields
    )
    return with_references_flops(case, REFERENCE)


def test_a_valid_candidate_is_told_where_its_time_goes():
    kernels = [
        KernelTime(name="void my_matmul<float>(float*)", launches=1, time_us=150),
        KernelTime(name="void at::native::elementwise_kernel<" + "x" * 500, launches=2, time_us=50),
    ]
    score = Score(problem="p", name="a", verdict="valid", speedup=2, speedup_ci=(1.9, 2.1))
    lines = feedback(score, candidate(200, top_kernels=kernels, peak_percent=5), REFERENCE).splitlines()
    assert lines[2:5] == [
        "The candidate takes 200.0 us on the GPU, and the reference 400.0 us.",
        "It makes 3 launches, and its own kernels have 75% of their time. The costliest are:",
        "- 150.0 us (75%) in 1 launch, its own: my_matmul<float>(float*)",
    ]
    assert lines[-1] == "Arithmetic is the limit that binds, and the candidate reaches 50% of the GPU's peak."
    assert max(map(len, lines)) < 160


def test_memory_stays_the_limit_if_it_asks_for_more_time():
    assert candidate(200, bound="memory", limit_percent=80).bound == "memory"


def test_many_small_kernels_are_not_bound_by_arithmetic():
    many = candidate(15_000, kernels=6000, busy_us=15_000, wall_us=50_000, speedup_clock="wall")
    assert (many.bound, many.limit_percent) == ("launch", 40)
    told = feedback(Score(problem="p", name="a", verdict="valid"), many, REFERENCE)
    assert told.endswith("The host is the limit that binds: the GPU works for only 30% of the time.")


def test_no_other_limit_is_named_while_some_flops_are_not_counted():
    partly = REFERENCE.model_copy(update={"flops_lower_bound": True})
    many = candidate(15_000, kernels=6000).model_copy(update={"bound": None, "limit_percent": None})
    assert with_references_flops(many, partly).bound is None


def test_no_share_of_the_peak_is_over_100():
    told = feedback(Score(problem="p", name="a", verdict="valid"), candidate(50), REFERENCE)
    assert "does fewer, or in a lower precision" in told
    assert "%" not in told


def test_a_long_message_keeps_both_ends():
    score = Score(problem="p", name="a", verdict="crashed", message="\n".join(map(str, range(100))))
    lines = feedback(score, candidate(1), None).splitlines()
    assert (len(lines), lines[1], lines[-1]) == (MOST_LINES, "0", "99")
