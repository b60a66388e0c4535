"""Reading the tables that the cupti tracer stores into a `Trace`. They are of one process."""

import json
import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from profharness.model.errors import UsageError
from profharness.model.protocol import nvtx_names
from profharness.parsers.cuda_api import BLOCKING_STREAM_FLAGS, CHATTER, END_CAPTURE, NOT_READY
from profharness.parsers.frames import call_columns, categorical, launch_times, named, refused_work, sorted_frame
from profharness.trace.frames import KINDS, SHAPE_COLUMNS, Trace

_PROCESS = 0
_WORK = ("kernels", "memsets", "copies")  # in the order of KINDS
_SHAPE = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")
_COLUMNS = {
    **{name: name for name in ("start", "end", "name")},
    **{f"{name}_id": name for name in ("thread", "correlation", "device", "stream", "event")},
    **dict(zip(_SHAPE, SHAPE_COLUMNS, strict=True)),
}


def compress(raw: Path, target: Path) -> None:
    """Write a smaller copy of a worker's trace. It holds nothing private, so there is nothing to remove."""
    with target.open("wb") as file:
        np.savez_compressed(file, **_tables(raw))


def _tables(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as file:
            return dict(file)
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole trace of the cupti tracer ({error})") from None


def read_trace(path: Path) -> Trace:
    tables = _tables(path)
    texts = json.loads(tables["texts"].tobytes())
    calls, codes = tables["calls"], tables["calls"]["return_value"]
    ends = [number for number in np.unique(calls["name"][codes != 0]) if fnmatchcase(texts[number], END_CAPTURE)]
    kept = _calls(calls[(codes == 0) | np.isin(calls["name"], ends)], texts)
    failed = calls[(codes != 0) & (codes != NOT_READY)][["start", "name", "return_value"]].tolist()
    streams = tables["streams"]["stream_id"][np.isin(tables["streams"]["flag"], BLOCKING_STREAM_FLAGS)]
    return Trace(
        ops=_ops(tables, kept, texts),
        calls=kept,
        ranges=_ranges(tables["ranges"], texts),
        links=pd.DataFrame(_columns(np.concatenate([tables["event_records"], tables["stream_waits"]]))),
        blocking_streams=frozenset((_PROCESS, stream) for stream in streams.tolist()),
        failed_calls=refused_work((_PROCESS, start, texts[name], code) for start, name, code in failed),
        dropped_records=int(tables["dropped"]),
        tracer="cupti",
    )


def _columns(table: np.ndarray) -> dict[str, Any]:
    columns = {_COLUMNS[field]: table[field] for field in table.dtype.names or () if field in _COLUMNS}
    return columns | {"process": np.full(len(table), _PROCESS, np.int64)}


@cache
def _is_chatter(call: str) -> bool:
    return any(fnmatchcase(call, pattern) for pattern in CHATTER)


def _calls(table: np.ndarray, texts: Sequence[str]) -> pd.DataFrame:
    chatter = [number for number in np.unique(table["name"]) if _is_chatter(texts[number])]
    calls = _columns(table[~np.isin(table["name"], chatter)])
    calls |= call_columns(calls["name"], texts)
    return sorted_frame(calls, "start")


def _ops(tables: Mapping[str, np.ndarray], calls: pd.DataFrame, texts: Sequence[str]) -> pd.DataFrame:
    parts = []
    for kind, name in enumerate(_WORK):
        table = tables[name]
        table = table[(table["start"] > 0) & (table["end"] >= table["start"])]  # any other record counts as lost
        constants = {"name": len(texts) + kind, "kind": kind, **dict.fromkeys(SHAPE_COLUMNS, 0)}
        filled = {column: np.full(len(table), value) for column, value in constants.items()}
        parts.append(filled | _columns(table) | {"in_graph": table["graph_node_id"] != 0})
    ops: dict[str, Any] = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    ops["name"] = categorical(ops["name"], [*texts, *(f"[{kind}]" for kind in KINDS)]).remove_unused_categories()
    ops["kind"] = pd.Categorical.from_codes(ops["kind"], pd.Index(KINDS))
    ops["blocks"] = ops["gridX"] * ops["gridY"] * ops["gridZ"]
    ops["launch"] = launch_times(ops, calls)
    return sorted_frame(ops, "launch", "start")


def _ranges(table: np.ndarray, texts: Sequence[str]) -> pd.DataFrame:
    ranges = _columns(table)
    ranges["name"] = named(ranges["name"], texts)
    ranges["domain"] = categorical(np.zeros(len(table), np.int8), [nvtx_names.DOMAIN])
    ranges["left_open"] = np.zeros(len(table), bool)
    return sorted_frame(ranges, "start")
