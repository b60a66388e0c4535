"""What a workload says always holds of its inputs. Values that break it are no counter-example."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from profharness.measure.step.tensors import upcast
from profharness.measure.tracebacks import describe
from profharness.model.errors import DeclarationError
from profharness.model.workload import ASSUMED_RANGES, CONSTANT, Call


def matching(option: str, key: str | int, names: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Return the tensors that an option means by an argument's name or position. An argument may hold several."""
    name = arguments[key] if isinstance(key, int) and 0 <= key < len(arguments) else str(key)
    found = [other for other in names if other == name or other.startswith((f"{name}[", f"{name}."))]
    # A module's own weights may be named as in its state dictionary.
    if found := found or [other for other in names if other == f"module.{name}"]:
        return found
    raise DeclarationError(
        f"{option} names {key!r}, which is no argument that holds a tensor. There are: {', '.join(arguments)}"
    )


def asked(option: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> bool:
    try:
        return bool(torch.as_tensor(function(*args, **kwargs)).all())
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise DeclarationError(f"{option} raised:\n{describe(error)}") from None


class Assumptions:
    def __init__(self, call: Call, named: Mapping[str, Tensor], data: Sequence[str], arguments: Sequence[str]) -> None:
        """`data` names the tensors among the arguments, and `named` has the weights too."""
        self._named, assume = named, call.assume
        self._of_all = assume if callable(assume) else None
        self._of_one: dict[str, Any] = {}
        if isinstance(assume, Mapping):
            for key, what in assume.items():
                self._of_one |= dict.fromkeys(matching("assume=", key, list(named), arguments), what)
        elif assume is not None and not callable(assume):
            # A bare assumption is about the arguments of which it is true, so that it can serve many workloads.
            self._of_one = {name: assume for name in data if _holds(name, assume, named[name])}
        self.names = list(self._of_one)
        self.constants = {name for name, what in self._of_one.items() if what == CONSTANT}

    def allow(self, name: str, values: Callable[[], Tensor]) -> bool:
        """Return whether an input may have these values."""
        return name not in self._of_one or (name not in self.constants and _holds(name, self._of_one[name], values()))

    def broken(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        """Return the first assumption that the inputs' present values break."""
        if self._of_all and not asked("assume=", self._of_all, *args, **kwargs):
            return self.described[-1]
        broken = (name for name, what in self._of_one.items() if not _holds(name, what, self._named[name]))
        return next((_words(name, self._of_one[name]) for name in broken), None)

    @property
    def described(self) -> list[str]:
        of_all = [f"the arguments satisfy {_name_of(self._of_all)}"] if self._of_all else []
        return [*(_words(name, what) for name, what in self._of_one.items()), *of_all]


def _holds(name: str, what: Any, values: Tensor) -> bool:
    if callable(what):
        return asked(f"assume= for {name}", what, values)
    if what == CONSTANT or not values.numel():
        return True
    low, high = ASSUMED_RANGES[what] if isinstance(what, str) else what
    least, most = map(float, upcast(values.detach()).aminmax())
    return bool(low <= least and most <= high)


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", "<lambda>")).replace("<lambda>", "the function given as assume=")


def _words(name: str, what: Any) -> str:
    if callable(what):
        return f"{name} satisfies {_name_of(what)}"
    return f"{name} is {what}" if isinstance(what, str) else f"{name} is between {what[0]:g} and {what[1]:g}"
