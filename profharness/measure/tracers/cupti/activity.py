"""Attaching CUPTI to this process, and collecting its activity records.

`cupti-python` would make an object of each record, which costs 40 to 100 us with its fields, several times what the
launch did. So the buffers are taken from the library itself, and read as arrays with `cupti-python`'s layouts.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import CDLL, CFUNCTYPE, POINTER, addressof, byref, c_size_t, c_uint8, c_uint32, c_void_p
from typing import Any

import numpy as np
import torch
from cupti import cupti

from profharness.model.errors import SetupError

Kind = cupti.ActivityKind
Records = dict[int, np.ndarray]
"""The records of each kind, as a structured array."""


def _layout(record: str) -> Any:
    """Return the newest layout of a kind of record, which is the one that CUPTI writes. Their names are numbered."""
    found = filter(None, (re.fullmatch(rf"activity_{record}(\d*)_dtype", name) for name in dir(cupti)))
    return getattr(cupti, max(found, key=lambda match: int(match[1] or 0))[0])


_LAYOUTS = {
    Kind.RUNTIME: _layout("api"),
    Kind.DRIVER: _layout("api"),
    Kind.CONCURRENT_KERNEL: _layout("kernel"),
    Kind.MEMSET: _layout("memset"),
    Kind.MEMCPY: _layout("memcpy"),
    Kind.MEMCPY2: _layout("memcpy_pto_p"),
    Kind.CUDA_EVENT: _layout("cuda_event"),
    Kind.SYNCHRONIZATION: _layout("synchronization"),
    Kind.STREAM: _layout("stream"),
}
# torch makes these calls several times for each launch. They would be four fifths of all records, and slow the host.
_UNWANTED_RUNTIME_CALLS = ("cudaGetDevice_v3020", "cudaGetLastError_v3020")
_UNWANTED_DRIVER_CALLS = ("cuDevicePrimaryCtxGetState",)
_BUFFER_BYTES = 4 << 20  # about 50,000 records, so that a step is seldom interrupted for a new buffer
_LIBRARY = CDLL(f"libcupti.so.{str(torch.version.cuda).partition('.')[0]}")  # torch has loaded it


class Collector:
    def __init__(self) -> None:
        self._lent: dict[int, np.ndarray] = {}
        self._filled: list[tuple[np.ndarray, int]] = []

    def lend(self) -> int:
        """Return the address of a new buffer, which is all zeros."""
        buffer = np.zeros(_BUFFER_BYTES, np.uint8)
        self._lent[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def take_back(self, address: int, used: int) -> None:
        """Keep a buffer to read later, since CUPTI may return it in the middle of a step."""
        if (buffer := self._lent.pop(address, None)) is not None:
            self._filled.append((buffer, used))

    def records(self) -> Records:
        """Wait for the GPU, and return every record since CUPTI was attached."""
        _flush()
        parts = {kind: [np.empty((0, layout.itemsize), np.uint8)] for kind, layout in _LAYOUTS.items()}
        while self._filled:
            buffer, used = self._filled.pop()
            offsets = _offsets_of_records(buffer, used)
            kinds = buffer.view(np.int32)[offsets // 4]
            for kind, layout in _LAYOUTS.items():
                rows = np.lib.stride_tricks.sliding_window_view(buffer, layout.itemsize)
                parts[kind].append(rows[offsets[kinds == kind]])
        return {kind: np.concatenate(parts[kind]).view(layout)[:, 0] for kind, layout in _LAYOUTS.items()}

    def forget(self) -> None:
        self._filled.clear()

    def dropped(self) -> int:
        """Return how many records CUPTI had no room for."""
        count = c_size_t()
        cupti.activity_get_num_dropped_records(0, 0, addressof(count))
        return count.value


_collector = Collector()


@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))  # type: ignore[untyped-decorator]
def _on_request(address: Any, size: Any, most_records: Any) -> None:
    address[0], size[0], most_records[0] = _collector.lend(), _BUFFER_BYTES, 0


@CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)  # type: ignore[untyped-decorator]
def _on_completion(context: int, stream: int, address: int, size: int, used: int) -> None:
    _collector.take_back(address, used)


def _offsets_of_records(buffer: np.ndarray, used: int) -> np.ndarray:
    record, addresses = c_void_p(), []
    arguments = c_void_p(buffer.ctypes.data), c_size_t(used), byref(record)
    while _LIBRARY.cuptiActivityGetNextRecord(*arguments) == 0:
        addresses.append(record.value)
    return np.array(addresses, np.int64) - buffer.ctypes.data


def _flush() -> None:
    with suppress(RuntimeError):  # the earlier records are sound, even if a case has broken the context
        torch.cuda.synchronize()
    cupti.activity_flush_all(cupti.ActivityFlag.FLUSH_FORCED)


def _attach() -> None:
    cupti.check_status(_LIBRARY.cuptiActivityRegisterCallbacks(_on_request, _on_completion))
    size, is_zeroed = c_size_t(1), c_uint8(1)
    cupti.activity_set_attribute(cupti.ActivityAttribute.ATTR_ZEROED_OUT_BUFFER, addressof(size), addressof(is_zeroed))
    for kind in _LAYOUTS:
        cupti.activity_enable_and_dump(kind)  # which also lists the streams that exist already
    for name in _UNWANTED_RUNTIME_CALLS:
        cupti.activity_enable_runtime_api(cupti.runtime_api_trace_cbid[name], 0)
    for name in _UNWANTED_DRIVER_CALLS:
        cupti.activity_enable_driver_api(cupti.driver_api_trace_cbid[name], 0)


@contextmanager
def collecting() -> Iterator[Collector]:
    """Attach CUPTI. On the way out, detach it, which gives the host its speed of launching back."""
    try:
        _attach()
    except cupti.cuptiError as error:
        raise SetupError(f"CUPTI could not attach to this process, as when another profiler has: {error}") from None
    try:
        yield _collector
    finally:
        for kind in _LAYOUTS:
            cupti.activity_disable(kind)
        _flush()
        cupti.finalize()
        _collector.forget()
