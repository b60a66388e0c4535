"""The time that overlapping intervals cover."""

import numpy as np
import pandas as pd


def covered_ns(ops: pd.DataFrame | np.ndarray) -> int:
    """Return the time in which at least one of the operations runs."""
    start, end = np.sort(ops["start"]), np.sort(ops["end"])
    return int(end[-1] - start[0] - np.maximum(start[1:] - end[:-1], 0).sum()) if len(start) else 0
