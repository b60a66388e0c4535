"""The count of the time for which the driver is still clearing freed memory."""

from types import SimpleNamespace

import pynvml
import pytest

from profharness.run import clearing
from profharness.run.turns import Turns


@pytest.fixture
def gpu(monkeypatch):
    state = SimpleNamespace(free=5e9, now=0.0)
    monkeypatch.setattr(clearing, "monotonic", lambda: state.now)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", {"GPU-1": state}.get)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda handle: handle)
    return state


@pytest.mark.parametrize(
    ("readings", "left_s"),
    [
        ([(0, 80)], 0),
        ([(0, 80), (0, 30)], 0),
        ([(0, 30), (1, 80)], 0.2),
        ([(0, 30), (1, 80), (1.15, 80)], 0.05),
        ([(0, 30), (1, 80), (2, 80)], 0),
        ([(0, 30), (1, 55), (1.05, 80)], 0.15),
        ([(0, 30), (1, 80), (1, 55)], 0.2),
        ([(0, 0), (0, 50)] * 10, 0.2),
    ],
)
def test_freed_memory_adds_up_but_never_to_more_than_is_free(gpu, readings, left_s):
    count = clearing.Clearing()
    for now, free_gb in readings:
        gpu.now, gpu.free = now, free_gb * 1e9
        count.watch("GPU-1")
    assert count.left_s == pytest.approx(left_s)


def test_a_gpu_that_does_not_tell_its_memory_holds_nobody_up(gpu, monkeypatch):
    def refuse(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", refuse)
    count = clearing.Clearing()
    count.watch("GPU-1")
    assert count.left_s == 0


def test_a_sampler_is_told_of_the_memory_of_a_worker_that_has_just_ended(gpu):
    turns = Turns()
    with turns.seat() as sampling:
        with turns.seat() as large:
            assert sampling.try_grant()
            assert large.try_grant()
            sampling.gpu_uuid = large.gpu_uuid = "GPU-1"
            sampling.request(alone=True)
            large.watch_memory()
            gpu.free += 50e9
        assert sampling.try_grant()
        assert sampling.grant(1, 15).clearing_s == pytest.approx(0.2)
