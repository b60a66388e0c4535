"""GPU memory with unmapped addresses on both sides, so that a kernel which reaches past it is stopped.

Another process can map such memory too. Unlike torch's own way to share it, that needs no file in /dev/shm.
"""

import ctypes
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

from profharness.measure.timing.cuda_driver import call
from profharness.model.errors import SetupError

_PINNED, _ON_DEVICE, _READ_WRITE, _BY_DESCRIPTOR = 1, 1, 3, 1
_Size = ctypes.c_size_t
# A kernel with long strides is up to 3% slower on a large block that is aligned only to a page than on cudaMalloc's.
_MOST_ALIGNMENT = 1 << 25


class _Location(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("id", ctypes.c_int)]


class _Properties(ctypes.Structure):
    """The driver's `CUmemAllocationProp`."""

    _fields_ = [
        ("type", ctypes.c_int),
        ("handle_types", ctypes.c_int),
        ("location", _Location),
        ("win32_metadata", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    ]


class _Access(ctypes.Structure):
    _fields_ = [("location", _Location), ("flags", ctypes.c_int)]


def _properties(index: int, handle_types: int = 0) -> _Properties:
    return _Properties(type=_PINNED, handle_types=handle_types, location=_Location(_ON_DEVICE, index))


def _new_memory(size: int, index: int, handle_types: int) -> ctypes.c_uint64:
    handle, properties = ctypes.c_uint64(), _properties(index, handle_types)
    for is_last in (False, True):
        try:
            call("cuMemCreate", ctypes.byref(handle), _Size(size), ctypes.byref(properties), _Size(0))
            break
        except SetupError as error:
            if "OUT_OF_MEMORY" not in str(error):
                raise
            if is_last:
                raise torch.OutOfMemoryError(f"The GPU is out of memory for a block of {size} bytes.") from None
            torch.cuda.empty_cache()
    return handle


@cache
def _page_bytes(index: int) -> int:
    size = _Size()
    call("cuMemGetAllocationGranularity", ctypes.byref(size), ctypes.byref(_properties(index)), 0)
    return size.value


class _Pages:
    """The memory is unmapped when the last tensor in it is freed."""

    def __init__(self, least_bytes: int, index: int, *, is_shared: bool = False, descriptor: int | None = None) -> None:
        page, handle = _page_bytes(index), ctypes.c_uint64()
        size = -(-least_bytes // page) * page
        margin = max(page, min(1 << size.bit_length() - 1, _MOST_ALIGNMENT))
        self._reserved, self._size, self._margin, self._is_mapped = ctypes.c_uint64(), size, margin, False
        call("cuMemAddressReserve", ctypes.byref(self._reserved), *map(_Size, (size + 2 * margin, margin, 0, 0)))
        start = ctypes.c_uint64(self._reserved.value + margin)
        if descriptor is None:
            handle = _new_memory(size, index, _BY_DESCRIPTOR if is_shared else 0)
        else:
            call("cuMemImportFromShareableHandle", ctypes.byref(handle), ctypes.c_void_p(descriptor), _BY_DESCRIPTOR)
        self.descriptor = ctypes.c_int(descriptor or 0)
        try:
            if is_shared and descriptor is None:
                call("cuMemExportToShareableHandle", ctypes.byref(self.descriptor), handle, _BY_DESCRIPTOR, _Size(0))
            call("cuMemMap", start, _Size(size), _Size(0), handle, _Size(0))
        finally:
            call("cuMemRelease", handle)  # the mapping keeps the memory alive
        self._is_mapped = True
        call(
            "cuMemSetAccess",
            start,
            _Size(size),
            ctypes.byref(_Access(_Location(_ON_DEVICE, index), _READ_WRITE)),
            _Size(1),
        )
        self.__cuda_array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (start.value, False), "version": 2}

    def __del__(self) -> None:
        with suppress(SetupError):  # after an illegal access, the driver refuses every call
            call("cuCtxSynchronize")
            if self._is_mapped:
                call("cuMemUnmap", ctypes.c_uint64(self._reserved.value + self._margin), _Size(self._size))
            call("cuMemAddressFree", self._reserved, _Size(self._size + 2 * self._margin))


def guarded_bytes(least_bytes: int, device: torch.device) -> Tensor:
    """Return whole pages as a tensor of bytes."""
    return torch.as_tensor(_Pages(least_bytes, device.index), device=device)


def shared_bytes(size: int, device: torch.device, descriptor: int | None) -> tuple[Tensor, int]:
    """Return new memory or that of another process's descriptor, as a tensor of bytes and as a descriptor."""
    pages = _Pages(size, device.index, is_shared=True, descriptor=descriptor)
    return torch.as_tensor(pages, device=device)[:size], pages.descriptor.value
