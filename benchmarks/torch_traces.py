"""`validate` beside Holistic Trace Analysis on torch.profiler's traces, whole process against whole process.

python benchmarks/torch_traces.py PYTHON_WITH_HTA TRACE_OR_FOLDER...
python benchmarks/torch_traces.py --growth TRACE

The first form compares each rank's split and the times taken. The second repeats a trace's events to 100 MB and to
1 GB of JSON, to show how time and memory grow. Neither needs a GPU.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import profharness
from profharness.parsers.kineto.files import traces_in, unpacked

ROUNDS = int(os.environ.get("ROUNDS", 3))
VALIDATE = [sys.executable, "-m", "profharness", "validate", "--format", "json"]
HTA = """
import json, os, sys
os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
split = analysis.get_temporal_breakdown(visualize=False).merge(analysis.get_comm_comp_overlap(visualize=False))
print(split.to_json(orient="records"))
"""


def cost(command):
    """Seconds of processor time, peak memory in MB, and what was printed."""
    with tempfile.TemporaryFile("w+") as printed:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=printed, stderr=subprocess.DEVNULL).pid, 0)
        assert status == 0, command
        printed.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, printed.read()


def beside_hta(python, path, folder):
    for file in traces_in(path) or [path]:
        (folder / file.name).symlink_to(file.resolve())
    rounds = [(cost([*VALIDATE, folder]), cost([python, "-c", HTA, folder])) for _ in range(ROUNDS)]
    ours, theirs = (median(seconds for seconds, _, _ in side) for side in zip(*rounds, strict=True))
    print(f"{path.name}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.2f} times faster. Ours / HTA's, in us:")
    splits = {split["rank"]: split for split in json.loads(rounds[0][1][2].splitlines()[-1])}
    for rank in json.loads(rounds[0][0][2])["ranks"]:
        split, hidden, exposed = splits[rank["rank"]], rank["hidden_communication_ns"], rank["exposed_communication_ns"]
        print(
            f"  rank {rank['rank']}: compute {rank['compute_ns'] / 1e3:.0f} / {split['compute_time(us)']:.0f},",
            f"non-compute {(exposed + rank['copy_ns']) / 1e3:.0f} / {split['non_compute_time(us)']:.0f},",
            f"idle {rank['idle_ns'] / 1e3:.0f} / {split['idle_time(us)']:.0f},",
            f"hidden {100 * hidden / (hidden + exposed or 1):.2f}% / {split['comp_comm_overlap_pctg']}%",
        )


def write_repeated(source, target, least_bytes):
    """Write the trace's events again and again, each time later and with new ids. Return how many there are."""
    events = [event for event in json.loads(unpacked(source))["traceEvents"] if "ts" in event]
    length = round(max(event["ts"] + event.get("dur", 0) for event in events) - min(event["ts"] for event in events))
    linked = [event["args"] for event in events if "correlation" in event.get("args", {})]
    ids, copies = max(arguments["correlation"] for arguments in linked), 0
    with target.open("w") as file:
        file.write('{"traceEvents": [')
        while file.tell() < least_bytes:
            file.write("," * bool(copies) + json.dumps(events)[1:-1])
            copies += 1
            for event in events:
                event["ts"] += length
            for arguments in linked:
                arguments["correlation"] += ids
        file.write("]}")
    return copies * len(events)


def growth(source, folder):
    for least_bytes in (1e8, 1e9):
        count = write_repeated(source, folder / "long.json", least_bytes)
        rounds = [cost([*VALIDATE, folder / "long.json"]) for _ in range(ROUNDS)]
        seconds, memory = median(one[0] for one in rounds), max(one[1] for one in rounds)
        print(f"{(folder / 'long.json').stat().st_size / 1e6:.0f} MB, {count} events: {seconds:.1f} s, {memory:.0f} MB")


if __name__ == "__main__":
    # pip compiled HTA when it installed it. A checkout may have no bytecode yet, or be kept from writing any.
    for part in ("", "parsers", "reports"):
        compileall.compile_dir(Path(profharness.__file__).parent / part, quiet=1)
    for given in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            if sys.argv[1] == "--growth":
                growth(Path(given), Path(scratch))
            else:
                beside_hta(sys.argv[1], Path(given), Path(scratch))
