"""Cut a run folder small enough to commit: python tests/recordings/cut.py RUN TARGET [ITERATIONS]

It only removes: logs, the machine's paths, other libraries' NVTX domains, calls that no check reads, and
each case's iterations after the first ITERATIONS, with the work that checked their results.
"""

import gzip
import json
import re
import shutil
import sqlite3
import sys
from pathlib import Path

from profharness.model.protocol.nvtx_names import CHECK, step_range
from profharness.model.stored.run import Run

TIMED = ("RUNTIME", "SYNCHRONIZATION", "KERNEL", "MEMCPY", "MEMSET", "CUDA_EVENT")
UNREAD = ("cudaEventQuery", "cudaEventElapsedTime", "cudaStreamIsCapturing", "cudaDeviceGetAttribute")
NAME = "(select value from StringIds where id = textId)"


def cut_trace(path, step_ranges, iterations):
    db = sqlite3.connect(path, isolation_level=None)
    ours = f"select domainId from NVTX_EVENTS where eventType = 75 and coalesce(text, {NAME}) = 'profharness'"
    db.execute(f"delete from NVTX_EVENTS where domainId != 0 and domainId not in ({ours})")
    queries = "select id from StringIds where value like 'cudaEventQuery%'"
    db.execute(f"delete from CUPTI_ACTIVITY_KIND_RUNTIME where nameId in ({queries})")
    around = f"select start, end from NVTX_EVENTS where {NAME} = 'iteration' and start < ? order by start desc limit 1"
    for name in step_ranges if iterations else []:
        starts = db.execute(f"select start from NVTX_EVENTS where {NAME} = ? order by 1", [name]).fetchall()
        if surplus := starts[iterations:]:
            bounds = db.execute(around, surplus[0]).fetchone()[0], db.execute(around, surplus[-1]).fetchone()[1]
            for table in ("NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_RUNTIME"):
                db.execute(f"delete from {table} where start between ? and ?", bounds)
    checks = f"select start, end from NVTX_EVENTS where {NAME} = '{CHECK}'"
    for bounds in db.execute(checks).fetchall() if iterations else []:
        db.execute("delete from CUPTI_ACTIVITY_KIND_RUNTIME where start between ? and ?", bounds)
    tables = {name for (name,) in db.execute("select name from sqlite_master")}
    kept = "select correlationId from CUPTI_ACTIVITY_KIND_RUNTIME"
    for table in tables & {f"CUPTI_ACTIVITY_KIND_{kind}" for kind in TIMED}:
        db.execute(f"delete from {table} where correlationId not in ({kept})")
    db.execute("vacuum")


def main(source, target, iterations=None):
    target, iterations = Path(target), iterations and int(iterations)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.log", "*.nsys-rep", "*-inductor-*"))
    run = json.loads((target / "run.json").read_text())
    run["command"] = [
        "profharness",
        *(Path(word).name if word.startswith("/") else word for word in run["command"][1:]),
    ]
    for case in run["cases"]:
        case["spec"]["source"] = Path(case["spec"]["source"]).name
        if "reason" in case:
            case["reason"] = re.sub(r"(?m)^(Traceback|  File |    |  \.\.\. |frame #).*\n?", "", case["reason"]).strip()
    for code in target.glob("code/*"):
        code.write_text(re.sub(r"(?m)^ *# /.*\n", "", code.read_text()))
    for timing in (case["evidence"]["timing"] for case in run["cases"] if "evidence" in case):
        timing["events_us"] = timing["events_us"][:iterations]
        timing["gate_expired"] = [place for place in timing["gate_expired"] if place < len(timing["events_us"])]
    (target / "run.json").write_text(json.dumps(run, separators=(",", ":")) + "\n")
    stored = Run.model_validate(run)
    names = [step_range(stored.id_in_trace(stored.worker(case.worker)), case.spec.id) for case in stored.cases]
    for trace in target.glob("*.sqlite"):
        cut_trace(trace, names, iterations)
    for trace in target.glob("*.kineto.json.gz"):  # left uncompressed, for the archive to compress
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
        kept = [event for event in events if event["cat"] != "cpu_op" and not event["name"].startswith(UNREAD)]
        trace.write_bytes(gzip.compress(json.dumps({"traceEvents": kept}).encode(), compresslevel=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
