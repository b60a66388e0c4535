import subprocess
import sys
import time
from contextlib import ExitStack
from unittest.mock import patch

import psutil
from hypothesis import given
from hypothesis import strategies as st

from profharness.run.turns import Turns
from profharness.tools.processes import contained

MOVES = ["alone", "patient", "beside", "host", "spared", "poll", "poll", "poll"]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(MOVES)), max_size=80))
def test_a_worker_that_is_alone_has_no_company_and_someone_can_always_go_on(moves):
    turns, running, wanted = Turns(), {}, dict.fromkeys(range(4), "beside")
    with ExitStack() as stack:
        stack.enter_context(patch("profharness.run.turns.suspend_descendants", lambda roots: [[1] for _ in roots]))
        stack.enter_context(patch("profharness.run.turns.resume"))
        seats = [stack.enter_context(turns.seat()) for _ in wanted]
        for worker, move in moves:
            if move in ("host", "spared"):
                if running.get(worker) == "beside":
                    running[worker] = move
                    seats[worker].allow_suspension(0, after_s=1000 * (move == "spared"))
            elif move != "poll":
                running.pop(worker, None)
                wanted[worker] = move
                seats[worker].request(alone=move != "beside", may_suspend=move == "alone")
            elif worker in wanted and seats[worker].try_grant():
                running[worker] = wanted.pop(worker)
            awake = [turn for worker, turn in running.items() if not seats[worker].is_suspended]
            assert "alone" not in running.values() or awake == ["alone"]
            assert "patient" not in running.values() or len(running) == 1
            assert all(running[worker] == "host" for worker in running if seats[worker].is_suspended)
        is_any_awake = any(not seats[worker].is_suspended for worker in running)
        assert is_any_awake or any(seats[worker].try_grant() for worker in wanted)


def test_only_workers_that_have_started_count_as_contexts():
    turns = Turns()
    with turns.seat() as sampling, turns.seat() as idle, turns.seat() as not_started:
        sampling.has_context = idle.has_context = True
        sampling.request(alone=True)
        idle.request(alone=True)
        assert [seat.try_grant() for seat in (not_started, idle, sampling)] == [False, False, True]
        assert sampling.grant(1).other_contexts == 1


def sleepers_under(root, count):
    while len(found := [one for one in psutil.Process(root).children(True) if one.name() == "sleep"]) < count:
        time.sleep(0.01)
    return found


def test_a_quick_build_keeps_its_turn():
    turns = Turns()
    with turns.seat() as building, turns.seat() as sampling:
        assert building.try_grant()
        building.allow_suspension(0, after_s=1000)
        sampling.request(alone=True)
        assert not sampling.try_grant()
        building.request(alone=False)
        assert [seat.try_grant() for seat in (sampling, building)] == [False, True]


def test_work_on_the_host_is_suspended_while_another_samples():
    turns, command = Turns(), ["sh", "-c", "(setsid sleep 100 &); sleep 100; :"]
    with turns.seat() as building, contained(command, None) as process:
        building.try_grant()
        building.allow_suspension(process.pid)
        sleepers = sleepers_under(process.pid, 2)
        with turns.seat() as sampling:
            sampling.request(alone=True)
            assert sampling.try_grant()
            assert {one.status() for one in sleepers} == {psutil.STATUS_STOPPED}
        assert psutil.STATUS_STOPPED not in {one.status() for one in sleepers}


def test_suspended_processes_die_with_the_harness():
    program = """if True:
        import sys
        from profharness.tools.processes import contained
        from profharness.tools.suspending import suspend_descendants

        with contained(["sleep", "100"], None) as process:
            sys.stdin.readline()
            print(len(suspend_descendants([process.pid])[0]), flush=True)
            sys.stdin.readline()
    """
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as harness:
        (sleeper,) = sleepers_under(harness.pid, 1)
        harness.stdin.write(b"\n")
        harness.stdin.flush()
        assert harness.stdout.readline() == b"1\n"
        harness.kill()
    sleeper.wait(10)
    assert not sleeper.is_running()
