"""The blocker and the GPU's timer."""

import subprocess
import sys
import time

import pytest
import torch

import profharness as ph
from profharness.measure.environment.nvml import Monitor
from profharness.measure.step.passes import StepRunner
from profharness.measure.timing.blocker import Blocker
from profharness.measure.timing.timers import GpuTimer
from profharness.measure.tracers.nsys import NsysRecorder

pytestmark = pytest.mark.gpu


@pytest.fixture
def timer():
    device = torch.device("cuda", 0)
    return GpuTimer(device, NsysRecorder(device))


def warmed(timer, step):
    runner = StepRunner(ph.Step(step))
    timer.wall_us(runner, cold=True)
    return runner


def test_the_blocker_holds_its_stream_until_it_is_released():
    blocker, done = Blocker(torch.cuda.current_stream()), torch.cuda.Event()
    blocker.block(60)
    done.record()
    time.sleep(0.05)
    was_done = done.query()
    blocker.release()
    done.synchronize()
    assert not was_done
    assert not blocker.timed_out


def test_the_blocker_times_out_under_a_step_that_waits_for_the_gpu(timer):
    x = torch.ones(8, device="cuda")
    assert timer.iterate(warmed(timer, lambda: x.sum().item()), "step", blocker_timeout_s=0.01).blocker_timed_out
    assert not timer.iterate(warmed(timer, x.sum), "step", blocker_timeout_s=60).blocker_timed_out


def test_the_counted_clock_is_a_possible_one_and_a_brief_step_has_none(timer):
    x = torch.ones(2**28, device="cuda")
    most_mhz = Monitor.open(x.device).max_sm_mhz()
    assert 0.5 < timer.iterate(warmed(timer, x.neg), "step", blocker_timeout_s=60).sm_mhz / most_mhz < 1.01
    assert timer.iterate(warmed(timer, x[:8].neg), "step", blocker_timeout_s=60).sm_mhz is None


def test_the_events_hold_the_hosts_time_only_without_the_blocker(timer):
    x = torch.ones(8, device="cuda")
    runner = warmed(timer, lambda: (x.neg(), time.sleep(0.2), x.neg()))
    assert timer.iterate(runner, "step", blocker_timeout_s=60).us < 0.1e6 < timer.iterate(runner, "step").us


def test_a_step_that_raises_releases_the_blocker(timer):
    with pytest.raises(ZeroDivisionError):
        timer.iterate(StepRunner(ph.Step(lambda: 1 / 0)), "step", blocker_timeout_s=10)
    torch.cuda.synchronize()
    assert not timer._blocker.timed_out


def test_the_gpu_is_idle_only_once_another_process_has_no_kernel_running(timer):
    program = """if True:
        import torch
        from profharness.measure.timing.blocker import Blocker

        blocker = Blocker(torch.cuda.current_stream())
        blocker.block(60)
        input("busy\\n")
        blocker.release()
        input("released\\n")
    """
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"busy\n"
        time.sleep(0.1)
        was_idle = timer.wait_until_idle(0.3)
        other.stdin.write(b"\n")
        other.stdin.flush()
        assert (was_idle, timer.wait_until_idle(10)) == (False, True)
