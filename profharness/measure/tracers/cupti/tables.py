"""CUPTI's records as the tables of a stored trace: the fields that are read, with names in place of addresses."""

from collections.abc import Callable, Sequence
from ctypes import string_at
from functools import cache, partial
from typing import Any

import numpy as np
from cupti import cupti

from profharness.measure import internals
from profharness.measure.tracers.cupti.activity import Kind, Records

_WORK = ("start", "end", "device_id", "stream_id", "correlation_id", "graph_node_id")
_SHAPE = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")
_CALL = ("start", "end", "thread_id", "correlation_id", "return_value")
_DOMAINS = {Kind.RUNTIME: cupti.CallbackDomain.RUNTIME_API, Kind.DRIVER: cupti.CallbackDomain.DRIVER_API}


class Texts(dict[str, int]):
    """Numbers each text as it is first looked up. A table's `name` column holds these numbers."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))

    def numbers(self, keys: np.ndarray, text_of: Callable[[int], str]) -> np.ndarray:
        unique, codes = np.unique(keys, return_inverse=True)
        return np.array([self[text_of(key)] for key in unique.tolist()], np.int64)[codes]


def _table(records: np.ndarray, fields: Sequence[str], **further: Any) -> np.ndarray:
    columns = {name: records[name] for name in fields} | further
    table = np.empty(len(records), [(name, np.int64) for name in columns])
    for name, column in columns.items():
        table[name] = column
    return table


@cache
def _call_name(domain: int, number: int) -> str:
    try:
        return str(cupti.get_callback_name(domain, number))
    except cupti.cuptiError:
        return f"call {number}"


def _kernel_name(address: int) -> str:
    return internals.demangled(string_at(address).decode(errors="replace")) if address else ""


def tables_of(records: Records, ranges: Sequence[tuple[int, int, int, str]], texts: Texts) -> dict[str, Any]:
    """Return the tables by name. CUPTI must still be attached, since it owns the kernels' names."""
    calls = [
        _table(records[kind], _CALL, name=texts.numbers(records[kind]["cbid"], partial(_call_name, domain)))
        for kind, domain in _DOMAINS.items()
    ]
    kernels, syncs = records[Kind.CONCURRENT_KERNEL], records[Kind.SYNCHRONIZATION]
    waits = syncs[syncs["type"] == cupti.ActivitySynchronizationType.STREAM_WAIT_EVENT]
    numbered = [(start, end, thread, texts[name]) for start, end, thread, name in ranges]
    return {
        "calls": np.concatenate(calls),
        "kernels": _table(kernels, _WORK + _SHAPE, name=texts.numbers(kernels["name"], _kernel_name)),
        "memsets": _table(records[Kind.MEMSET], _WORK),
        "copies": np.concatenate([_table(records[kind], _WORK) for kind in (Kind.MEMCPY, Kind.MEMCPY2)]),
        "event_records": _table(records[Kind.CUDA_EVENT], ("correlation_id", "stream_id", "event_id")),
        "stream_waits": _table(waits, ("correlation_id", "stream_id"), event_id=waits["cuda_event_id"]),
        "streams": _table(records[Kind.STREAM], ("stream_id", "flag")),
        "ranges": np.array(numbered, [(name, np.int64) for name in ("start", "end", "thread_id", "name")]),
    }
