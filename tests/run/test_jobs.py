"""`-j`, on the CPU."""

import itertools
import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import psutil
import pytest

import profharness as ph
from profharness.api.profile import Interrupted
from profharness.model.protocol.messages import Waiting
from profharness.run.jobs import default_jobs
from support.fake_lane import FakeLane

# `meet` returns only once two workers are in it, so a run that is not side by side times out.
PREAMBLE = """
    import os, pathlib, time

    HERE = pathlib.Path(__file__).parent

    def meet():
        (HERE / f"met-{os.getpid()}").touch()
        while len(list(HERE.glob("met-*"))) < 2:
            time.sleep(0.02)

    def note(what):
        with open(HERE / "notes", "a") as notes:
            print(os.getpid(), what, file=notes)
"""


def notes(folder):
    return [tuple(line.split()) for line in (folder / "notes").read_text().splitlines()]


def test_workers_build_side_by_side_and_sample_alone_and_waiting_costs_no_time(profile, tmp_path, write_workloads):
    body = """
    @ph.workload(pauses=[0, 20], executors="eager")
    def mine(pauses):
        meet()
        for _ in range(pauses):
            note("building")
            time.sleep(0.05)
        calls = iter(range(10**9))
        return ph.Step(lambda: note("step") if next(calls) else None)
    """
    result = profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    assert [case.verdict for case in result.cases] == ["valid"] * 2
    turns = [what for (_, what), _ in itertools.groupby(notes(tmp_path))]
    assert turns in (["building", "step", "building", "step"], ["step", "building", "step"])
    assert result.cases[1].compile_s < ph.load(result.path).run.workers[1].seconds["waiting for its turn"]
    assert "taken beside other workers" in result.remarks[0]


@pytest.mark.parametrize("waits", ["benchmarker.benchmark_cpu(int, warmup=1, rep=1)", "torch.cuda.synchronize()"])
def test_the_others_are_suspended_for_any_autotuner_but_not_while_it_compiles(
    profile, tmp_path, write_workloads, waits
):
    body = f"""
    import contextlib, subprocess

    @ph.workload(role=["tunes", "builds"], executors="eager")
    def mine(role):
        from torch._inductor.runtime.benchmarking import benchmarker

        meet()
        while role == "builds" and not (HERE / "done").exists():
            note("building")
            time.sleep(0.01)
        for _ in range(2 * (role == "tunes")):
            subprocess.run(["sleep", "0.3"])
            with contextlib.suppress(RuntimeError, AssertionError):  # there is no GPU to wait for
                {waits}
            note("first trial"), time.sleep(0.1), note("last trial")
        (HERE / "done").touch()
        return ph.Step(int)
    """
    profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    turns = [what for (_, what, *_), _ in itertools.groupby(notes(tmp_path))]
    assert turns[:6] == ["building", "first", "last"] * 2


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("clock", "is_alone"), [("cudaEventElapsedTime", True), ("clock_gettime", False)])
def test_the_others_are_suspended_for_a_compiled_library_that_reads_a_clock(
    profile, tmp_path, write_workloads, clock, is_alone
):
    source = f'const char *needs = "libcudart.so {clock}"; int tune(void) {{ return 0; }}'
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libtuner.so"], input=source.encode(), check=True)
    body = """
    import ctypes

    @ph.workload(role=["tunes", "builds"], executors="eager")
    def mine(role):
        meet()
        while role == "builds" and not (HERE / "done").exists():
            note("building")
            time.sleep(0.01)
        if role == "tunes":
            ctypes.CDLL(str(HERE / "libtuner.so"))
            note("first trial"), time.sleep(0.2), note("last trial")
        (HERE / "done").touch()
        return ph.Step(int)
    """
    profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    steps = [what for _, what, *_ in notes(tmp_path)]
    assert (steps[steps.index("first") + 1] == "last") is is_alone


def test_an_extensions_build_is_suspended_for_a_sampler(profile, tmp_path, write_workloads):
    ninja = f"while ! grep -q step {tmp_path}/notes; do echo 0 building >> {tmp_path}/notes; sleep 0.01; done"
    (tmp_path / "ninja").write_text(f"#!/bin/sh\n{ninja}\necho 0 built >> {tmp_path}/notes\n")
    (tmp_path / "ninja").chmod(0o755)
    body = """
    import subprocess

    @ph.workload(role=["samples", "builds"], executors="eager")
    def mine(role):
        meet()
        if role == "builds":
            subprocess.run(["ninja", "-v"], env={"PATH": f"{HERE}:{os.defpath}"})
            return ph.Step(int)
        while not (HERE / "notes").exists():
            time.sleep(0.01)
        calls = iter(range(10**9))
        return ph.Step(lambda: (note("step"), time.sleep(0.01)) if next(calls) else None)
    """
    result = profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    assert [case.verdict for case in result.cases] == ["valid"] * 2
    assert [what for what, _ in itertools.groupby(what for _, what in notes(tmp_path))][:2] == ["building", "step"]
    assert [what for _, what in notes(tmp_path)][-1] == "built"


