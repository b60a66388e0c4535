"""Thunder, with its default executors: nvFuser makes the fusions."""

from collections.abc import Callable
from typing import Any

import torch

from profharness.measure.executors import thunder_traces
from profharness.measure.executors.record import Executor, Wrapped
from profharness.measure.tracebacks import summarise
from profharness.model.errors import unknown_name
from profharness.model.evidence import Proof

_HOW = "install the `thunder` and `nvfuser` extras, which bring a torch that fits"


def thunder_missing(device: torch.device) -> str | None:
    try:
        import thunder  # noqa: F401
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "thunder":
            return f"Thunder is not installed: {_HOW}"
        return f"Thunder does not import on torch {torch.__version__} ({summarise(error)}): {_HOW}"
    return None


def nvfuser_missing(device: torch.device) -> str | None:
    if device.type != "cuda":
        return "nvFuser needs a GPU"
    try:
        import nvfuser_direct  # noqa: F401
    except Exception as error:
        return (
            f"nvFuser does not import on torch {torch.__version__} ({summarise(error)}). Each of its wheels "
            f"is built for one torch and one CUDA, on Python 3.10 or 3.12: {_HOW}"
        )
    return None


def _missing(device: torch.device) -> str | None:
    return thunder_missing(device) or (nvfuser_missing(device) if device.type == "cuda" else None)


def chosen_executors(names: str | None) -> list[Any]:
    """Thunder's executors from a list such as `sdpa+nvfuser`; its defaults for None."""
    import thunder

    if names is None:
        return list(thunder.get_default_executors())
    known = {str(each.name): each for each in thunder.get_all_executors()}
    for name in set(names.split("+")) - known.keys():
        raise unknown_name("Thunder executor", name, known)
    return [known[name] for name in names.split("+")]


def _wrap(fn: Callable[..., Any], device: torch.device, executors: str | None) -> Wrapped:
    import thunder

    chosen = chosen_executors(executors)
    jitted = thunder.jit(fn, executors=chosen)

    def proof(pass_name: str) -> Proof:
        return thunder_traces.prove(thunder_traces.final_traces([jitted], pass_name), chosen)

    return Wrapped(jitted, proof, compilations=lambda: thunder.cache_misses(jitted))


EXECUTORS = [Executor("thunder", _wrap, "thunder.jit with nvFuser", {"executors": None}, _missing)]
