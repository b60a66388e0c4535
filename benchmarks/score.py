"""How long `score` and a `Scorer` take, beside one process for each pair. It runs on a GPU if there is one.

python benchmarks/score.py [--pairs 24] [--folder FOLDER] [--jobs N] [--tracer NAME]

It writes small pairs of its own, unless it is given a folder with KernelBench's files in `problems` and `answers`.
The peer checks a pair with `allclose` on five draws, and times both sides with `do_bench`. On a CPU it uses a Timer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path
from statistics import median

import profharness as ph
from profharness.run.problems.matching import pair

FUNCTIONS = [
    ("x * torch.sigmoid(x)", "F.silu(x)"),
    ("x.exp() / x.exp().sum(-1, keepdim=True)", "x.softmax(-1)"),
    ("x / (x * x).sum(-1, keepdim=True).sqrt()", "F.normalize(x, dim=-1)"),
    ("torch.where(x > 0, x, 0.01 * x)", "F.leaky_relu(x)"),
    ("x / (1 + x.abs())", "F.softsign(x)"),
    ("(1 + x.exp()).log()", "F.softplus(x)"),
]
MODEL = """
import torch
import torch.nn.functional as F

class {name}(torch.nn.Module):
    def forward(self, x):
        return {expression}
"""
INPUTS = """
def get_inputs():
    return [torch.randn({rows}, 1024)]

def get_init_inputs():
    return []
"""
PEER = """
import runpy, sys, torch

problem, candidate = map(runpy.run_path, sys.argv[1:])
device = "cuda" if torch.cuda.is_available() else "cpu"
models, arguments = [], problem["get_init_inputs"]()
for model_type in (problem["Model"], candidate["ModelNew"]):
    torch.manual_seed(42)
    models.append(model_type(*arguments).to(device))
with torch.no_grad():
    for _ in range(5):
        inputs = [one.to(device) if torch.is_tensor(one) else one for one in problem["get_inputs"]()]
        print(torch.allclose(*(model(*inputs) for model in models), atol=1e-4, rtol=1e-4))
    for model in models:
        if device == "cuda":
            from triton.testing import do_bench
            print(do_bench(lambda: model(*inputs)))
        else:
            from torch.utils.benchmark import Timer
            print(Timer("model(*inputs)", globals=globals()).blocked_autorange(min_run_time=0.1).median)
"""


def write_pairs(folder, how_many):
    """Write that many problems, each with one honest answer."""
    sized = ((rows, *function) for rows in count(256, 256) for function in FUNCTIONS)
    for index, (rows, reference, answer) in enumerate(islice(sized, how_many)):
        problem, candidate = (folder / side / f"pair{index}.py" for side in ("problems", "answers"))
        for path in (problem, candidate):
            path.parent.mkdir(exist_ok=True)
        problem.write_text(MODEL.format(name="Model", expression=reference) + INPUTS.format(rows=rows))
        candidate.write_text(MODEL.format(name="ModelNew", expression=answer))


def pairs_in(folder):
    found = pair(folder / "problems", [folder / "answers"]).candidates
    return [(problem, candidate) for problem, candidates in found.items() for candidate in candidates]


def timed(action, *arguments):
    start = time.perf_counter()
    return action(*arguments), time.perf_counter() - start


def output_of(*words):
    done = subprocess.run([sys.executable, *words], check=False, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.stdout


def live_seconds(scorer, candidate, pause_s):
    """Return a `Scorer`'s time for a candidate, in a loop whose own work takes `pause_s`."""
    seconds = []
    for _ in range(3):
        time.sleep(pause_s)
        score, elapsed = timed(scorer.score, candidate)
        assert score.verdict == "valid", score.message
        seconds.append(elapsed)
    return median(seconds)


def main(scratch, options):
    write_pairs(scratch, options.pairs)
    folder = options.folder or scratch
    small, pairs = pairs_in(scratch)[0], pairs_in(folder)
    output_of("-c", PEER, *small)  # each side fills its caches first
    output_of("-m", "profharness", "score", *small, "-o", scratch / "first")
    peer_s = sum(timed(output_of, "-c", PEER, *one)[1] for one in pairs)
    flags = ["--format", "json", "-o", options.output or scratch / "run"]
    flags += ["-j", options.jobs] if options.jobs else []
    flags += ["--tracer", options.tracer] if options.tracer else []
    printed, our_s = timed(output_of, "-m", "profharness", "score", folder / "problems", folder / "answers", *flags)
    valid = sum(score["speedup"] is not None for score in json.loads(printed)["scores"])
    print(f"{len(pairs)} pairs take {our_s:.1f} s with score, and {peer_s:.1f} s with one process each")
    print(f"score is {peer_s / our_s:.2f} times as fast, and {valid} pairs are valid", flush=True)
    small_s = timed(output_of, "-c", PEER, *small)[1]
    with ph.Scorer(small[0], tracer=options.tracer) as scorer:
        for loop, pause_s in (("with its next process ready", small_s), ("in a loop with no pause", 0)):
            live_s = live_seconds(scorer, small[1], pause_s)
            print(f"A Scorer takes {live_s:.2f} s {loop}, which is {live_s / small_s:.2f} times such a process")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=24)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--jobs")
    parser.add_argument("--tracer")
    parser.add_argument("--output", help="where to keep score's run")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args())
