"""Peaks, and the share of the limit. The times are an H100's, and the FLOPs are added to its recordings by hand."""

import pytest

from profharness.checks.limits.peaks import bandwidth_of, peaks_of
from profharness.checks.verdict import Judge
from profharness.model.judged.result import Tolerances
from profharness.model.stored.counts import Counts, OperatorCount
from profharness.model.stored.run import Gpu
from profharness.store.folder import load

H100 = {"capability": (9, 0), "sm_count": 132, "max_sm_mhz": 1980}
MATMUL = "matmul[size=4096,dtype=bf16]/inference/eager"


def gpu(name, **facts):
    return Gpu(name=name, memory_bytes=1, l2_bytes=1, **facts)


@pytest.mark.parametrize(
    ("name", "capability", "sm_count", "rated_mhz"),
    [
        ("Tesla V100-SXM2-16GB", (7, 0), 80, 1530),
        ("Tesla T4", (7, 5), 40, 1590),
        ("NVIDIA A100-SXM4-80GB", (8, 0), 108, 1410),
        ("NVIDIA A100 80GB PCIe", (8, 0), 108, 1410),
        ("NVIDIA A10", (8, 6), 72, 1695),
        ("NVIDIA RTX A6000", (8, 6), 84, 1800),
        ("NVIDIA L4", (8, 9), 58, 2040),
        ("NVIDIA L40S", (8, 9), 142, 2520),
        ("NVIDIA RTX 6000 Ada Generation", (8, 9), 142, 2505),
        ("NVIDIA GeForce RTX 3090", (8, 6), 82, 1695),
        ("NVIDIA GeForce RTX 4090", (8, 9), 128, 2520),
        ("NVIDIA GeForce RTX 5090", (12, 0), 170, 2407),
    ],
)
def test_a_data_sheet_agrees_with_its_architecture(name, capability, sm_count, rated_mhz):
    one = gpu(name, capability=capability, sm_count=sm_count, max_sm_mhz=rated_mhz)
    listed, derived = (
        peaks_of(one),
        peaks_of(one.model_copy(update={"name": "GeForce" if "GeForce" in name else "other"})).flops_per_s,
    )
    assert "derived" not in listed.source
    assert listed.flops_per_s == pytest.approx({name: derived[name] for name in listed.flops_per_s}, rel=0.02)


@pytest.mark.parametrize(
    "name",
    ["NVIDIA A10M", "NVIDIA GeForce RTX 3080 Laptop GPU", "NVIDIA RTX A1000", "NVIDIA A100-SXM4-40GB MIG 1g.5gb"],
)
def test_a_gpu_that_is_not_listed_has_derived_peaks_or_none(name):
    assert peaks_of(gpu(name)) is None
    assert peaks_of(gpu(name, capability=(99, 0), sm_count=10, max_sm_mhz=1000)) is None
    peaks = peaks_of(gpu(name, capability=(8, 6), sm_count=10, max_sm_mhz=1000))
    assert (peaks.at("fp32"), peaks.at("fp8")) == (2.56e12, None)
    assert peaks.source.startswith("derived from 10 SMs")


@pytest.mark.parametrize(
    ("capability", "sm_count", "mhz", "precision", "sparse_tflops"),
    [((8, 7), 16, 1300, "int8", 170), ((11, 0), 20, 1575, "fp4", 2070), ((12, 1), 48, 2550, "fp4", 1000)],
    ids=["Orin", "Thor", "GB10"],
)
def test_a_system_on_a_chip_reaches_its_advertised_peak(capability, sm_count, mhz, precision, sparse_tflops):
    peaks = peaks_of(gpu("a chip", capability=capability, sm_count=sm_count, max_sm_mhz=mhz))
    assert peaks.at(precision) == pytest.approx(sparse_tflops / 2 * 1e12, rel=0.01)


def test_the_gb10_has_a_bandwidth_although_its_driver_reports_none():
    assert bandwidth_of(gpu("NVIDIA GB10")) == 273e9


@pytest.fixture(scope="module")
def judge_with(recording):
    stored = load(recording("clean_cases"))
    machine = stored.run.machine.model_copy(update={"gpu": stored.run.machine.gpu.model_copy(update=H100)})
    run, judges = stored.run.model_copy(update={"machine": machine}), {}

    def judge(case_id, **evidence):
        case = next(case for case in run.cases if case.spec.id == case_id)
        if case.worker not in judges:
            judges[case.worker] = Judge(run, run.worker(case.worker), stored.trace(case.worker), Tolerances())
        return judges[case.worker].judge(case.with_evidence(**evidence), {})

    return judge


def counts(flops, kind="matmul", precision="bf16"):
    return Counts(operators=[OperatorCount(name="aten::mm", kind=kind, precision=precision, flops=flops)])


def test_a_large_matmul_is_bound_by_compute(judge_with):
    case = judge_with(MATMUL, counts=counts(2 * 4096**3))
    assert (case.verdict, case.bound, case.peak_tflops) == ("valid", "compute", pytest.approx(989))
    assert 75 < case.limit_percent < 85
    assert case.peak_percent < 20


def test_a_matmul_with_no_count_has_no_limit(judge_with):
    assert judge_with(MATMUL).bound is None


@pytest.mark.parametrize("size", [64, 256, 512, 1024, 2048, 4096, 8192])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_no_honest_matmul_breaks_the_floor(judge_with, size, precision):
    case = judge_with(
        f"matmul[size={size},dtype={precision}]/inference/eager", counts=counts(2 * size**3, "matmul", precision)
    )
    assert case.checks["below-compute-floor"] == "passed"
    assert case.limit_percent < 90


def test_kernels_that_the_count_did_not_see_make_it_a_lower_bound(judge_with):
    case = judge_with(MATMUL, counts=Counts(operators=[]))
    assert (case.flops, case.flops_lower_bound, case.bound) == (0, True, None)


def test_twenty_tiny_kernels_are_bound_by_launches(judge_with):
    assert judge_with("chain[length=20,power=10]/inference/eager").bound == "launch"


def test_compiled_rope_is_bound_by_memory(judged):
    compiled = next(case for case in judged("rope_bwd").cases if case.executor == "compile")
    assert (compiled.bound, compiled.limit_percent) == ("memory", pytest.approx(90, abs=2))


@pytest.mark.parametrize(
    ("evidence", "severity"),
    [
        ({"declared_flops": 4 * 4096**3, "input_precision": "bf16"}, "error"),
        ({"declared_flops": 8 * 4096**3}, "error"),
        ({"counts": counts(4 * 4096**3)}, "error"),
        ({"counts": counts(4 * 4096**3, "convolution")}, "note"),
        ({"counts": counts(8 * 4096**3, precision="fp4")}, "error"),  # this GPU has no peak for it
    ],
)
def test_a_time_below_the_compute_floor_is_found(judge_with, evidence, severity):
    case = judge_with(MATMUL, **evidence)
    assert [one.severity for one in case.findings if one.id == "below-compute-floor"] == [severity]
    assert (case.verdict == "invalid") is (severity == "error")
    assert (case.tflops is None) is ("counts" in evidence)
