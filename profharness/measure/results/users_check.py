"""Calling the function that a `Call` gives as `check=`."""

import inspect
from contextlib import suppress
from typing import Any

import torch

from profharness.measure.step.inputs import Inputs
from profharness.measure.tracebacks import describe
from profharness.model.errors import DeclarationError
from profharness.model.text import clipped

_MOST_OF_COMPLAINT = 400  # characters


def complaint_of(inputs: Inputs, actual: Any, expected: Any) -> str | None:
    """A check accepts by returning True or None. It rejects by returning False or a message, or by a failed assert."""
    check = inputs.call.check
    assert check
    args, kwargs = (inputs.args, inputs.kwargs) if _takes_arguments(check) else ((), {})
    try:
        with torch.no_grad():
            answer = check(actual, expected, *args, **kwargs)
        if answer is not None and not isinstance(answer, str):
            answer = None if torch.as_tensor(answer).all() else "it returned False"
    except AssertionError as error:
        answer = str(error) or "an assertion failed"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise DeclarationError(f"check= raised:\n{describe(error)}") from None
    return " ".join(clipped(answer, _MOST_OF_COMPLAINT).split()).rstrip(".") if answer else None


def _takes_arguments(check: Any) -> bool:
    with suppress(ValueError):  # torch's built-in functions have no signature
        later = list(inspect.signature(check).parameters.values())
        required = [one for one in later[2:] if one.default is one.empty and one.kind is not one.VAR_KEYWORD]
        return bool(required)
    return False
