"""The structure of a result without its tensors, so that it can be sent as JSON and put together again."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from profharness.measure.step.tensors import attributes, named_tensors


def named_arguments(inputs: Sequence[Any]) -> dict[str, Tensor]:
    """Return the tensors in a problem's arguments, by the names that they have in a case's `Inputs`."""
    return dict(pair for index, value in enumerate(inputs) for pair in named_tensors(value, f"argument {index}"))


def outline_of(value: Any, name: str = "output") -> tuple[str, Any]:
    """Return a kind and its contents. A tensor is replaced by the name that `named_tensors` gives it."""
    if isinstance(value, Tensor):
        return "tensor", name
    if isinstance(value, Mapping):
        return "dict", [(key, outline_of(item, f"{name}[{key!r}]")) for key, item in value.items()]
    if isinstance(value, tuple) and len(fields := getattr(type(value), "__match_args__", ())) == len(value) > 0:
        return "fields", [(fields[index], outline_of(item, f"{name}[{index}]")) for index, item in enumerate(value)]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return kind, [outline_of(item, f"{name}[{index}]") for index, item in enumerate(value)]
    if attributes(value) and not callable(value):
        return "object", [(key, outline_of(item, f"{name}.{key}")) for key, item in vars(value).items()]
    return "plain", value if isinstance(value, int | float | str) else None


def filled(outline: tuple[str, Any], tensors: Mapping[str, Tensor]) -> Any:
    """Return the value that an outline describes, with these tensors in it."""
    kind, contents = outline
    if kind in ("dict", "object"):
        items = {key: filled(item, tensors) for key, item in contents}
        return items if kind == "dict" else SimpleNamespace(**items)
    if kind == "fields":
        return namedtuple("Output", [key for key, _ in contents], rename=True)(
            *(filled(item, tensors) for _, item in contents)
        )
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(filled(item, tensors) for item in contents)
    return tensors[contents] if kind == "tensor" else contents
