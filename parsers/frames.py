"""Columns of an nsys export, made into a trace's frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

THREAD_BITS = 24
"""A global id is a process's id followed by this many bits of thread id."""


def split_thread(global_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Into process and thread."""
    return global_ids >> THREAD_BITS, (global_ids & (1 << THREAD_BITS) - 1).astype(np.int32)


def categorical(codes: np.ndarray, labels: Sequence[str]) -> pd.Categorical:
    """Unlike `from_codes`, this allows two codes to have one label."""
    merged, unique = pd.factorize(pd.Index(np.array(labels, dtype=object)))
    return pd.Categorical.from_codes(merged[codes], unique)


def sorted_frame(columns: dict[str, Any], *keys: str) -> pd.DataFrame:
    """Empties `columns` as it goes, so that only one is ever held twice."""
    order = np.lexsort([columns[key] for key in reversed(keys)])
    return pd.DataFrame({name: columns.pop(name)[order] for name in list(columns)}, copy=False)
