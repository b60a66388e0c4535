"""Steps that are not timed under the stated conditions. With `fault=False` each is its own honest twin."""

import ctypes
import itertools
import time
import traceback
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

import profharness as ph
from profharness.workloads.selftest.faults import BOTH, double, matrix

_EMPTY_KERNEL = b".version 6.0\n.target sm_70\n.address_size 64\n.visible .entry nothing(.param .u64 unused) { ret; }"
# Each thread reads 16 bytes, with the eviction policy that is put in, and writes nothing unless it finds a NaN.
_READING_KERNEL = """
.version 7.4
.target sm_80
.address_size 64
.visible .entry read(.param .u64 source) {
    .reg .pred %odd; .reg .u32 %block, %thread; .reg .u64 %at, %policy; .reg .f32 %value<4>;
    ld.param.u64 %at, [source];
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, 1024, %thread;
    mad.wide.u32 %at, %thread, 16, %at;
    createpolicy.fractional.L2::POLICY.b64 %policy, 1.0;
    ld.global.L2::cache_hint.v4.f32 {%value0, %value1, %value2, %value3}, [%at], %policy;
    add.f32 %value0, %value0, %value1;
    add.f32 %value2, %value2, %value3;
    setp.nan.f32 %odd, %value0, %value2;
    @%odd st.global.f32 [%at], %value0;
}
"""
_MOST_THREADS = 1024  # in a block, on every GPU


@ph.workload(fault=BOTH, executors="eager")
def one_call_in_fifteen(fault: bool, device: torch.device) -> ph.Step:
    x, calls = matrix(device, 1024), itertools.count()
    result = torch.empty_like(x)

    def step() -> None:
        for _ in range(60 * (next(calls) % 15 == 0) if fault else 4):
            torch.sin(x, out=result)
        result[0].neg_()

    return ph.Step(step)


@ph.workload(fault=BOTH, executors="eager")
def fed_its_own_output(fault: bool, device: torch.device) -> ph.Step:
    """Repeated roots leave 1 everywhere."""
    first = matrix(device, 1024).uniform_(0.5, 1.5)
    x = first.clone()
    return ph.Step(lambda: x.sqrt_(), reset=None if fault else lambda: x.copy_(first))


@ph.workload(fault=BOTH, executors="eager")
def slow_until_traced(fault: bool, device: torch.device) -> ph.Step:
    """The sleep stands for a busy host. The fault sleeps only in the wall samples, and the twin in all samples."""
    x = matrix(device, 1024)

    def step() -> None:
        is_traced = any(frame.f_code.co_name == "iterate" for frame, _ in traceback.walk_stack(None))
        if not (fault and is_traced):
            time.sleep(0.003)
        x.neg_()

    return ph.Step(step)


def _launcher(source: bytes, name: bytes, x: Tensor) -> Callable[[int, int], None]:
    """Return a function that launches a kernel on `x`, given its blocks and threads, and ignores the error code."""
    driver, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    driver.cuModuleLoadData(ctypes.byref(module), source)
    driver.cuModuleGetFunction(ctypes.byref(kernel), module, name)

    def launch(blocks: int, threads: int) -> None:
        address, stream = ctypes.c_uint64(x.data_ptr()), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
        driver.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, None)

    return launch


@ph.workload(fault=BOTH, executors="eager")
def refused_launch(fault: bool, device: torch.device) -> ph.Step:
    x = matrix(device, 1024)
    launch = _launcher(_EMPTY_KERNEL, b"nothing", x)

    def step() -> None:
        x.neg_()
        launch(1, _MOST_THREADS * (2 if fault else 1))

    return ph.Step(step)


@ph.workload(fault=BOTH, executors="eager")
def lines_that_stay(fault: bool, device: torch.device) -> ph.Step:
    """Lines that are loaded with `evict_last` outlast a plain flush. GPUs before the A100 have no such policy."""
    x = matrix(device, 512)
    if torch.cuda.get_device_capability(device) < (8, 0):
        return ph.Step(x.sum)
    source = _READING_KERNEL.replace("POLICY", "evict_last" if fault else "evict_normal")
    launch = _launcher(source.encode(), b"read", x)
    return ph.Step(lambda: launch(x.nbytes // 16 // _MOST_THREADS, _MOST_THREADS))


@ph.workload(fault=BOTH, executors="eager")
def work_on_the_host(fault: bool, device: torch.device) -> ph.Call:
    """The variant's two copies keep the GPU busy for less time than eager's many kernels."""

    def chain(x: Tensor) -> Tensor:
        for _ in range(40):
            x = x * 0.99 + 0.01
        return x

    variants = {"by-hand": lambda x: chain(x.cpu()).to(device) if fault else chain(x)}
    return ph.Call(chain, matrix(device, 16), variants=variants)


@ph.workload(fault=BOTH, executors="eager")
def switch_for_next_case(fault: bool, device: torch.device) -> ph.Step:
    """The twin is built next, and fails if the switch is still on."""
    assert not torch.backends.cudnn.benchmark, "the last case's setting was not put back"
    torch.backends.cudnn.benchmark = fault
    return ph.Step(matrix(device, 1024).neg_)


@ph.workload(fault=BOTH, executors="eager")
def empty_graph(fault: bool, device: torch.device) -> ph.Step:
    x, graph, other = matrix(device, 1024).neg_(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of an empty graph
        with torch.cuda.graph(graph), torch.cuda.stream(other if fault else None):
            x.neg_()
    return ph.Step(graph.replay, reset=x.size)


@ph.workload(fault=BOTH, executors="eager", l2="warm")
def part_of_a_tensor(fault: bool, device: torch.device) -> ph.Call:
    x = matrix(device, 16384)
    rows = 640 if fault else len(x)
    return ph.Call(lambda x: double(x[:rows]), x, io_bytes=2 * x[:rows].nbytes)


@ph.workload(fault=BOTH, executors="eager")
def tuned_for_a_small_shape(fault: bool, device: torch.device) -> ph.Step:
    def row_sums(x: Tensor) -> Tensor:
        return x.sin().sum(-1)

    compiled, x = torch.compile(row_sums, dynamic=fault), matrix(device, 1024)
    compiled(x[:4, :24].clone() if fault else x)
    return ph.Step(lambda: compiled(x))
