"""The entry point of the process that imports torch once, and forks the workers and judges of `score`."""

import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from profharness.measure.entry.own_process import importing_torch
from profharness.tools import reaper
from profharness.tools.confinement.rights import why_not_possible
from profharness.tools.sockets import listen

# None of these may ask whether CUDA is available, as Inductor does, because CUDA does not work after a fork.
_PRELOADED = (
    "profharness.measure.entry.first_plan",
    "profharness.measure.entry.judge_main",
    "profharness.measure.entry.worker_main",
    "profharness.measure.scoring.serving",
    "profharness.measure.scoring.worker",
)
_DRIVER_FILES = ("/dev/nvidia", "/dev/dxg")


def _has_opened_driver() -> bool:
    return any(os.path.realpath(file).startswith(_DRIVER_FILES) for file in Path("/proc/self/fd").iterdir())


def _become(request: dict[str, Any], connection: socket.socket) -> None:
    connection.close()
    with Path(request["log"]).open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    os.chdir(request["cwd"])
    os.environ |= request["variables"]
    sys.argv[1:] = request["arguments"]
    import_module(request["module"]).main()


def _serve(connection: socket.socket, server: int) -> NoReturn:
    """Be the reaper of one fork. Send its own id first, and the fork's exit status last."""
    try:
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline())
        connection.sendall(os.getpid().to_bytes(4, "big"))
        status = reaper.supervise(lambda: _become(request, connection), server, "")
        connection.sendall(bytes([status]))
    except BaseException:  # the fork's own errors arrive here too
        traceback.print_exc()
    finally:
        os._exit(1)


def main() -> None:
    """Listen at the path in the first argument. The second says whether to import Dynamo too."""
    with importing_torch():
        for name in _PRELOADED:
            import_module(name)
        from profharness.measure.internals import import_dynamo
        from profharness.model.record import build_validators

        if sys.argv[2] == "dynamo":
            import_dynamo()
        why_not_possible()  # it loads libseccomp
        build_validators()  # or each fork would, while others wait for their turn
    if _has_opened_driver():  # a site's own start-up code may have
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nothing here waits for the reapers
    listener, server = listen(Path(sys.argv[1])), os.getpid()
    while True:
        with listener.accept()[0] as connection, suppress(OSError):  # without a fork, the process starts as usual
            if os.fork() == 0:
                listener.close()
                _serve(connection, server)
