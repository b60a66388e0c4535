"""Finding compiled libraries that may tune themselves. Such a library uses CUDA and reads a clock."""

import mmap
import re
import sys
from contextlib import suppress
from pathlib import Path

# These tune only when a setting of torch's or their Python code tells them to, and the turns see both.
_TORCHS_PACKAGES = ("torch", "torchaudio", "torchvision", "triton")
_KNOWN_PACKAGES = (*_TORCHS_PACKAGES, "nvidia", "cuda", "cupti", "cudnn", "nvtx", "nvfuser", "nvfuser_direct")
_KNOWN_FILE = re.compile(
    r"lib(cu(da|dnn|blas|fft|file|pti|rand|solver|sparse)|nccl|nv(f_|fuser|idia|JitLink|jpeg|rtc|shmem))"
    r"|cuda_utils|__triton_launcher"
)
_HOST_CLOCKS = (b"clock_gettime", b"gettimeofday", b"_ZNSt6chrono")
_WAITS = (b"DeviceSynchronize", b"CtxSynchronize", b"StreamSynchronize", b"EventSynchronize", b"_synchronize")
_MAPPED_CODE = re.compile(r"^\S+ r-xp \S+ \S+ \S+ +(/.*)$", re.MULTILINE)


def _loaded() -> set[str]:
    return set(_MAPPED_CODE.findall(Path("/proc/self/maps").read_text(errors="surrogateescape")))


def _may_tune(file: str) -> bool:
    folders = (folder for name in _KNOWN_PACKAGES for folder in getattr(sys.modules.get(name), "__path__", ()))
    if _KNOWN_FILE.match(Path(file).name) or any(Path(file).is_relative_to(Path(one).resolve()) for one in folders):
        return False
    with suppress(OSError), Path(file).open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as code:

        def has(*names: bytes) -> bool:
            return any(code.find(name) >= 0 for name in names)

        # torch's headers bring the host's clock into most extensions, but it times nothing without a wait for the GPU.
        return has(b"libcuda") and (has(b"EventElapsedTime") or (has(*_WAITS) and has(*_HOST_CLOCKS)))
    return False


class NativeTuners:
    """Make this before any of the user's code runs. What is loaded by then belongs to torch or to the tracer."""

    def __init__(self) -> None:
        self._seen, self._has_found = _loaded(), False

    def may_be_loaded(self) -> bool:
        if not self._has_found:
            new = _loaded() - self._seen
            self._seen, self._has_found = self._seen | new, any(map(_may_tune, new))
        return self._has_found
