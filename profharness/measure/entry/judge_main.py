"""The entry point of the process that judges candidates. It starts on the GPU before the slow import of torch."""

import os
import sys
from pathlib import Path

from profharness.measure.entry.own_process import importing_torch, open_gpu_meanwhile, set_up_process


def main() -> None:
    """Listen at the path in the first argument, and run references on the device in the second."""
    set_up_process()
    path, device = Path(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]  # a problem's file may parse the command line when it is imported
    # With one work queue, a context is made and ended in under half the time. Streams then overlap less, so only a
    # process that is never timed may do this.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    open_gpu_meanwhile(device)
    with importing_torch():
        from profharness.measure.scoring.serving import serve
    serve(path, device)
