"""The executors, by name. On a command line one is `NAME` or `NAME:option=value:flag`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import torch

from profharness.measure.executors import dynamo, nvfuser, thunder
from profharness.measure.step.params import guess
from profharness.measure.tracebacks import summarise
from profharness.model.errors import unknown_name
from profharness.model.executor import Executor, Wrapped
from profharness.model.request.spec import REFERENCE
from profharness.model.stored.evidence import Proof

DEFAULTS = (REFERENCE, "compile", "thunder")
EAGER = Executor(REFERENCE, lambda fn, device: Wrapped(fn), "plain PyTorch, and the reference for accuracy")
_CUDAGRAPH = Executor(
    "cudagraph",
    lambda fn, device: Wrapped(fn, lambda _: Proof(promises=["cuda-graphs"]), replayed=True),
    "eager's kernels, replayed as one CUDA graph",
    missing=lambda device: None if device.type == "cuda" else "CUDA graphs need a GPU",
)


def _plugged_in(entry: EntryPoint) -> Executor:
    """Load another package's executor. If that fails it counts as missing, and the other executors still work."""
    try:
        executor = entry.load()
        if not isinstance(executor, Executor):
            raise TypeError("it is not a profharness.Executor")
    except Exception as error:
        problem = f"{entry.value} could not be loaded ({summarise(error)})"
        return Executor(entry.name, EAGER.wrap, missing=lambda device: problem)
    return executor


@cache
def registry() -> dict[str, Executor]:
    own = {
        executor.name: executor
        for executor in (EAGER, *dynamo.EXECUTORS, _CUDAGRAPH, *thunder.EXECUTORS, nvfuser.EXECUTOR)
    }
    others = (entry for entry in entry_points(group="profharness.executors") if entry.name not in own)
    return own | {entry.name: _plugged_in(entry) for entry in others}


def is_registered(text: str) -> bool:
    return text.partition(":")[0] in registry()


def why_missing(text: str, device: torch.device) -> str | None:
    """Import an executor's libraries in the way that they need, and return why it cannot run. A variant always can."""
    return choose(text)[0].missing(device) if is_registered(text) else None


def choose(text: str) -> tuple[Executor, dict[str, Any]]:
    name, *settings = text.split(":")
    executor = registry()[name]
    options = dict(executor.options)
    for setting in settings:
        option, equals, value = setting.partition("=")
        if option not in options:
            raise unknown_name(f"option of {name}", option, options)
        options[option] = guess(value) if equals else True
    return executor, options
