"""One program, traced by nsys and by torch.profiler. The cleaned recordings are left in the test's folder."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from profharness.parsers.nsys.clean import clean_export
from profharness.tools.nsys import find_nsys
from support.two_tracers import assert_same_steps

pytestmark = [pytest.mark.gpu, pytest.mark.nsys]

PROGRAM = [sys.executable, Path(__file__).parents[1] / "scripts/traced_steps.py"]


def test_both_tracers_see_the_same_steps_with_and_without_ranges(tmp_path):
    export, chrome, raw = tmp_path / "two_tracers.sqlite", tmp_path / "two_tracers.json", tmp_path / "raw"
    raw.mkdir()
    subprocess.run([*find_nsys().profile_command(raw, cuda=True, on_demand=True), *PROGRAM], check=True)
    subprocess.run([*PROGRAM, raw / "trace.json"], check=True)
    clean_export(raw / "trace.sqlite", export)
    recorded = json.loads((raw / "trace.json").read_text())
    shutil.rmtree(raw)
    events = [event for event in recorded["traceEvents"] if event["ph"] == "X"]
    chrome.write_text(json.dumps({"deviceProperties": recorded["deviceProperties"], "traceEvents": events}))
    assert_same_steps(export, chrome, tmp_path)
