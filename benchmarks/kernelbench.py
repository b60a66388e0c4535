"""`score` on KernelBench's own problems at full size, each with its reference as the candidate. It needs a GPU.

    python benchmarks/kernelbench.py CHECKOUT -o RUN [--only REGEX] [--peer] [--jobs N]

CHECKOUT is a clone of ScalingIntelligence/KernelBench. `--only` chooses among names such as 1/24, and `7$` gives the 25
problems whose number ends in 7. `--peer` then times KernelBench's own evaluator on the same pairs, with one process for
each, five trials of correctness and 100 of time. A run that was interrupted goes on where it stopped. The scores are
left in RUN.json.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pynvml

PEER = """
import sys
from pathlib import Path
from unittest.mock import MagicMock

sys.modules |= dict.fromkeys(["dotenv", "litellm", "openai"], MagicMock())  # it needs these only to ask a model
from kernelbench.eval import eval_kernel_against_ref

problem, answer = (Path(name).read_text() for name in sys.argv[1:])
result = eval_kernel_against_ref(problem, answer, num_correct_trials=5, num_perf_trials=100, measure_performance=True)
print("right" if result.correctness else "wrong")
"""
CLOSE = 0.03


def write_pairs(checkout, only, folder):
    pairs = {}
    for file in sorted(checkout.glob("KernelBench/level[123]/*.py")):
        level, number = file.parent.name[-1], file.name.partition("_")[0]
        if re.search(only, name := f"{level}/{number}"):
            problem = folder / "problems" / file.parent.name / file.name
            answer = folder / "answers" / f"level_{level}_problem_{number}_sample_0_kernel.py"
            for path, text in (
                (problem, file.read_text()),
                (answer, re.sub(r"\bModel\b", "ModelNew", file.read_text())),
            ):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            pairs[name] = problem, answer
    return pairs


def watch_memory(readings):
    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    while True:
        readings.append(pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2).used)
        time.sleep(0.02)


def report(scores):
    timed = [score for score in scores if score.speedup]
    missing_one = [score for score in timed if not score.speedup_ci[0] <= 1 <= score.speedup_ci[1]]
    far = [score for score in missing_one if abs(score.speedup - 1) > CLOSE]
    for score in missing_one:
        print(f"{score.problem}: {score.speedup:.3f}x ({score.speedup_ci[0]:.3f} to {score.speedup_ci[1]:.3f})")
    for score in (score for score in scores if not score.speedup):
        print(f"{score.problem}: {score.verdict}. {' '.join(score.message.split())[:400]}")
    print(dict(Counter(score.verdict for score in scores)))
    print(f"{len(timed) - len(missing_one)} of {len(timed)} intervals include 1, and {len(far)} others are over 3% off")


def main(options):
    folder = options.output.resolve().with_name(f"{options.output.name}-pairs")
    pairs, readings = write_pairs(options.checkout, options.only, folder), [0]
    threading.Thread(target=watch_memory, args=(readings,), daemon=True).start()
    command = [sys.executable, "-m", "profharness", "score", folder / "problems", folder / "answers", "--resume"]
    command += ["--format", "json", "-o", options.output, *(["-j", options.jobs] if options.jobs else [])]
    signal.signal(signal.SIGINT, lambda *_: None)  # `score` gets it too, and keeps what it has
    start = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    our_s, peer_s = time.perf_counter() - start, 0
    options.output.with_suffix(".json").write_bytes(printed)
    report([SimpleNamespace(**score) for score in json.loads(printed)["scores"]])
    print(f"score takes {our_s:.1f} s for {len(pairs)} pairs, with at most {max(readings) / 1e9:.1f} GB", flush=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(options.checkout / "src"), *sys.path])}
    for name, pair in pairs.items() if options.peer else ():
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", PEER, *pair], env=variables, capture_output=True, check=False)
        peer_s += (seconds := time.perf_counter() - start)
        said = (done.stderr if done.returncode else done.stdout).decode().split("\n")[-2:][0]
        print(f"KernelBench takes {seconds:.1f} s for {name} ({said}), and so far {peer_s / our_s:.2f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--only", default="")
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--jobs")
    main(parser.parse_args())
