import os
import subprocess
import sys

import psutil

from profharness.tools import suspending

ENDING = """if True:
    import ctypes, sys, threading
    threading.Thread(target=sys.stdin.read).start()
    ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_process_has_not_ended_while_a_thread_outlives_its_first():
    with subprocess.Popen([sys.executable, "-c", ENDING], stdin=subprocess.PIPE) as process:
        while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE:
            os.sched_yield()
        assert suspending._status(process.pid) == (b"R", os.getpid())
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert suspending._status(process.pid) == (b"Z", os.getpid())
