"""The cupti tracer's tables, as an H100 recorded them for part of the self-test."""

import json
import shutil

import numpy as np
import pytest

import profharness as ph
from profharness.model.errors import SetupError, UsageError
from profharness.parsers.cupti import read_trace
from profharness.tools.cupti import bindings_version

TRACE = "worker-1.cupti.npz"


def outcome(case):
    return case.verdict, case.clock, case.kernels, case.checks


def altered(recording, tmp_path, change):
    run = shutil.copytree(recording("faults_cupti"), tmp_path / "run")
    tables = dict(np.load(run / TRACE))
    with (run / TRACE).open("wb") as file:
        np.savez(file, **tables | change(tables))
    return {case.id: case for case in ph.validate(run).cases}


def test_each_case_gets_the_verdict_and_the_kernel_time_that_nsys_gives(judged):
    by_nsys = {case.id: case for case in judged("selftest_checked").cases}
    cases = judged("faults_cupti").cases
    assert [case.verdict for case in cases].count("invalid") == 2
    for case in cases:
        assert outcome(case) == outcome(by_nsys[case.id]), case.id
        assert case.kernel_sum_us == pytest.approx(by_nsys[case.id].kernel_sum_us, rel=0.02), case.id


def test_kernels_have_readable_names_and_every_operation_has_its_launch(recording):
    trace = read_trace(recording("faults_cupti") / TRACE)
    assert any(name.startswith("void at::native::") for name in trace.ops["name"])
    assert (trace.ops["launch"].between(1, trace.ops["start"])).all()
    assert {call.error for call in trace.failed_calls} == {"CUDA_ERROR_INVALID_VALUE (1)"}


def test_a_failed_call_is_read_only_if_it_ends_a_capture(recording, tmp_path):
    tables = dict(np.load(recording("faults_cupti") / TRACE))
    texts = json.loads(tables["texts"].tobytes())
    tables["calls"]["name"][:2], tables["calls"]["return_value"][:2] = (len(texts), len(texts) + 1), 901
    texts += ["cudaStreamBeginCapture_v10000", "cudaStreamEndCapture_v10000"]
    np.savez(tmp_path / TRACE, **tables | {"texts": np.frombuffer(json.dumps(texts).encode(), np.uint8)})
    roles = read_trace(tmp_path / TRACE).calls["role"]
    assert [role for role in roles if "capture" in role] == ["end capture"]


def test_no_case_is_valid_if_records_were_dropped(recording, tmp_path):
    case = altered(recording, tmp_path, lambda tables: {"dropped": 3})["own_graph/inference/eager"]
    assert case.verdict != "valid"
    assert "dropped 3 records" in case.findings[0].evidence


def test_a_kernel_without_timestamps_counts_as_lost(recording, tmp_path):
    def without_times(tables):
        tables["kernels"]["start"][tables["kernels"]["graph_node_id"] != 0] = 0
        return {}

    assert altered(recording, tmp_path, without_times)["own_graph/inference/eager"].verdict != "valid"


def test_a_truncated_trace_is_refused(recording, tmp_path):
    (tmp_path / TRACE).write_bytes((recording("faults_cupti") / TRACE).read_bytes()[:5000])
    with pytest.raises(UsageError, match="not a whole trace"):
        read_trace(tmp_path / TRACE)


@pytest.mark.parametrize(("cuda", "told"), [(None, "needs a GPU"), ("12.8", "CUDA 13"), ("99.1", r"python==99\.1\.\*")])
def test_a_machine_that_cupti_does_not_fit_is_told_why(cuda, told):
    with pytest.raises(SetupError, match=told):
        bindings_version(cuda)
