"""The entry point of the process that runs problems' references for the candidates' workers."""

import os
import sys
from pathlib import Path

import torch

from profharness.measure.entry.own_process import set_up_process
from profharness.measure.scoring.serving import Server
from profharness.model.protocol.messages import CHANGED_FILE
from profharness.tools.sockets import listen


def main() -> None:
    """Listen at the path in the first argument, and run references on the device in the second."""
    set_up_process()
    path, device = Path(sys.argv[1]), torch.device(sys.argv[2])
    del sys.argv[1:]  # a problem's file may parse the command line when it is imported
    # With one work queue, a context is made and ended in under half the time. Streams then overlap less, so only a
    # process that is never timed may do this.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    server = Server(device, on_change=path.with_name(CHANGED_FILE).touch)
    listener = listen(path)
    while True:
        server.serve(listener.accept()[0])
