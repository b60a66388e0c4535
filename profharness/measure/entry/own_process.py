"""What each process that runs a workload does first."""

import _thread
import ctypes
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from profharness.measure import forks
from profharness.measure.timing import cuda_driver
from profharness.model.errors import SetupError


def set_up_process() -> None:
    """Make the process safe for a workload to fork, and to print in. Its output is a log, so that is UTF-8."""
    forks.adopt_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def open_gpu_meanwhile(device: str) -> None:
    """Have a thread make the CUDA context that torch will use, which takes half a second. torch reports any failure."""

    def open_gpu(index: int) -> None:
        handle = ctypes.c_int()
        with suppress(OSError, SetupError):
            cuda_driver.call("cuInit", 0)
            cuda_driver.call("cuDeviceGet", ctypes.byref(handle), index)
            cuda_driver.call("cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), handle)

    if "torch" not in sys.modules and (index := device.removeprefix("cuda:")).isdecimal():
        _thread.start_new_thread(open_gpu, (int(index),))


@contextmanager
def importing_torch() -> Iterator[None]:
    """Importing torch makes little garbage, and looking for it would take a tenth of the time."""
    gc.disable()
    yield
    gc.freeze()  # a collection in a fork would copy every page
    gc.enable()
