"""What a thread is doing, found by looking at its stack from another thread."""

import linecache
import random
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from time import CLOCK_MONOTONIC, clock_gettime_ns
from traceback import walk_stack
from types import CodeType, FrameType

_EVERY_S = 5e-4
_SWITCH_S = 1e-4  # Python's own 5 ms would charge plain Python to whichever operator releases the GIL next
_LIBRARIES = {
    "data loader": r"torch\.utils\.data|torchdata|webdataset|accelerate\.data_loader",
    "logging": r"logging|tqdm|rich|wandb|(torch\.utils\.)?tensorboardX?|mlflow|.*\.loggers",
    "optimizer": r"torch\.(optim|nn\.utils\.clip_grad|amp\.grad_scaler)",
    "backward pass": r"torch\.autograd\.graph",
    "forward pass": r"torch\.nn\.modules\.module",
}
"""The outermost frame in one of these modules decides, so a transform that a dataset calls belongs to the loader."""
_OWN_LOADER = re.compile(r"_?(get|next|load|fetch|sample|read|make)_\w*(batch|data)(es)?")
_PLUMBING = re.compile(r"(torch|profharness\.(measure|model))\b")
_Place = tuple[str, str, int, str]


def now_us() -> float:
    """Return the time of the samples' clock. An audit replaces `perf_counter` and its like with slower ones."""
    return clock_gettime_ns(CLOCK_MONOTONIC) / 1e3


@cache
def _described(module: str, file: str, function: str) -> tuple[str | None, bool]:
    """Return what a function's activity is, if it has one, and whether it is worth naming as a place."""
    activity = next((name for name, parts in _LIBRARIES.items() if re.match(rf"({parts})\b", module)), None)
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    is_place = not (activity or is_standard or _PLUMBING.match(module) or "<eval_with_key>" in file)
    return activity or ("data loader" if _OWN_LOADER.fullmatch(function) else None), is_place


def _module_of(frame: FrameType) -> str:
    """Return the name of a frame's module. Its path would not do, since users name folders after libraries too."""
    return str(getattr(frame.f_globals.get("__spec__"), "name", None) or frame.f_globals.get("__name__", ""))


def _function_of(code: CodeType) -> str:
    return str(getattr(code, "co_qualname", code.co_name)).partition(".<locals>")[0]


def _place_of(frame: FrameType | None) -> _Place:
    activity, place, is_in_closure = "other Python", None, False
    # The stack is copied first, because its thread goes on as soon as this one has held the GIL for a moment.
    stack = [(_module_of(outer), outer.f_code, line) for outer, line in walk_stack(frame)] if frame else []
    for module, code, line in stack:
        own_activity, is_place = _described(module, code.co_filename, code.co_name)
        # Lightning and LBFGS run the whole step within the optimizer's, as a closure.
        is_in_closure |= "closure" in code.co_name or activity.endswith(" pass")
        if own_activity and not (own_activity == "optimizer" and is_in_closure):
            activity = own_activity
        if is_place and not place:
            place = code.co_filename, line or code.co_firstlineno, _function_of(code)
    return activity, *(place or ("", 0, ""))


class StackSampler:
    def __init__(self) -> None:
        self._places: dict[_Place, int] = {}
        self._stopped = threading.Event()
        self.samples: list[tuple[float, int]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Sample the calling thread."""
        thread = threading.Thread(target=self._sample, args=[threading.get_ident()], daemon=True)
        switch_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_S)
        thread.start()
        try:
            yield
        finally:
            self.stop()
            thread.join()
            sys.setswitchinterval(switch_s)

    def stop(self) -> None:
        self._stopped.set()

    def _sample(self, thread: int) -> None:
        jitter = random.Random(0)  # a fixed pause could fall in step with the loop
        while not self._stopped.wait(jitter.uniform(0, 2 * _EVERY_S)):
            moment_us, place = now_us(), _place_of(sys._current_frames().get(thread))
            self.samples.append((moment_us, self._places.setdefault(place, len(self._places))))

    def places(self) -> list[dict[str, object]]:
        """Return the places that the samples refer to. Their folders, which hold users' names, are left out."""
        found: list[dict[str, object]] = []
        for activity, file, line, function in list(self._places):
            prints = activity == "other Python" and linecache.getline(file, line).lstrip().startswith("print(")
            where = f"{Path(file).name}:{line}" if file else ""
            found.append({"activity": "logging" if prints else activity, "line": where, "function": function})
        return found
