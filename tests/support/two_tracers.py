"""What must hold for `scripts/traced_steps.py`, traced once by nsys and once by torch.profiler."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import profharness as ph


def kernels(result):
    return [(one.kernels, one.kernel_sum_ns) for one in result.iterations]


def assert_same_steps(export, chrome, folder):
    bare_export, bare_chrome = shutil.copy(export, folder / "bare.sqlite"), folder / "bare.json"
    with closing(sqlite3.connect(bare_export)) as db:
        db.execute("drop table NVTX_EVENTS")
    events = json.loads(chrome.read_text())["traceEvents"]
    bare_chrome.write_text(json.dumps([event for event in events if event["cat"] != "user_annotation"]))

    by_nsys, by_torch = (ph.validate(path, range_name="step") for path in (export, chrome))
    assert [one.kernels for one in by_nsys.iterations] == [one.kernels for one in by_torch.iterations]
    for ranged, bare in ((by_nsys, bare_export), (by_torch, bare_chrome)):
        assert len(ranged.iterations) == 6
        assert kernels(ph.validate(bare)) == kernels(ranged)
    assert by_torch.cases[0].kernel_sum_us == pytest.approx(by_nsys.cases[0].kernel_sum_us, rel=0.02)
