"""Keeping secrets out of the command lines and the messages that a run stores."""

import os
import re
from collections.abc import Sequence

_REMOVED = "***"
_SECRET = r"(?:token|secret|password|passwd|(?:api|access|private)[-_]?key|credentials?)(?![a-z])"
_ASSIGNMENT = re.compile(rf"""({_SECRET}[\w-]*=|(?<![\w-])--[\w-]*{_SECRET} )("[^"]*"|'[^']*'|\S+)""", re.IGNORECASE)
_FLAG = re.compile(rf"--[\w-]*{_SECRET}", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_ENVIRONMENT = re.compile(r"environ\(\{.*")
_SHORTEST_SECRET = 8  # a shorter value, such as "1" or "true", would also be found in other words


def redacted_command(words: Sequence[str]) -> list[str]:
    """Return a command without the values of options such as `--hf-token`, or the logins in its URLs."""
    return [
        _REMOVED if _FLAG.fullmatch(before) else _LOGIN.sub(_REMOVED, _ASSIGNMENT.sub(rf"\1{_REMOVED}", word))
        for before, word in zip(["", *words], words, strict=False)
    ]


def without_environment(message: str) -> str:
    """A failed `assert` shows its operands, which may be all of `os.environ`, or a secret from it."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and re.search(_SECRET, name, re.IGNORECASE):
            message = message.replace(value, _REMOVED)
    return _ENVIRONMENT.sub(f"environ({_REMOVED})", message)
