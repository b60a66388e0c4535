"""torch.compile, in each of its modes."""

import itertools
import os
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from profharness.measure.internals import has_triton, import_inductor, try_vector_instructions
from profharness.model.executor import Executor, Wrapped
from profharness.model.stored.evidence import Proof

_serial = itertools.count()


def private_entry(fn: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[[], int]]:
    """Return a function for Dynamo to compile in place of `fn`, and a count of its uncompiled calls.

    Dynamo keeps compiled graphs, its recompile count and the shapes it has seen for each code object
    and name. Each case gets a new code object with a new name, so it compiles as it would in a new process.
    """
    uncompiled = [0]

    def entry(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            uncompiled[0] += 1
        return fn(*args, **kwargs)

    entry.__code__ = entry.__code__.replace(co_name=f"entry_{next(_serial)}")
    return entry, lambda: uncompiled[0]


def _wrap(mode: str | None, fn: Callable[..., Any], device: torch.device, **options: Any) -> Wrapped:
    if device.type == "cpu":
        try_vector_instructions()
    entry, uncompiled_calls = private_entry(fn)
    compiled = torch.compile(entry, mode=mode, **options)
    if device.type != "cuda" or mode is None:
        return Wrapped(compiled, lambda _: Proof(promises=["graphs"]), uncompiled_calls=uncompiled_calls)
    return Wrapped(
        compiled,
        lambda _: Proof(promises=["graphs", "cuda-graphs"]),
        uncompiled_calls=uncompiled_calls,
        begin=torch.compiler.cudagraph_mark_step_begin,
    )


def inductor_missing(device: torch.device) -> str | None:
    import_inductor()  # here it is a fixed cost of the worker, and not compile time of its first case
    if device.type == "cuda":
        return None if has_triton() else "torch.compile needs Triton on a GPU: pip install triton"
    compiler = os.environ.get("CXX", "g++")
    return None if shutil.which(compiler) else f"torch.compile needs a C++ compiler: install {compiler}, or set CXX"


EXECUTORS = [
    Executor(
        f"compile-{mode}" if mode else "compile",
        partial(_wrap, mode),
        f"torch.compile with mode={mode!r}" if mode else "torch.compile with Inductor",
        {"fullgraph": False, "dynamic": None},
        inductor_missing,
    )
    for mode in (None, "reduce-overhead", "max-autotune")
]
