"""How much of a GPU's memory a case of `score` needs. A run on meta tensors shows that before any is allocated."""

import json
import os
import signal
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from profharness.measure.internals import LightDispatchMode, has_dynamo, operator_schema, tensors_in
from profharness.measure.memory.guards import MOST_COMPUTED
from profharness.measure.scoring.formats import draw
from profharness.measure.scoring.formats.problem import Problem
from profharness.measure.step.tensors import LARGE_BYTES, is_dense, named_tensors
from profharness.measure.turn import release_spare_memory

Reserve = Callable[[int], object]
"""Waits until that many bytes of the GPU are set aside for the case."""

MOST_DEFERRED_BYTES = 1 << 28
"""How much of the timed steps' results a judge keeps, to compare them once the candidate's turn is over."""
_CHECKED_STEPS = 25
_MOST_OPERATORS = 600  # a recurrent layer has many thousands on meta tensors, and its first show its size
_MOST_CPU_S, _MOST_S = 3, 60
_HEADROOM = 1.15
_UNKNOWN_BYTES = 4 * 10**9


class Sizes(NamedTuple):
    arguments: int
    weights: int
    outputs: int
    peak: int
    """The most that the reference allocates at once, with its outputs and its workspaces."""
    guarded: int
    """The first tensors that it computes, which all stay allocated while they are between guards."""

    @property
    def needed_bytes(self) -> int:
        """Both sides have the weights. Only if its tensors are small does a case keep more copies and spare memory."""
        lean = 2 * self.weights + 2 * self.arguments + max(self.outputs, self.guarded) + self.peak
        copies = min(2 * (self.arguments + self.outputs + self.peak), 2 * LARGE_BYTES)
        return int(_HEADROOM * lean) + copies + min(_CHECKED_STEPS * self.outputs, MOST_DEFERRED_BYTES)


class _Enough(Exception):
    pass


class _Allocations(LightDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.live = self.peak = self.guarded = self._operators = 0

    def _free(self, size: int) -> None:
        self.live -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, schema = func(*args, **(kwargs or {})), operator_schema(func)
        if schema.is_view or schema.mutated:
            return result
        for tensor in tensors_in(result):
            self.live += tensor.nbytes
            self.guarded += tensor.nbytes if self._operators < MOST_COMPUTED else 0
            weakref.finalize(tensor.untyped_storage(), self._free, tensor.nbytes)
        workspace = _bytes_of([args[0], result]) if "convolution" in schema.name else 0  # cuDNN transposes both
        self.peak, self._operators = max(self.peak, self.live + workspace), self._operators + 1
        if self._operators > _MOST_OPERATORS:
            raise _Enough
        return result


def _bytes_of(value: Any) -> int:
    return sum(tensor.nbytes for _, tensor in named_tensors(value, "") if is_dense(tensor) or tensor.is_meta)


def _on_meta(problem: Problem) -> Sizes:
    problem.device = torch.device("meta")
    with problem.device, torch.no_grad():
        inputs, function = problem.inputs(0), problem.reference()
        output: Tensor | None = None
        with _Allocations() as allocations, suppress(_Enough):
            output = function(*inputs)
    return Sizes(_bytes_of(inputs), _bytes_of(function), _bytes_of(output), allocations.peak, allocations.guarded)


def estimate(problem: Problem) -> Sizes | None:
    """The run is made in a fork, where it can neither use the GPU nor leave a meta tensor in the problem's caches."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        child = os.fork()
    if not child:
        try:
            signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_S)
            signal.alarm(_MOST_S)
            os.write(writing, json.dumps(_on_meta(problem)).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return Sizes(*json.loads(text)) if text else None


def needed_bytes(problem: Problem) -> int:
    """Return the estimate, or else what the size of the problem's arguments suggests.

    Meta tensors need Dynamo, which takes seconds to import. A run of a few cases goes without it.
    """
    if sizes := estimate(problem) if has_dynamo() else None:
        return sizes.needed_bytes
    size = _bytes_of(draw(problem, 0))
    release_spare_memory()
    return max(Sizes(size, 0, size, 2 * size, size).needed_bytes, _UNKNOWN_BYTES)
