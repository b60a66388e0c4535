"""The SQLite export of Nsight Systems, as a `Trace`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sqlite_utils import Database

from profharness.model.run import Gpu
from profharness.model.trace import KINDS, NO_LAUNCH, ROLES, SHAPE_COLUMNS, Trace
from profharness.parsers.cuda_api import plain_name, role_of
from profharness.parsers.sqlite_export import columns_of, open_export, read_integers, read_strings

CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
NVTX = "NVTX_EVENTS"
_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
_MEMSETS = "CUPTI_ACTIVITY_KIND_MEMSET"
_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_RECORDS = "CUPTI_ACTIVITY_KIND_CUDA_EVENT"
_SYNCS = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"

_RANGE_TYPES = "59, 60, 70, 71"  # push/pop and start/end, from the API and from .nvtxt files
_DOMAIN_CREATED = 75
# Only a stream wait names both a stream and an event. syncType is not to be trusted: 2026.1 mislabels it.
_STREAM_WAIT = "streamId != 0xFFFFFFFF and eventId != 0xFFFFFFFF"
_BLOCKING_STREAM = "1, 3"  # created without cudaStreamNonBlocking, and the null stream itself
_THREAD_BITS = 24  # a global id is a process's id followed by this many bits of thread id


def read_trace(path: Path, *, shapes: bool = False) -> Trace:
    with open_export(path) as db:
        calls = _calls(db)
        return Trace(
            _ops(db, calls, SHAPE_COLUMNS if shapes else ()),
            calls,
            _ranges(db),
            _links(db),
            _blocking_streams(db),
            _gpu(db),
        )


def _categorical(codes: np.ndarray, labels: Sequence[str]) -> pd.Categorical:
    """Unlike `from_codes`, this allows two codes to have one label."""
    merged, unique = pd.factorize(pd.Index(np.array(labels, dtype=object)))
    return pd.Categorical.from_codes(merged[codes], unique)


def _sorted(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    order = np.lexsort([frame[key].to_numpy() for key in reversed(keys)])
    return frame.take(order).reset_index(drop=True)


def _split_thread(frame: pd.DataFrame) -> None:
    frame["process"] = frame["thread"].to_numpy() >> _THREAD_BITS
    frame["thread"] = (frame["thread"].to_numpy() & (1 << _THREAD_BITS) - 1).astype(np.int32)


def _calls(db: Database) -> pd.DataFrame:
    columns = {"start": "start", "end": "end", "thread": "globalTid", "correlation": "correlationId"}
    calls = read_integers(db, CALLS, {**columns, "name": "nameId"}, where="returnValue = 0")
    _split_thread(calls)
    codes, ids = pd.factorize(calls["name"])
    names = read_strings(db, ids.tolist())
    calls["name"] = _categorical(codes, [plain_name(name) for name in names])
    roles = np.array([ROLES.index(role_of(name)) for name in names], np.int8)
    calls["role"] = pd.Categorical.from_codes(roles[codes], pd.Index(ROLES))
    return _sorted(calls, "process", "start")


def _ops(db: Database, calls: pd.DataFrame, extra: Sequence[str]) -> pd.DataFrame:
    frames = []
    for table, kind in zip((_KERNELS, _MEMSETS, _COPIES, _GRAPHS), range(len(KINDS)), strict=True):
        in_graph = "ifnull(graphNodeId, 0) != 0" if "graphNodeId" in columns_of(db, table) else "0"
        columns = {
            "start": "start",
            "end": "end",
            "process": f"globalPid >> {_THREAD_BITS}",
            "device": "deviceId",
            "stream": "streamId",
            "correlation": "correlationId",
            "kind": str(kind),
            "in_graph": "1" if table == _GRAPHS else in_graph,
            "blocks": "gridX * gridY * gridZ" if "gridX" in columns_of(db, table) else "0",
            **{name: name if table == _KERNELS else "0" for name in extra},
            # Work that has no name of its own goes by its kind, under a negative id.
            "name": "demangledName" if table == _KERNELS else str(-1 - kind),
        }
        narrow = {"device": np.int16, "kind": np.int8, "in_graph": bool}
        frames.append(read_integers(db, table, columns).astype(narrow))
    ops = pd.concat(frames, ignore_index=True)
    del frames
    codes, ids = pd.factorize(ops["name"])
    names = zip(ids, read_strings(db, ids.tolist()), strict=True)
    ops["name"] = _categorical(codes, [name if each >= 0 else f"[{KINDS[-1 - each]}]" for each, name in names])
    ops["kind"] = pd.Categorical.from_codes(ops["kind"].to_numpy(), pd.Index(KINDS))
    ops["launch"] = _launch_times(ops, calls)
    return _sorted(ops, "process", "launch", "start")


def _launch_times(ops: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    """Correlation ids are unique only within a process."""
    launch = np.full(len(ops), NO_LAUNCH, np.int64)
    for process in ops["process"].unique():
        theirs = ((calls["process"] == process) & (calls["correlation"] > 0)).to_numpy()
        ids, first = np.unique(calls["correlation"].to_numpy()[theirs], return_index=True)
        if len(ids):
            mine = (ops["process"] == process).to_numpy()
            wanted = ops["correlation"].to_numpy()[mine]
            place = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
            starts = calls["start"].to_numpy()[theirs][first]
            launch[mine] = np.where(ids[place] == wanted, starts[place], NO_LAUNCH)
    return launch


def _ranges(db: Database) -> pd.DataFrame:
    present = columns_of(db, NVTX)
    rows, domains = [], {}
    if present:
        text = "text"
        if "textId" in present and db["StringIds"].exists():
            text = "coalesce(text, (select value from StringIds where id = textId))"
        rows = db.execute(
            f"select start, ifnull(end, -1), ifnull(globalTid, -1), ifnull(domainId, 0), ifnull({text}, '') "
            f"from {NVTX} where eventType in ({_RANGE_TYPES})"
        ).fetchall()
        created = f"select globalTid >> {_THREAD_BITS}, domainId, {text} from {NVTX} where eventType = ?"
        domains = {(process, each): name for process, each, name in db.execute(created, (_DOMAIN_CREATED,))}
    ranges = pd.DataFrame(rows, columns=["start", "end", "thread", "domain", "name"])
    ranges = ranges.astype(dict.fromkeys(["start", "end", "thread", "domain"], np.int64) | {"name": "category"})
    _split_thread(ranges)
    ranges.loc[ranges["end"] < 0, "end"] = np.iinfo(np.int64).max  # left open
    keys = zip(ranges["process"].tolist(), ranges["domain"].tolist(), strict=True)
    ranges["domain"] = pd.Categorical([domains.get(key, f"domain {key[1]}" if key[1] else "") for key in keys])
    return _sorted(ranges, "start")


def _links(db: Database) -> pd.DataFrame:
    columns = {
        "process": f"globalPid >> {_THREAD_BITS}",
        "correlation": "correlationId",
        "stream": "streamId",
        "event": "eventId",
    }
    waits = read_integers(db, _SYNCS, columns, where=_STREAM_WAIT)
    return pd.concat([read_integers(db, _RECORDS, columns), waits], ignore_index=True)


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
