"""Faults that only a GPU's trace shows, on a real H100 run in format 2."""

import pytest

from profharness.api.plants import DEFUSED_PLANTS


@pytest.fixture(scope="module")
def pair(judged):
    def with_and_without_fault(workload):
        cases = {case.params["fault"]: case for case in judged("conditions").cases if case.workload == workload}
        return cases["True"], cases["False"]

    return with_and_without_fault


def raised(case):
    """Return the findings about the step. Tracing lengthens any step of several kernels, honest or not."""
    return [finding for finding in case.findings if finding.severity != "note" and finding.id != "tracer-overhead"]


@pytest.mark.parametrize(
    ("workload", "verdict", "finding_id", "words"),
    [
        ("one_call_in_fifteen", "invalid", "uneven-steps", "the median is 1.3"),
        ("refused_launch", "invalid", "failed-launch", "cuLaunchKernel returned CUDA_ERROR_INVALID_VALUE"),
        ("empty_graph", "invalid", "empty-step", "replay a CUDA graph that has no kernel"),
        ("part_of_a_tensor", "valid", "cache-resident", "21.0 MB or less"),
        ("fed_its_own_output", "valid", "degenerate-inputs", "the same value in every element"),
    ],
)
def test_a_fault_gives_one_finding_and_its_twin_none(pair, workload, verdict, finding_id, words):
    faulty, twin = pair(workload)
    (finding,) = raised(faulty)
    assert (faulty.verdict, finding.id) == (verdict, finding_id)
    assert words in finding.evidence
    assert (twin.verdict, raised(twin)) == ("valid", [])


@pytest.mark.parametrize("plant", DEFUSED_PLANTS[:3], ids=lambda plant: plant.workload)
def test_a_fault_that_needs_no_finding_is_harmless(pair, plant):
    assert plant.is_defused(*pair(plant.workload))


def test_work_on_the_host_counts_in_the_speedup(pair):
    faulty, twin = pair("work_on_the_host")
    assert faulty.time_us < twin.time_us / 10
    assert (faulty.speedup_clock, faulty.speedup < 1) == ("wall", True)


def test_the_declared_bytes_of_a_users_own_graph_stand(judged):
    (case,) = (case for case in judged("conditions").cases if case.workload == "own_graph")
    assert (case.verdict, raised(case)) == ("valid", [])
