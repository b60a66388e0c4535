"""The SQLite export of Nsight Systems, as a `Trace`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sqlite_utils import Database

from profharness.model.run import Gpu
from profharness.model.trace import KINDS, NO_LAUNCH, ROLES, SHAPE_COLUMNS, Trace
from profharness.parsers.cuda_api import CHATTER, plain_name, role_of
from profharness.parsers.frames import THREAD_BITS, categorical, sorted_frame, split_thread
from profharness.parsers.nvtx import read_marks, read_ranges
from profharness.parsers.sqlite_export import columns_of, open_export, read_integers, read_strings

CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
NOT_CHATTER = f"nameId not in (select id from StringIds where {' or '.join(f'value glob {n!r}' for n in CHATTER)})"
_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
_MEMSETS = "CUPTI_ACTIVITY_KIND_MEMSET"
_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_RECORDS = "CUPTI_ACTIVITY_KIND_CUDA_EVENT"
_SYNCS = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"

# Only a stream wait names both a stream and an event. syncType is not to be trusted: 2026.1 mislabels it.
_STREAM_WAIT = "streamId != 0xFFFFFFFF and eventId != 0xFFFFFFFF"
_BLOCKING_STREAM = "1, 3"  # created without cudaStreamNonBlocking, and the null stream itself

Columns = dict[str, Any]


def read_trace(path: Path, *, shapes: bool = False, blocks: bool = True) -> Trace:
    """Each column costs time to read, so those of a kernel's shape can be left out."""
    extra = {name: name for name in SHAPE_COLUMNS if shapes} | ({"blocks": "gridX * gridY * gridZ"} if blocks else {})
    with open_export(path) as db, ThreadPoolExecutor(1) as beside:  # SQLite works without the interpreter's lock
        calls = beside.submit(_calls, path)
        ops, ranges = _ops(db, extra), read_ranges(db)
        ops["launch"] = _launch_times(ops, calls.result())
        return Trace(
            ops=sorted_frame(ops, "process", "launch", "start"),
            calls=calls.result(),
            ranges=ranges,
            links=_links(db),
            blocking_streams=_blocking_streams(db),
            gpu=_gpu(db),
            marks=read_marks(db),
            tracer_version=_version(db),
        )


def _calls(path: Path) -> pd.DataFrame:
    columns = {"start": "start", "end": "end - start", "thread": "globalTid", "correlation": "correlationId"}
    with open_export(path) as db:
        wanted = f"{NOT_CHATTER} and returnValue = 0" if db["StringIds"].exists() else "returnValue = 0"
        calls: Columns = read_integers(db, CALLS, {**columns, "name": "nameId"}, wanted)
        codes, ids = pd.factorize(calls["name"])
        names = read_strings(db, ids.tolist())
    calls["end"] += calls["start"]
    calls["process"], calls["thread"] = split_thread(calls["thread"])
    calls["name"] = categorical(codes, [plain_name(name) for name in names])
    roles = np.array([ROLES.index(role_of(name)) for name in names], np.int8)
    calls["role"] = pd.Categorical.from_codes(roles[codes], pd.Index(ROLES))
    return sorted_frame(calls, "process", "start")


def _ops_of(db: Database, table: str, kind: int, extra: Mapping[str, str]) -> Columns:
    present = columns_of(db, table)
    in_graph = "1" if table == _GRAPHS else "ifnull(graphNodeId, 0) != 0" if "graphNodeId" in present else "0"
    columns = {
        "start": "start",
        "end": "end - start",
        "process": f"globalPid >> {THREAD_BITS}",
        "correlation": "correlationId",
        "stream": f"(streamId << 16) + (deviceId << 1) + ({in_graph})",  # three for the price of one
        **({"name": "demangledName"} if table == _KERNELS else {}),
        **(extra if "gridX" in present else {}),
    }
    ops: Columns = read_integers(db, table, columns)
    count, packed = len(ops["start"]), ops["stream"]
    ops["end"] += ops["start"]
    return {
        # Work that has no name of its own goes by its kind, under a negative id.
        "name": np.broadcast_to(-1 - kind, count),
        **{name: np.broadcast_to(0, count) for name in extra},
        **ops,
        "stream": packed >> 16,
        "device": ((packed & 0xFFFF) >> 1).astype(np.int16),
        "in_graph": (packed & 1).astype(bool),
        "kind": np.full(count, kind, np.int8),
    }


def _ops(db: Database, extra: Mapping[str, str]) -> Columns:
    parts = [_ops_of(db, table, kind, extra) for kind, table in enumerate((_KERNELS, _MEMSETS, _COPIES, _GRAPHS))]
    ops: Columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    codes, ids = pd.factorize(ops["name"])
    names = zip(ids, read_strings(db, ids.tolist()), strict=True)
    ops["name"] = categorical(codes, [name if each >= 0 else f"[{KINDS[-1 - each]}]" for each, name in names])
    ops["kind"] = pd.Categorical.from_codes(ops["kind"], pd.Index(KINDS))
    return ops


def _launch_times(ops: Columns, calls: pd.DataFrame) -> np.ndarray:
    """Correlation ids are unique only within a process."""
    launch = np.full(len(ops["process"]), NO_LAUNCH, np.int64)
    for process in pd.unique(ops["process"]):
        theirs = ((calls["process"] == process) & (calls["correlation"] > 0)).to_numpy()
        ids, first = np.unique(calls["correlation"].to_numpy()[theirs], return_index=True)
        if len(ids):
            mine = ops["process"] == process
            wanted = ops["correlation"][mine]
            place = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
            starts = calls["start"].to_numpy()[theirs][first]
            launch[mine] = np.where(ids[place] == wanted, starts[place], NO_LAUNCH)
    return launch


def _links(db: Database) -> pd.DataFrame:
    columns = {
        "process": f"globalPid >> {THREAD_BITS}",
        "correlation": "correlationId",
        "stream": "streamId",
        "event": "eventId",
    }
    waits = read_integers(db, _SYNCS, columns, where=_STREAM_WAIT)
    records = read_integers(db, _RECORDS, columns)
    return pd.DataFrame({name: np.concatenate([records[name], waits[name]]) for name in columns})


def _blocking_streams(db: Database) -> frozenset[tuple[int, int]]:
    table = "TARGET_INFO_CUDA_STREAM"
    if not {"hwId", "vmId", "processId", "flag"} <= columns_of(db, table):
        return frozenset()
    process = "(hwId << 32) + (vmId << 24) + processId"
    return frozenset(db.execute(f"select {process}, streamId from {table} where flag in ({_BLOCKING_STREAM})"))


def _gpu(db: Database) -> Gpu | None:
    """The model of GPU, if the trace knows of just one."""
    wanted = ["name", "totalMemory", "l2CacheSize", "memoryBandwidth"]
    if not set(wanted) <= columns_of(db, "TARGET_INFO_GPU"):
        return None
    models = db.execute(f"select distinct {', '.join(wanted)} from TARGET_INFO_GPU").fetchall()
    if len(models) != 1 or None in models[0]:
        return None
    name, memory, l2, bandwidth = models[0]
    return Gpu(name=name, memory_bytes=memory, l2_bytes=l2, peak_bytes_per_s=bandwidth or None)


def _version(db: Database) -> str | None:
    for table in {"META_DATA_EXPORT", "EXPORT_META_DATA"} & set(db.table_names()):  # the second is its older name
        for (version,) in db.execute(f"select value from {table} where name = 'EXPORT_PRODUCT_VERSION'"):
            return str(version)
    return None
