"""Finding the kernel that is to blame, by looking after every launch. CUPTI calls back for any library's launches."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch

from profharness.measure.internals import demangled
from profharness.measure.timing.cuda_driver import call
from profharness.model.errors import SetupError

_DRIVER_API, _ON_EXIT = 1, 1


class _CallbackData(ctypes.Structure):
    """The start of CUPTI's `CUpti_CallbackData`."""

    _fields_ = [
        ("site", ctypes.c_int),
        ("function", ctypes.c_char_p),
        ("parameters", ctypes.c_void_p),
        ("returned", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
    ]


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(_CallbackData))


@contextmanager
def first_culprit(has_done_damage: Callable[[], bool]) -> Iterator[list[str]]:
    """Yield a list that gets the name of the first kernel after which the context is broken, or damage is seen.

    It stays empty if another tool has CUPTI's callbacks, as nsys has. The function must launch no kernel itself.
    """
    found: list[str] = []

    def after_call(user: object, domain: int, number: int, pointer: "ctypes._Pointer[_CallbackData]") -> None:
        data = pointer.contents
        if found or data.site != _ON_EXIT or not data.function.startswith((b"cuLaunch", b"cuGraphLaunch")):
            return
        if torch.cuda.is_current_stream_capturing():
            return
        is_kernel = b"Kernel" in data.function and data.symbol
        name = demangled(data.symbol.decode()) if is_kernel else "in a CUDA graph"
        try:
            call("cuCtxSynchronize")
            if has_done_damage():
                found.append(name)
        except SetupError:
            found.append(name)

    callback, subscriber, library = _Callback(after_call), ctypes.c_void_p(), None
    with suppress(OSError):
        library = ctypes.CDLL(f"libcupti.so.{str(torch.version.cuda).partition('.')[0]}")
    if library is None or library.cuptiSubscribe(ctypes.byref(subscriber), callback, None):
        yield found
        return
    library.cuptiEnableDomain(1, subscriber, _DRIVER_API)
    try:
        yield found
    finally:
        library.cuptiUnsubscribe(subscriber)
