"""Shortening long names so that they can still be told apart."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from rich.cells import cell_len

from profharness.model.text import one_line
from profharness.reports.formatting import kernel_name, without_namespaces

_WORD = re.compile(r"(?:[A-Z]{0,6}[^\W_A-Z]{1,16}|[A-Z]{1,16})[\W_]{0,2}|[\W_]")
"""A word, or a part of one in CamelCase, with the punctuation after it. A name is cut only between two of these."""
_OPERATOR = re.compile(r"(?<=[< ])(?!Binary|[AB]Unary|gpu_kernel)(\w+(Functor\w*|_functor)|\w+(?=_kernel))")


def kernel_names(names: Sequence[str]) -> list[str]:
    """Return the kernels' names without their arguments and namespaces, unless only those tell two kernels apart."""
    shown = {name: kernel_name(name) for name in dict.fromkeys(names)}
    for fuller in (without_namespaces, str):
        counts = Counter(shown.values())
        shown = {name: fuller(name) if counts[short] > 1 else short for name, short in shown.items()}
    return [one_line(shown[name]) for name in names]


def shortened(names: Sequence[str], width: int) -> list[str]:
    """Return the names, each at most `width` wide. A long name keeps the words in which it differs from the others."""
    if all(cell_len(name) <= width for name in names):
        return list(names)
    words = {name: _WORD.findall(name) for name in dict.fromkeys(names)}
    forks = dict(zip(words, _forks(list(words.values())), strict=True))
    shown = {name: _short_form(words[name], forks[name], width) if cell_len(name) > width else name for name in words}
    counts, seen = Counter(shown.values()), Counter[str]()
    for name, short in shown.items():
        if counts[short] > 1:  # There is no room for all that tells them apart, so they are numbered.
            seen[short] += 1
            room = width - len(f" #{counts[short]}")
            shown[name] = f"{_short_form(words[name], forks[name], room)} #{seen[short]}"
    return [shown[name] for name in names]


def _forks(names: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """Yield, for each name, the places of the words at which it parts from a name that began in the same way."""
    tree: dict[str, Any] = {}
    for words in names:
        node = tree
        for word in (*words, ""):
            node = node.setdefault(word, {})
    for words in names:
        node, places = tree, []
        for place, word in enumerate((*words, "")):
            if len(node) > 1:
                places.append(min(place, len(words) - 1))
            node = node[word]
        yield places


def _short_form(words: Sequence[str], forks: Sequence[int], width: int) -> str:
    """Return as many of a name's words as fit, with the most telling ones chosen first."""
    kept: set[int] = set()

    def keep(*choices: Iterable[int]) -> None:
        """Keep each group of places in turn, up to the first that does not fit."""
        for places in map(set, choices):
            if cell_len(_joined(words, kept | places)) > width:
                return
            kept.update(places)

    last, each = forks[-1] if forks else 0, [[place] for place in range(len(words))]
    keep([last], [0], *([place] for place in reversed(forks)))
    keep(_operator(words))
    keep(*([place] for place in _identifier(words, last) if place > last))
    keep(*([place] for place in _identifier(words, 0)))
    keep(_identifier(words, last))
    keep(*each[last - 1 : last + 2])
    keep(*each)
    keep(*each[last:])
    return _joined(words, kept)


def _identifier(words: Sequence[str], place: int) -> range:
    """Return the places of the words that make up one identifier, such as `direct_copy_kernel`, with this word."""
    first = last = place
    while first > 0 and re.search(r"\w$", words[first - 1]):
        first -= 1
    while last + 1 < len(words) and re.search(r"\w$", words[last]):
        last += 1
    return range(first, last + 1)


def _operator(words: Sequence[str]) -> range:
    """Return the places of the words that say what one of torch's generic kernels computes, such as `MulFunctor`."""
    found = _OPERATOR.search("".join(words))
    ends = list(accumulate(map(len, words)))
    return range(bisect_right(ends, found.start()), bisect_left(ends, found.end()) + 1) if found else range(0)


def _joined(words: Sequence[str], kept: set[int]) -> str:
    """Return the kept words, with an ellipsis wherever some are left out."""
    pieces = [("…" if place and place - 1 not in kept else "") + words[place] for place in sorted(kept)]
    return "".join(pieces) + ("" if len(words) - 1 in kept else "…")
