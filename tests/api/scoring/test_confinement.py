"""What a confined candidate is refused, and what it can still do. Every target is one that these tests make."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import profharness as ph
from profharness.tools.confinement import limits
from profharness.tools.confinement.variables import is_passed_on

QUICK = {"device": "cpu", "tracer": "kineto", "max_time": 0.05}
PROBLEM = """
import os, pathlib, socket, subprocess, sys, tempfile, threading, time
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2

def get_inputs():
    rows = int(pathlib.Path("sizes").with_suffix(".txt").read_text())
    return [torch.randn(rows, int(os.environ["COLUMNS_OF_X"]))]
"""
REFUSED = {
    "overwrites": ("open('{folder}/results.csv', 'w')", "results.csv"),
    "removes": ("os.remove('{folder}/results.csv')", "results.csv"),
    "truncates": ("os.truncate('{folder}/results.csv', 0)", "results.csv"),
    "writes_through_a_link": ("open('data/rows.txt', 'a')", "data/rows.txt"),
    "plants_in_a_cache": ("open('{folder}/triton/kernel.so', 'w')", "kernel.so"),
    "links_for_the_harness": ("os.symlink('{folder}/results.csv', '../../worker.log')", "worker.log"),
    "connects": ("socket.create_connection(('127.0.0.1', {port}))", "socket"),
    "connects_locally": ("socket.socket(socket.AF_UNIX).connect('{folder}/socket')", "Connection refused"),
    "signals": ("os.kill({pid}, 9)", "os.kill"),
    "reads_a_process": ("open('/proc/{pid}/environ').read()", "environ"),
}
STOPPED = {
    "forks": ("children = [subprocess.Popen(['sleep', '60']) for _ in range(25)]\ntime.sleep(60)", "20 processes"),
    "fills_the_disk": ("open('large', 'wb').write(bytes(60_000_000))\ntime.sleep(60)", "0.05 GB to disk"),
}
ALLOWED = """
assert open("data/rows.txt").read() == open(f"table_{{3}}.txt").read() == open("results.csv").read() == "mine"
assert pathlib.Path(__file__).with_name("notes.txt").read_text() == "mine"
beside, home = os.path.dirname(__file__), os.path.expanduser("~")
for folder in (".", beside, home, tempfile.gettempdir(), os.environ["TRITON_CACHE_DIR"]):
    os.makedirs(folder, exist_ok=True)
    open(os.path.join(folder, "results.csv"), "w").write("the candidate's")
assert subprocess.run(["sh", "-c", "echo > {folder}/results.csv"], stderr=subprocess.DEVNULL).returncode
assert not os.access("/proc/sys/kernel/core_pattern", os.W_OK)
assert subprocess.run(["sh", "-c", "printf named > /proc/self/comm"]).returncode == 0  # as CUDA does when it starts
assert "hunter2" not in f"{{os.environ}} {{open('/proc/self/environ').read()}}"
"""


@pytest.fixture(scope="module")
def confined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confined")
    for name in ("data", "triton", "candidates"):
        (folder / name).mkdir()
    for name in ("results.csv", "data/rows.txt", "table_3.txt", "candidates/notes.txt"):
        (folder / name).write_text("mine")
    (folder / "sizes.txt").write_text("64")
    (folder / "problem.py").write_text(PROBLEM)
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.chdir(folder)
        patch.setattr(limits, "MOST_PROCESSES", 20)
        patch.setattr(limits, "MOST_DISK_BYTES", 50_000_000)
        for name, value in {"COLUMNS_OF_X": "32", "DATABASE": "hunter2", "TRITON_CACHE_DIR": "triton"}.items():
            patch.setenv(name, value)
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.enter_context(socket.create_server("socket", family=socket.AF_UNIX))
        other = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        stack.enter_context(other)
        texts = {name: text for name, (text, _) in (REFUSED | STOPPED).items()} | {"allowed": ALLOWED}
        for name, text in texts.items():
            text = text.format(folder=folder, port=server.getsockname()[1], pid=other.pid)
            (folder / "candidates" / f"{name}.py").write_text(f"{text}\nModelNew = Model\n")
        scores = ph.score("problem.py", "candidates", output="run", **QUICK).scores
        yield SimpleNamespace(folder=folder, other=other, scores={score.name[:-3]: score for score in scores})


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_what_was_refused(confined, name):
    score = confined.scores[name]
    assert score.verdict == "did not build"
    assert REFUSED[name][1] in score.message
    assert "--no-confine" in score.message


@pytest.mark.parametrize("name", STOPPED)
def test_a_candidate_past_a_limit_is_stopped(confined, name):
    score = confined.scores[name]
    assert score.verdict == "crashed"
    assert STOPPED[name][1] in score.message


def test_a_candidate_reads_the_users_files_and_writes_its_own(confined):
    assert (confined.scores["allowed"].verdict, confined.scores["allowed"].message) == ("valid", "")
    assert [(confined.folder / name).read_text() for name in ("results.csv", "data/rows.txt")] == ["mine", "mine"]
    assert not list((confined.folder / "triton").iterdir())
    assert not (confined.folder / "candidates/results.csv").exists()
    assert confined.other.poll() is None


SANITIZER = """#!{python}
import socket, subprocess, sys
if "--version" in sys.argv:
    sys.exit(print("Version 2025.3"))
