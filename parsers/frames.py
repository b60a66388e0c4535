"""Columns that a parser has read, made into a trace's frames."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from profharness.parsers.cuda_api import error_name, plain_name, role_of
from profharness.trace.frames import NO_LAUNCH, ROLES, FailedCall


def categorical(codes: np.ndarray, labels: Sequence[str]) -> pd.Categorical:
    """Return a categorical from codes and labels. Unlike `from_codes`, it allows two codes to have one label."""
    merged, unique = pd.factorize(pd.Index(np.array(labels, dtype=object)))
    return pd.Categorical.from_codes(merged[codes], unique)


def named(indices: np.ndarray, texts: Sequence[str], spell: Callable[[str], str] = str) -> pd.Categorical:
    """Return a categorical of the texts at these indices. Each distinct one is spelt once."""
    codes, unique = pd.factorize(indices)
    return categorical(codes, [spell(texts[index]) for index in unique])


def call_columns(indices: np.ndarray, texts: Sequence[str]) -> dict[str, pd.Categorical]:
    """Return the columns `name` and `role` of the calls that have the texts at these indices."""
    return {
        "name": named(indices, texts, plain_name),
        "role": named(indices, texts, role_of).set_categories(list(ROLES)),
    }


def refused_work(rows: Iterable[tuple[int, int, str, int]]) -> tuple[FailedCall, ...]:
    """Given the process, start, name and code of failed calls, return those that would have put work on the GPU.

    Libraries expect many other calls to fail.
    """
    return tuple(
        FailedCall(process, start, plain_name(name), error_name(name, code))
        for process, start, name, code in sorted(rows)
        if role_of(name) in ("launch", "transfer")
    )


def sorted_frame(columns: dict[str, Any], *keys: str) -> pd.DataFrame:
    """Return the columns as a frame sorted by `keys`.

    It empties `columns` as it goes, so that only one column is ever in memory twice.
    """
    order = np.lexsort([columns[key] for key in reversed(keys)])
    return pd.DataFrame({name: columns.pop(name)[order] for name in list(columns)}, copy=False)


def launch_times(ops: dict[str, Any], calls: pd.DataFrame) -> np.ndarray:
    """Return the start of the call that launched each operation.

    Correlation ids are unique only within a process, so each process is matched on its own.
    """
    launch = np.full(len(ops["process"]), NO_LAUNCH, np.int64)
    for process in pd.unique(ops["process"]):
        theirs = ((calls["process"] == process) & (calls["correlation"] > 0)).to_numpy()
        ids, first = np.unique(calls["correlation"].to_numpy()[theirs], return_index=True)
        if len(ids):
            mine = ops["process"] == process
            wanted = ops["correlation"][mine]
            index = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
            starts = calls["start"].to_numpy()[theirs][first]
            launch[mine] = np.where(ids[index] == wanted, starts[index], NO_LAUNCH)
    return launch
