"""Fixtures and markers. `make test-gpu` loads this file with no test package but pytest."""

import lzma
import os
import sqlite3
import subprocess
import tarfile
import textwrap
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

import profharness as ph
from support import command_line, fake_programs, warm_start

TESTS = Path(__file__).parent
LENGTHY = ("nsys", "browser", "slow")

if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, and do not skip, where there is no GPU")


@cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_configure(config):
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError("torch sees no GPU, so the GPU tests cannot run. Try `make doctor`.")


def pytest_collection_modifyitems(items):
    """Files are handed out in this order, so the quick ones come last and even out the cores' work."""
    on_cpu = (item for item in items if not item.get_closest_marker("gpu"))  # the GPU's tests keep their order
    lengthy = Counter(item.path for item in on_cpu if any(map(item.get_closest_marker, LENGTHY)))
    items.sort(key=lambda item: -lengthy[item.path])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def tripwire(tmp_path_factory):
    """A folder with an `nsys` that only leaves a file there."""
    folder = tmp_path_factory.mktemp("tripwire")
    (folder / "nsys").write_text('#!/bin/sh\n: > "$0.called"\n')
    (folder / "nsys").chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def nsys_only_with_its_marker(request, tripwire):
    """So that a test which `make test-quick` cannot run also fails on the machines that have nsys."""
    if any(map(request.node.get_closest_marker, ("nsys", "gpu"))):
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tripwire), prepend=os.pathsep)
        yield
    if (called := tripwire / "nsys.called").exists():
        called.unlink()
        pytest.fail("this test looks for nsys, so it needs @pytest.mark.nsys", pytrace=False)


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    """Leaves only the given driver, and the given releases of nsys and ncu in that order on PATH, to be found."""

    def arrange(driver=None, *, nsys=(), ncu=()):
        programs = [("nsys", release, fake_programs.NSYS) for release in nsys]
        programs += [("ncu", release, fake_programs.NCU) for release in ncu]
        for name, release, answer in programs:
            fake_programs.write_program(tmp_path / name / release / name, answer.format(release))
        monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name / release) for name, release, _ in programs))
        monkeypatch.setattr("profharness.tools.search.usual_roots", list)
        for module in ("tools.nsys", "tools.ncu", "api.doctor"):
            monkeypatch.setattr(f"profharness.{module}.installed_driver", lambda: driver)

    return arrange


@pytest.fixture(scope="module")
def started_warm():
    """Planning, and workers under kineto, take a fraction of a second: see support/warm_start.py."""
    with pytest.MonkeyPatch.context() as patch:
        stand_in = SimpleNamespace(**vars(subprocess) | {"Popen": warm_start.popen})
        patch.setattr("profharness.tools.processes.subprocess", stand_in)
        yield


@pytest.fixture(scope="module")
def profile(started_warm):
    """`ph.profile` for a test that is not about the tracer or the times: on the CPU, brief, and with no nsys."""

    def run(*workloads, **options):
        return ph.profile(*workloads, **{"device": "cpu", "tracer": "kineto", "max_time": 0.05} | options)

    return run


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """The folder of a real GPU run. Tests that alter one must copy it first."""

    @cache
    def folder(name):
        if (TESTS / "recordings" / name).is_dir():
            return TESTS / "recordings" / name
        target = tmp_path_factory.mktemp(name)
        with tarfile.open(TESTS / "recordings" / f"{name}.tar.xz") as archive:
            archive.extractall(target, filter="data")
        return target

    return folder


@pytest.fixture(scope="session")
def judged(recording):
    """Today's verdict on a recording, or on one of its runs, as in `gate/same-1`. It is worked out once."""

    @cache
    def result(name):
        archive, _, run = name.partition("/")
        return ph.validate(recording(archive) / run)

    return result


@cache
def unpacked_trace(name):
    return lzma.decompress((TESTS / "traces" / f"{name}.sqlite.xz").read_bytes())


@pytest.fixture
def trace_file(tmp_path):
    def unpack(name, script=""):
        path = tmp_path / f"{name}.sqlite"
        path.write_bytes(unpacked_trace(name))
        sqlite3.connect(path).executescript(script).connection.close()
        return path

    return unpack


@pytest.fixture(scope="session")
def cli():
    """Runs a command in the test's own process. It takes `cwd` and `env`."""
    return command_line.in_this_process


@pytest.fixture(scope="session")
def cli_process():
    """Runs a command as a user does, for what only a process of its own can show."""
    return command_line.in_a_new_process


@pytest.fixture(scope="session")
def write_workloads():
    def write(path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("import torch\nimport profharness as ph\n" + textwrap.dedent(body))
        return path

    return write