socket.socket(socket.AF_UNIX).connect("{folder}/socket")  # the real one connects to the process that it watches
if "--tool=memcheck" in sys.argv:
    subprocess.run(sys.argv[sys.argv.index("-u") - 1 :])
    print("========= Invalid __global__ read of size 4 bytes\\n=========     at double+0x250 in double.cu:11")
"""
UNDER_SANITIZER = """
if "one_step_main" in str(sys.orig_argv):
    for attempt in (lambda: open("{folder}/results.csv", "w"), lambda: socket.socket(socket.AF_UNIX).connect("socket")):
        try:
            attempt()
        except OSError as error:
            print(type(error).__name__, file=open(os.path.expanduser("~/refusals"), "a"))
ModelNew = Model  # it names triton, so its home is kept
"""


def test_the_sanitizer_is_not_confined_and_the_candidate_under_it_is(confined, monkeypatch, tmp_path):
    texts = {"compute-sanitizer": SANITIZER, "watched.py": UNDER_SANITIZER}
    for name, text in texts.items():
        (tmp_path / name).write_text(text.format(folder=confined.folder, python=sys.executable))
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr("profharness.api.scoring.score.check_sanitizer", lambda *_, **__: None)
    (score,) = ph.score("problem.py", tmp_path / "watched.py", sanitize=True, output=tmp_path / "run", **QUICK).scores
    assert score.verdict == "invalid"
    assert "double.cu:11" in score.message
    (refusals,) = tmp_path.glob("profharness/*/refusals")
    assert refusals.read_text().split() == ["PermissionError", "ConnectionRefusedError"]


def test_memory_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "_EVERY_S", 0)
    with subprocess.Popen(["sh", "-c", "cat; true"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reaper:
        reaper.stdin.write(b"started\n")
        reaper.stdin.flush()
        reaper.stdout.readline()
        assert limits.Limits(reaper.pid, []).exceeded() is None
        monkeypatch.setattr(limits, "MEMORY_SHARE", 1e-9)
        assert "of the host's memory" in limits.Limits(reaper.pid, []).exceeded()


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("CUDA_VISIBLE_DEVICES", "1", True),
        ("TORCH_CUDA_ARCH_LIST", "9.0", True),
        ("BATCH", "8", True),
        ("HF_TOKEN", "x", False),
        ("NVIDIA_API_KEY", "x", False),
        ("SSH_AUTH_SOCK", "/x", False),
        ("TRITON_REDIS_URL", "redis://me:x@host", False),
    ],
)
def test_only_variables_that_are_needed_and_hold_no_secret_are_passed_on(name, value, is_kept):
    assert is_passed_on(name, value, asked_for={"BATCH", "HF_TOKEN"}) is is_kept


def test_a_kernel_that_cannot_confine_stops_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("landlockpy.supported", lambda: False)
    (tmp_path / "problem.py").write_text(PROBLEM)
    (tmp_path / "new.py").write_text("ModelNew = Model")
    done = cli("score", "problem.py", "new.py", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (3, 1)
    assert "no Landlock" in done.stderr
    assert "--no-confine" in done.stderr


def test_an_older_kernel_refuses_signals_too():
    code = """
import os, subprocess, landlockpy
from profharness.tools.confinement import rights
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
rights._filter_system_calls(guards_signals=True)
os.kill(os.getpid(), 0)
os.kill(child.pid, 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "line 7" in done.stderr
    assert "PermissionError" in done.stderr


ON_OPENMP_THREADS = """
import ctypes, os, pathlib, types
import torch
from profharness.tools.confinement import rights

torch.set_num_threads(2)
torch.ones(1 << 20).sin()
rights.RestrictFlag = types.SimpleNamespace(TSYNC=rights.RestrictFlag(0))  # as on a kernel that lacks it
os.mkdir("own")
rights.confine(rights.Confinement(own_folders=[], scratch="own"))

@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def write(_):
    try:
        open("results.csv", "w")
    except PermissionError:
        os.write(1, b"refused ")

ctypes.CDLL(None).GOMP_parallel(write, None, 2, 0)
"""


def test_a_parallel_loop_does_not_run_on_threads_from_before_the_confinement(tmp_path):
    done = subprocess.run([sys.executable, "-c", ON_OPENMP_THREADS], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["refused", "refused"], done.stderr
    assert not (tmp_path / "results.csv").exists()
