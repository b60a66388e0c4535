"""The tables of a trace, which every parser produces. Times are in nanoseconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from profharness.model.request.spec import TracerName
from profharness.model.stored.run import Gpu

NO_LAUNCH = -1
"""The launch time of an operation whose call was not recorded."""
PID_MASK = (1 << 24) - 1
"""The bits of `process` that are its id on its own machine."""
KINDS = ("kernel", "memset", "copy", "graph")
SHAPE_COLUMNS = ("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ")
RESOURCE_COLUMNS = ("registers", "shared_bytes", "local_bytes")
"""Both are further columns of `ops`, which a parser may leave out unless it is asked for them."""
ROLES = ("other", "launch", "transfer", "record", "wait", "sync", "load", "begin capture", "end capture")


def are_memsets(calls: pd.DataFrame) -> np.ndarray:
    """Return which calls are memsets. They go by name, because one of zero bytes leaves no operation."""
    called = calls["name"].cat
    is_named = np.array(["Memset" in name for name in called.categories], bool)[called.codes]
    return np.asarray(is_named & (calls["role"] == "transfer"))


def while_capturing(roles: np.ndarray) -> np.ndarray:
    """Return which of a process's calls were made while a graph was captured, given their indices in ROLES.

    Such a launch only adds a node to the graph, so it leaves no operation. A capture counts only if its end is in the
    trace, since otherwise it would excuse every record that was lost after it.
    """
    begin, end = ROLES.index("begin capture"), ROLES.index("end capture")
    captured = np.zeros(len(roles), bool)
    for first, last in pairwise(np.flatnonzero((roles == begin) | (roles == end))):
        captured[first:last] = roles[first] == begin and roles[last] == end
    return captured


class FailedCall(NamedTuple):
    """A launch, copy or memset that CUDA refused."""

    process: int
    start: int
    name: str
    error: str


@dataclass(frozen=True)
class Trace:
    ops: pd.DataFrame
    """Work on a GPU, sorted by process and launch.

    The columns are start, end, process, device, stream, correlation, name and in_graph, and these: `kind` is one of
    KINDS, `blocks` is the size of a kernel's grid, and `launch` is the start of the call that launched it or NO_LAUNCH.
    """
    calls: pd.DataFrame
    """CUDA API calls that succeeded, and every end of a graph's capture, sorted by process and start.

    The columns are start, end, process, thread, correlation, name, and `role`, which is one of ROLES. A launch always
    leaves an operation, but a transfer of no bytes does not.
    """
    ranges: pd.DataFrame
    """Named intervals on the host, sorted by start: start, end, process, thread, name, domain.

    The column `left_open` says that the capture ended before the range did.
    """
    links: pd.DataFrame
    """The stream and event of each record and wait call: process, correlation, stream, event."""
    blocking_streams: frozenset[tuple[int, int]] = frozenset()
    """Pairs of process and stream that the default stream waits for without being asked."""
    gpu: Gpu | None = None
    marks: frozenset[str] = frozenset()
    """The names of NVTX marks, which have no duration."""
    tracer_version: str | None = None
    warnings: tuple[str, ...] = ()
    """What the tracer itself said of events that it may have lost."""
    dropped_records: int = 0
    """How many records the tracer had no room for. Any step may lack some."""
    failed_calls: tuple[FailedCall, ...] | None = None
    """Sorted by process and start. It is None if the tracer does not record error codes."""
    has_driver_calls: bool = True
    """Whether `calls` has all the driver's calls, and not only those that launch a kernel."""
    has_links: bool = True
    """Whether the tracer records `links` at all."""
    tracer: TracerName = "nsys"
    operators: pd.DataFrame | None = None
    """torch's operators, where the tracer keeps them apart from the ranges. The columns are those of `ranges`.

    If they were asked for, `inputs` has a JSON list of the arguments' shapes, types and values.
    """
    unread: str | None = None
    """In words, what the file holds of a kind that is not read, such as another accelerator's work."""
    ranks: Mapping[int, int] = field(default_factory=dict)
    """The rank of each process, where the tracer says."""
