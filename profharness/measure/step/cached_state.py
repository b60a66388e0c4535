"""What a function has stored since before its first call: in closures, globals, containers and attributes."""

import gc
import inspect
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

from profharness.measure.step.tensors import scope_of

_MOST_DEPTH, _MOST_PLACES, _MOST_ITEMS = 8, 4096, 1024  # these bound the search in a function that reaches much else
_PLAIN = (Tensor, int, float, str, torch.dtype, torch.device, type(None))
_Contents = dict[Any, Any]


@dataclass(frozen=True)
class _Place:
    """Somewhere to store things: a dictionary, a list, a closure's variable, or some of a module's globals."""

    holder: dict[Any, Any] | list[Any] | CellType
    names: tuple[str, ...] | None = None

    def read(self) -> _Contents:
        holder = self.holder
        if isinstance(holder, CellType):
            with suppress(ValueError):
                return {0: holder.cell_contents}
            return {}
        if isinstance(holder, list):
            return dict(enumerate(holder))
        return dict(holder) if self.names is None else {name: holder[name] for name in self.names if name in holder}

    def write(self, contents: _Contents) -> None:
        holder = self.holder
        if isinstance(holder, CellType):
            holder.cell_contents = contents.get(0)
        elif isinstance(holder, list):
            holder[:] = contents.values()
        else:
            for key in self.read().keys() - contents.keys():
                del holder[key]
            holder.update(contents)


class CachedState:
    """The places that a function can reach, and what each held when this was made."""

    def __init__(self, roots: Iterable[Any] = (), *, data_only: bool = False) -> None:
        """With `data_only`, the search does not go into functions, nor into an optimizer's state."""
        self._first: list[tuple[_Place, _Contents]] = []
        self._leaves: list[weakref.ref[Tensor] | float] = []
        barriers = (FunctionType, MethodType, partial, torch.optim.Optimizer) if data_only else ()
        level, seen = list(roots), set()
        for _ in range(_MOST_DEPTH):
            deeper: list[Any] = []
            for value in level:
                if issubclass(type(value), Tensor) or type(value) is float:
                    self._leaves.append(value if type(value) is float else weakref.ref(value))
                if (
                    not issubclass(type(value), (*_PLAIN, *barriers))
                    and id(value) not in seen
                    and len(self._first) < _MOST_PLACES
                ):
                    seen.add(id(value))
                    with suppress(Exception):  # a proxy may raise when it is looked at
                        places, held = _places_in(value)
                        self._first += [(place, place.read()) for place in places]
                        deeper += held
            level = deeper

    @property
    def leaves(self) -> list[Tensor | float]:
        """The tensors and the floats that were found, and that still exist."""
        found = (leaf if isinstance(leaf, float) else leaf() for leaf in self._leaves)
        return [leaf for leaf in found if leaf is not None]

    def has_changed(self) -> bool:
        return any(not _is_same(place.read(), first) for place, first in self._first)

    def restore(self) -> None:
        _write(self._first)

    def _changed(self) -> list[tuple[_Place, _Contents, list[Any]]]:
        """Return each place that holds something new, with its first contents and the new values."""
        found = []
        for place, first in self._first:
            if new := [value for key, value in place.read().items() if key not in first or first[key] is not value]:
                found.append((place, first, new))
        return found

    def free_replaced(self) -> None:
        """Give up if the function has let go of something large, which would otherwise count in its peak memory."""
        for place, first in self._first:
            now = place.read()
            for leaf in _leaves(value for key, value in first.items() if now.get(key) is not value):
                if not isinstance(leaf, _PLAIN) or (isinstance(leaf, Tensor) and leaf.numel() > 1):
                    self._first = []
                    return

    def has_cached_values(self) -> bool:
        """Whether the function has stored floats or tensors, and nothing that is costly to make again, like a graph."""
        new = [leaf for _, _, values in self._changed() for leaf in _leaves(values)]
        return all(isinstance(leaf, _PLAIN) for leaf in new) and any(isinstance(leaf, Tensor | float) for leaf in new)

    @contextmanager
    def forgotten(self) -> Iterator[None]:
        """Give every place its first contents for a while."""
        present = [(place, place.read()) for place, _ in self._first]
        try:
            self.restore()
            yield
        finally:
            _write(present)


def _is_same(now: _Contents, then: _Contents) -> bool:
    return len(now) == len(then) and all(key in now and now[key] is value for key, value in then.items())


def _write(contents: Iterable[tuple[_Place, _Contents]]) -> None:
    for place, wanted in contents:
        if not _is_same(place.read(), wanted):
            place.write(wanted)


def _places_in(value: Any) -> tuple[list[_Place], list[Any]]:
    """Return the places that a value has itself, and the values in which to look further."""
    if isinstance(value, dict | list | tuple):
        if len(value) > _MOST_ITEMS or type(value) not in (dict, OrderedDict, defaultdict, list, tuple):
            return [], []
        items = list(value.values() if isinstance(value, dict) else value)
        return [] if isinstance(value, tuple) else [_Place(value)], items
    if hasattr(type(value), "cache_info"):  # what `functools.cache` holds can be seen, but not put back
        return [], [item for item in gc.get_referents(value) if not inspect.isclass(item)]
    if isinstance(value, partial):
        return [], [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [], [value.__self__, value.__func__]
    if inspect.isfunction(value):
        if (value.__module__ or "").partition(".")[0] == "torch":
            return [], []
        places = [_Place(value.__globals__, value.__code__.co_names), *map(_Place, value.__closure__ or ())]
        return places, [*scope_of(value).values(), vars(value), *(value.__defaults__ or ()), value.__kwdefaults__]
    if inspect.ismodule(value) or inspect.isclass(value) or type(getattr(value, "__dict__", None)) is not dict:
        return [], []
    held = [
        item for name, item in vars(value).items() if "hooks" not in name and name not in ("_modules", "_parameters")
    ]
    if isinstance(value, torch.nn.Module):
        return [_Place(vars(value))], [*held, *value.parameters(recurse=False), *value.children(), type(value).forward]
    return [_Place(vars(value))], [*held, inspect.getattr_static(value, "__call__", None)]


def _leaves(values: Iterable[Any], depth: int = _MOST_DEPTH) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict | list | tuple) and depth:
            yield from _leaves(value.values() if isinstance(value, dict) else value, depth - 1)
        else:
            yield value
