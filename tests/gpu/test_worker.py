"""Cases that break the CUDA context which they share with others."""

import pytest

import profharness as ph

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

BREAKING = """
    @ph.workload(turn=["first", "capture", "second", "assertion", "third"], executors="eager")
    def mine(turn, device):
        x = torch.randn(1024, 1024, device=device)
        if turn == "capture":
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                x.sum().item()
        if turn == "assertion":
            x[torch.tensor([5000], device=device)].sum().item()
        return ph.Call(torch.sin, x)
"""


def test_a_failed_capture_or_a_device_assertion_fails_only_its_own_case(tmp_path, write_workloads):
    result = ph.profile(write_workloads(tmp_path / "mine.py", BREAKING), output=tmp_path / "run")
    assert [case.verdict for case in result.cases] == ["valid", "failed", "valid", "failed", "valid"]
    assert "captur" in result.cases[1].reason
    assert "assert" in result.cases[3].reason


def test_workers_side_by_side_give_the_serial_figures_and_are_no_other_users_of_the_gpu(tmp_path):
    """Eager's rmsnorm would not do, since it differs by over 2% between serial runs too."""
    options = {"executors": "eager,compile", "params": {"rows": [8192, 16384]}}
    together, serial = (
        ph.profile("silu_mul_bwd", jobs=jobs, output=tmp_path / str(jobs), **options) for jobs in (4, 1)
    )
    assert [worker.had_company for worker in ph.load(together.path).run.workers] == [True] * 4
    assert [case.verdict for case in together.cases] == ["valid"] * 4
    assert [case.checks["shared-gpu"] for case in together.cases] == [
        case.checks["shared-gpu"] for case in serial.cases
    ]
    assert [case.time_us for case in together.cases] == pytest.approx([case.time_us for case in serial.cases], rel=0.02)