def test_a_first_step_is_suspended_for_a_sampler_and_that_is_no_compile_time(profile, tmp_path, write_workloads):
    body = """
    @ph.workload(role=["samples", "compiles"], executors="eager")
    def mine(role):
        meet()
        calls = iter(range(10**9))

        def sample():
            while not (HERE / "notes").exists():
                time.sleep(0.01)
            if next(calls):
                note("step")
                time.sleep(0.02)

        def compile_once():
            if not next(calls):
                note("compiling")
                while "step" not in (HERE / "notes").read_text():
                    time.sleep(0.01)
                note("compiled")

        return ph.Step(sample if role == "samples" else compile_once)
    """
    result = profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    assert [case.verdict for case in result.cases] == ["valid"] * 2
    assert [what for what, _ in itertools.groupby(what for _, what in notes(tmp_path))][:3] == [
        "compiling",
        "step",
        "compiled",
    ]
    assert result.cases[1].compile_s < 0.02 * sum(what == "step" for _, what in notes(tmp_path))


def test_a_case_that_runs_out_of_memory_beside_others_is_tried_again_alone(profile, tmp_path, write_workloads):
    body = """
    @ph.workload(needs=["all", "little", "too_much"], executors="eager")
    def mine(needs):
        tries = HERE / f"tried-{needs}"
        is_first = not tries.exists()
        tries.touch()
        note(needs)
        if needs == "too_much" or (needs == "all" and is_first):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return ph.Step(int)
    """
    result = profile(write_workloads(tmp_path / "mine.py", PREAMBLE + body), jobs=2, output=tmp_path / "run")
    run = ph.load(result.path).run
    assert [case.verdict for case in result.cases] == ["valid", "valid", "failed"]
    assert [run.worker(case.worker).had_company for case in run.cases] == [False, True, False]
    assert [what for _, what in notes(tmp_path)].count("all") == 2


def test_an_interrupt_reaches_a_worker_that_waits_for_its_turn(profile, tmp_path, write_workloads):
    body = """
    @ph.workload(role=["waits", "hangs"], executors="eager")
    def mine(role):
        meet()
        time.sleep(1000 * (role == "hangs" and not (HERE / "mended").exists()))
        return ph.Step(int)
    """
    file, pressed = write_workloads(tmp_path / "mine.py", PREAMBLE + body), []

    def press(message):
        if isinstance(message, Waiting) and not pressed:
            pressed.append(os.kill(os.getpid(), signal.SIGTERM))

    with pytest.raises(Interrupted) as caught:
        profile(file, jobs=2, output=tmp_path / "run", _listener=press)
    assert [case.verdict for case in caught.value.result.cases] == ["unknown"] * 2
    (tmp_path / "mended").touch()
    assert profile(file, jobs=2, output=tmp_path / "run", resume=True).verdict == "valid"


@pytest.mark.parametrize("rows", [[1], [1, 2, 3, 4, 5]])
def test_with_several_devices_every_case_is_measured_once_and_a_group_stays_on_one(profile_on, rows):
    lanes = [FakeLane(name) for name in "ab"]
    result = profile_on(lanes, "gelu", executors="eager,compile", params={"rows": rows}, jobs=3)
    assert sorted(case_id for lane in lanes for case_id in lane.measured) == sorted(case.id for case in result.cases)
    assert result.remarks == []


@pytest.mark.parametrize(
    ("cores", "name", "jobs"), [(16, "llama", 6), (4, "llama", 2), (1, "llama", 1), (16, "rope_bwd", 1)]
)
def test_the_default_follows_the_cores_and_the_cases(recording, monkeypatch, cores, name, jobs):
    run = ph.load(next(recording(name).rglob("run.json"))).run
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**11))
    specs = [case.spec for case in run.cases] * (6 if name == "llama" else 1)
    assert default_jobs(run.machine, specs, 1).count == jobs


@pytest.mark.parametrize("jobs", [0, -1, 33, 1.5, "2"])
def test_a_senseless_number_of_jobs_is_refused(jobs):
    with pytest.raises(ph.UsageError, match="-j takes a whole number"):
        ph.profile("gelu", jobs=jobs)
