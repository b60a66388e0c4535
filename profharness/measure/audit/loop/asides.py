"""What a step of a training loop does besides training."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from statistics import mode
from typing import Any

import torch

from profharness.measure.internals import dynamo_compilations

_WITHOUT_GRADIENTS = "without gradients"


class Asides:
    def __init__(self) -> None:
        self._calls, self._steps, self._compilations = Counter[str](), list[Counter[str]](), 0

    def install(self) -> None:
        self._count(torch.nn.Module, "train", "evaluation", lambda _, mode=True, *rest, **more: not mode)
        self._count(torch.nn.Module, "state_dict", "checkpoint")
        self._count(torch, "save", "checkpoint")
        self._count(torch.no_grad, "__enter__", _WITHOUT_GRADIENTS)
        self._count(torch.inference_mode, "__enter__", _WITHOUT_GRADIENTS)

    def _count(self, owner: object, name: str, aside: str, counts: Callable[..., bool] | None = None) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def counted(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling() and (not counts or counts(*args, **kwargs)):
                self._calls[aside] += 1
            return original(*args, **kwargs)

        setattr(owner, name, counted)

    def end_step(self) -> bool:
        """Return whether the step's asides differ from those of the step before."""
        compilations = dynamo_compilations()
        self._calls["compilation"], self._compilations = compilations - self._compilations, compilations
        self._steps.append(self._calls)
        self._calls = Counter()
        return self._steps[-2:-1] != self._steps[-1:]

    def forget_steps(self) -> None:
        self._steps.clear()

    def of_steps(self) -> list[list[str]]:
        """Any step may turn gradients off, as clipping does. One that does so more often than most is evaluating."""
        usual = mode(calls[_WITHOUT_GRADIENTS] for calls in self._steps) if self._steps else 0
        found = []
        for calls in self._steps:
            asides = {aside for aside, count in calls.items() if count} - {_WITHOUT_GRADIENTS}
            found.append(sorted(asides | {"evaluation"} if calls[_WITHOUT_GRADIENTS] > usual else asides))
        return found
