"""The process of the command line: how it starts and how it ends."""

import gc
import os
import sys
from contextlib import suppress


def run() -> None:
    gc.set_threshold(500_000)  # more objects than the imports make, so that a short command never runs the collector
    from profharness.cli import main

    try:
        main()
    except SystemExit as ending:
        if sys.argv[1:2] != ["validate"]:
            gc.freeze()  # Python's teardown then skips its collections
            raise
        # `validate` leaves nothing to close, and Python's teardown would be a twentieth of its time.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):  # `main` has reported it
                stream.flush()
        os._exit(int(ending.code or 0))


if __name__ == "__main__":
    run()
