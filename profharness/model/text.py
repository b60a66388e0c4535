"""Text from users' code, which can be of any length and hold any character."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
CUT_MARK = "\n[... the middle is left out ...]\n"


def encodable(text: str) -> str:
    """Return the text with its lone surrogates escaped. They stand for undecodable bytes, and UTF-8 refuses them."""
    return text.encode(errors="backslashreplace").decode()


def clipped(text: str, most: int) -> str:
    """Return the text or, if it has over `most` characters, its start and its end."""
    return text if len(text) <= most else f"{text[: most // 2]}{CUT_MARK}{text[-(most // 2) :]}"


def printable(text: str) -> str:
    """Return the text with its control codes escaped."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    if text.isprintable():
        return text
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def first_of(names: Sequence[str], shown: int) -> str:
    """List the first few names, and say how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if names[shown:] else "")


def tally(verdicts: Iterable[str]) -> str:
    """Count verdicts in words, as in `2 valid, 1 invalid`."""
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).items()) or "no cases"
