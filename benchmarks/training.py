"""Audit a training script with a planted fault, take the first advice, and compare the gain with the promise.

    python benchmarks/training.py [FAULT ...]

Each script also runs without the audit and prints its own step time. A host's speed differs by a tenth or more between
processes, so where it can, one process takes turns with and without the fault. The promise still comes from another
process than the gain, so each fault gets three rows. A CPU gets only the slow loader.
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import torch

import profharness as ph

SCRIPT = """
import statistics, sys, time
import torch

faults, on_gpu, times = sys.argv[1:], torch.cuda.is_available(), []
fault = faults[0]
device, width = ("cuda", 4096) if on_gpu else ("cpu", 256)
rows = 8 if fault in ("tiny batch", "graphed") else 8192 if on_gpu else 256
rows *= 4 if fault == "item, heavy" else 1  # the mended step then keeps the GPU busy, and does not wait for the host

class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        time.sleep(0.04 if fault == "slow loader" else 0)
        return index

large = [layer for _ in range(4) for layer in (torch.nn.Linear(width, width), torch.nn.GELU())]
small = [layer for _ in range(40) for layer in (torch.nn.Linear(64, 64), torch.nn.GELU())]
body, head = torch.nn.Sequential(*large, torch.nn.Linear(width, 64)), torch.nn.Sequential(*small)
model = torch.nn.Sequential(body, head).to(device, torch.bfloat16 if on_gpu else torch.float32)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, fused=True)
batch = torch.randn(rows, width).to(body[0].weight)
if fault == "graphed":
    model = torch.cuda.make_graphed_callables(model, (batch,))
for step, _ in zip(range(1 + 120 * len(faults)), torch.utils.data.DataLoader(Batches())):
    if step % 20 == 0:
        torch.cuda.synchronize() if on_gpu else None
        times.append(time.perf_counter())
        fault = faults[step // 20 % len(faults)]
    hidden = batch if fault == "graphed" else body(batch)
    if fault.startswith("item"):
        hidden.norm().item()
    (model if fault == "graphed" else head)(hidden).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
each_us = [(end - start) / 20 * 1e6 for start, end in zip(times, times[1:])]
print(*(statistics.median(each_us[number :: len(faults)][1:]) for number in range(len(faults))))
"""
ROUNDS = 3
MENDED = {"slow loader": "none", "item": "none", "item, heavy": "none", "tiny batch": "graphed"}


def own_us(script: Path, *faults: str) -> list[float]:
    if "graphed" in faults[1:]:
        return [us for fault in faults for us in own_us(script, fault)]
    done = subprocess.run([sys.executable, str(script), *faults], capture_output=True, text=True, check=True)
    return list(map(float, done.stdout.split()))


def main() -> None:
    print(f"{'fault':12} {'own us':>9} {'audit us':>9}  {'first advice':12} {'promised':>9} {'won':>9}")
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(SCRIPT)
        faults = sys.argv[1:] or (MENDED if torch.cuda.is_available() else ["slow loader"])
        for fault, turn in product(faults, range(ROUNDS)):
            result = ph.audit([sys.executable, str(script), fault], steps=20, output=Path(folder, fault, str(turn)))
            (explained,) = ph.explain(result).cases
            before_us, after_us = own_us(script, fault, MENDED[fault])
            name, gain_us = next(((one.id, one.gain_us) for one in explained.breakdown.advice), ("none", 0))
            times = f"{before_us:9.0f} {explained.case.wall_us or 0:9.0f}"
            print(f"{fault:12} {times}  {name:12} {gain_us:9.0f} {before_us - after_us:9.0f}", flush=True)


if __name__ == "__main__":
    main()
