"""Whether a clock is being read by the script, or by a library for reasons of its own."""

import os
import sys
import sysconfig
from functools import cache
from types import FrameType

SourceLine = tuple[str, int]

# Timers that a script calls to time its code. Triton's autotuner calls them too, but is not listed.
_TIMERS = (
    "/triton/testing.py",
    "/timeit.py",
    "<timeit-src>",
    "/torch/utils/benchmark/",
    "/torch/_inductor/runtime/benchmarking.py",
    "/torch/_inductor/utils.py",
    "/torch/cuda/streams.py",
    "/contextlib.py",
)
_PYTEST = ("/_pytest/", "/pluggy/", "/pytest_benchmark/")  # wherever they are installed
_LIBRARIES = ("/site-packages/", "/dist-packages/", sysconfig.get_path("stdlib") + "/", "<frozen ", *_PYTEST)
_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + "/"  # noqa: PTH120 (start-up stays light)


@cache
def _owner(file: str, package: str) -> str:
    if any(part in file for part in _TIMERS):
        return "timer"
    main = getattr(sys.modules.get("__main__"), "__package__", None) or ""
    if package and package == main.partition(".")[0]:  # `python -m` on an installed benchmark
        return "script"
    return "library" if file.startswith(_OURS) or any(part in file for part in _LIBRARIES) else "script"


def script_stack(frame: FrameType | None) -> tuple[tuple[SourceLine, ...], tuple[SourceLine, ...]] | None:
    """Return the timer's frames and the script's, innermost first, or None if a library is reading the clock."""
    timer: list[SourceLine] = []
    script: list[SourceLine] = []
    while frame:
        file = frame.f_code.co_filename
        owner = _owner(file, (frame.f_globals.get("__package__") or "").partition(".")[0])
        if owner == "library" and not script:
            return None
        if owner == "script" or not script:
            (script if owner == "script" else timer).append((file, frame.f_lineno))
        frame = frame.f_back
    return (tuple(timer), tuple(script)) if script else None
