"""An exception as its user wants to see it: their own frames, without the harness's above them."""

import traceback
from pathlib import Path

from profharness.model.errors import ProfharnessError

_HARNESS = (str(Path(__file__).parent), "<frozen ", "<string>")


def describe(error: BaseException) -> str:
    if isinstance(error, ProfharnessError):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_HARNESS):
        frames = frames.tb_next
    shown = frames or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()


def summarise(error: BaseException) -> str:
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line[:300]}"
