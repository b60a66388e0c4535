"""The executors, by name. On a command line one is `NAME` or `NAME:option=value:flag`."""

from functools import cache
from typing import Any

from profharness.measure.executors import dynamo, thunder_jit
from profharness.measure.executors.record import Executor, Wrapped
from profharness.measure.params import guess
from profharness.model.errors import unknown_name

DEFAULTS = ("eager", "compile", "thunder")
EAGER = Executor("eager", lambda fn, device: Wrapped(fn), "plain PyTorch, and the reference for accuracy")


@cache
def registry() -> dict[str, Executor]:
    return {each.name: each for each in (EAGER, *dynamo.EXECUTORS, *thunder_jit.EXECUTORS)}


def is_registered(text: str) -> bool:
    return text.partition(":")[0] in registry()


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
