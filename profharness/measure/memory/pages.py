"""GPU memory with unmapped addresses on both sides, so that a kernel which reaches past it is stopped."""

import ctypes
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

from profharness.measure.timing.cuda_driver import call
from profharness.model.errors import SetupError

_PINNED, _ON_DEVICE, _READ_WRITE = 1, 1, 3
_Size = ctypes.c_size_t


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


def _properties(index: int) -> _Properties:
    return _Properties(type=_PINNED, location=_Location(_ON_DEVICE, index))


@cache
def _page_bytes(index: int) -> int:
    size = _Size()
    call("cuMemGetAllocationGranularity", ctypes.byref(size), ctypes.byref(_properties(index)), 0)
    return size.value


class _Pages:
    """The memory is unmapped when the last tensor in it is freed."""

    def __init__(self, least_bytes: int, index: int) -> None:
        page, handle = _page_bytes(index), ctypes.c_uint64()
        size = -(-least_bytes // page) * page
        self._reserved, self._size, self._page, self._is_mapped = ctypes.c_uint64(), size, page, False
        call("cuMemAddressReserve", ctypes.byref(self._reserved), _Size(size + 2 * page), _Size(0), _Size(0), _Size(0))
        start = ctypes.c_uint64(self._reserved.value + page)
        call("cuMemCreate", ctypes.byref(handle), _Size(size), ctypes.byref(_properties(index)), _Size(0))
        try:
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
                call("cuMemUnmap", ctypes.c_uint64(self._reserved.value + self._page), _Size(self._size))
            call("cuMemAddressFree", self._reserved, _Size(self._size + 2 * self._page))


def guarded_bytes(least_bytes: int, device: torch.device) -> Tensor:
    """Return whole pages as a tensor of bytes."""
    return torch.as_tensor(_Pages(least_bytes, device.index), device=device)
