"""Guard pages, compute-sanitizer and very large results, on a GPU."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import profharness as ph
from profharness.measure.timing.layout import FreshLayout
from profharness.measure.timing.timers import GpuTimer
from profharness.measure.tracers.nsys import NsysRecorder

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:the measurement is valid")]
WORKLOADS = Path(__file__).with_name("memory_workloads.py")


def deciding(result):
    return {
        case.params["fault"]: " ".join(f"{found.id}: {found.evidence}" for found in case.findings if found.decides)
        for case in result.cases
        if not case.is_reference
    }


def test_a_guard_page_names_the_kernel_and_the_run_goes_on(tmp_path):
    result = ph.profile(WORKLOADS, params={"fault": ["racecheck", "memcheck", "none"]}, output=tmp_path / "run")
    assert [case.verdict for case in result.cases] == ["valid"] * 3 + ["invalid"] + ["valid"] * 2
    assert deciding(result)["memcheck"].startswith("memory-fault: Between guard pages, the kernel negate reads or")
    assert ph.validate(result.path, waive={"memory-fault": "known"}).cases[3].verdict == "failed"


@pytest.mark.slow
def test_each_of_the_sanitizers_tools_gives_the_source_line(tmp_path):
    result = ph.profile(WORKLOADS, sanitize=True, jobs=5, output=tmp_path / "run")
    found = deciding(result)
    assert found["none"] == ""
    assert "the kernel negate (negate.cu:8) reads or writes outside" in found["memcheck"]
    assert "negate (negate.cu:6), racecheck reports" in found["racecheck"]
    assert "negate (negate.cu:10), initcheck reports" in found["initcheck"]
    assert "negate (negate.cu:11), synccheck reports" in result.cases[-1].reason


def test_a_wrong_tail_is_found_in_a_result_of_over_2_gib():
    def wraps(x):
        result = -x
        result[2**31 :] = 0
        return result

    result = ph.versus(torch.neg, wraps, torch.randint(1, 100, (2**31 + 4096,), dtype=torch.int8, device="cuda"))
    assert result.is_right is False
    assert "elements 2147483648 to 2147487743" in repr(result)


def test_a_large_step_gets_whole_segments_whatever_blocks_are_cached():
    addresses, device = [], torch.device("cuda", 0)
    steps = SimpleNamespace(
        reset=lambda: None, step=lambda: addresses.append(torch.empty(1 << 27, device="cuda").data_ptr())
    )
    with torch.cuda.stream(torch.cuda.Stream()):  # blocks belong to a stream, so those of earlier tests play no part
        torch.cuda.empty_cache()
        torch.empty(1 << 29, device="cuda")
        left_by_a_check = torch.empty((1 << 24) + 1024, device="cuda")
        steps.step()
        FreshLayout(steps, GpuTimer(device, NsysRecorder(device)), 1 << 29).renew()
        steps.step()
    assert addresses[0] == left_by_a_check.data_ptr() + left_by_a_check.nbytes
    first, *later = (address % (1 << 21) for address in addresses)  # the wait for cleared memory may add steps
    assert (first, set(later)) == (4096, {0})
    assert len(later) >= 2
