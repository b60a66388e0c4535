"""One program on an H100, recorded by nsys and by torch.profiler."""

import gzip
from pathlib import Path

from support.two_tracers import assert_same_steps

CHROME = Path(__file__).parents[2] / "traces/two_tracers.json.gz"


def test_both_recordings_give_the_same_steps_with_and_without_ranges(trace_file, tmp_path):
    chrome = tmp_path / "two_tracers.json"
    chrome.write_bytes(gzip.decompress(CHROME.read_bytes()))
    assert_same_steps(trace_file("two_tracers"), chrome, tmp_path)
