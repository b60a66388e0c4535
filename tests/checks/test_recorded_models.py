"""Whole models on an H100 and an H200, judged as they were recorded."""

import json

import pytest


@pytest.fixture(scope="module")
def llama(judged):
    return {case.executor: case for case in judged("llama").cases}


@pytest.fixture(scope="module")
def nanogpt(judged):
    return {case.executor: case for case in judged("nanogpt").cases}


def test_llama_is_valid_on_six_executors_and_its_clocks_agree_with_or_without_the_blocker(llama):
    assert [(case.verdict, case.checks["clock-disagreement"]) for case in llama.values()] == [("valid", "passed")] * 6
    assert {name for name, case in llama.items() if not case.gated} == {"eager", "thunder-torch"}
    assert [case.checks["wrong-result"] for name, case in llama.items() if name != "eager"] == ["passed"] * 5


def test_the_phases_add_up_to_the_step_and_are_idle_for_the_rest_of_their_wall_time(llama, nanogpt):
    for case in (*llama.values(), *nanogpt.values()):
        names = ["forward", "backward", *["optimizer"] * (case.workload == "nanogpt")]
        assert [phase.name for phase in case.phases] == names
        assert sum(phase.busy_us for phase in case.phases) == pytest.approx(case.busy_us, rel=0.02)
        for phase in case.phases:
            assert phase.idle_percent == pytest.approx(100 * (1 - phase.busy_us / phase.wall_us))


def test_the_kinds_of_kernel_show_where_llamas_executors_differ(llama):
    eager, compiled, thunder, unfused = (
        llama[name].time_by_kind_us for name in ("eager", "compile", "thunder", "thunder-torch")
    )
    assert [compiled["matmul"], thunder["matmul"]] == pytest.approx([eager["matmul"]] * 2, rel=0.03)
    assert thunder["attention"] > 1.5 * compiled["attention"] > 0
    assert eager["fused"] == unfused["fused"] == unfused["attention"] == 0


def test_cuda_graphs_hold_all_of_nanogpt_but_its_optimizer(nanogpt):
    assert {name: (case.verdict, round(case.graph_percent)) for name, case in nanogpt.items()} == {
        "eager": ("valid", 0),
        "compile": ("valid", 0),
        "compile-reduce-overhead:fullgraph": ("valid", 98),
    }


def test_a_step_that_replays_graphs_has_no_peak_memory(nanogpt):
    """What such a step asks the allocator for is 1.5 GB, where the same kernels need 5.5 GB without graphs."""
    assert {name for name, case in nanogpt.items() if case.peak_memory_bytes} == {"eager", "compile"}


def test_a_models_table_cuts_nothing_off(cli, recording):
    shown = cli("validate", recording("nanogpt")).stdout
    assert shown.count("compile-reduce-overhead:fullgraph  ") >= 3  # whole, in the rows of each of the model's tables
    assert "attention" in shown
    assert "optimizer" in shown
    assert "…" not in shown


def test_convolutions_that_cudnn_spreads_over_streams_are_valid(judged):
    (case,) = judged("mobilenet_streams").cases
    assert case.verdict == "valid"
    assert case.gated is True
    assert case.kernel_sum_us > 5 * case.time_us


@pytest.fixture(scope="module")
def stored_training(cli, recording):
    """Only a history was kept of these runs, so this shows how verdicts are summed up, and not how they are reached."""
    shown = cli("report", recording("dashboard") / "runs.db", "--dashboard", "--format", "json").stdout
    rows = (row for row in json.loads(shown)["rows"] if row["pass_name"] == "train")
    return {(row["suite"], row["precision"], row["executor"]): row for row in rows}


def test_five_models_of_each_suite_pass_but_for_thunderfx_in_amp(stored_training):
    assert [row["total"] for row in stored_training.values()] == [5] * (3 * 2 * 3)
    assert {key: row["passed"] for key, row in stored_training.items() if row["passed"] < 5} == {
        ("huggingface", "amp", "thunderfx"): 1,
        ("torchbench", "amp", "thunderfx"): 0,
    }
    assert all(row["speedup"]["count"] == row["passed"] for row in stored_training.values())


def test_the_dashboard_says_why_each_model_is_left_out(stored_training):
    text, images = (stored_training[suite, "amp", "thunderfx"] for suite in ("huggingface", "torchbench"))
    crashed = [index for index, model in enumerate(text["models"]) if "INTERNAL ASSERT" in (model["left_out"] or "")]
    assert crashed == [0, 1, 3, 4]
    assert all("__bfloat, but got a tensor of dtype __half" in text["models"][index]["left_out"] for index in crashed)
    assert all("gradient" in model["left_out"] for model in images["models"])
    assert images["speedup"]["value"] is None


def test_judged_afresh_a_wrong_result_or_a_failure_leaves_a_model_out_and_a_sound_one_passes(cli, recording):
    """What the tests of the stored dashboard cannot show: that today's checks still reach such verdicts."""
    runs = map(recording, ("matrix", "mobilenet_streams", "nanogpt"))
    rows = json.loads(cli("report", *runs, "--dashboard", "--format", "json").stdout)["rows"]
    models = {model["case_id"]: model for row in rows for model in row["models"]}
    wrong = models["rope[config=llama_3_8b,form=qkv]/backward/thunder"]
    assert not wrong["passed"]
    assert wrong["left_out"].startswith("wrong-result: ")
    failed = models["adam[form=fused,size=tiny]/inference/thunder"]
    assert not failed["passed"]
    assert "examine(" in failed["left_out"]
    training = [row for row in rows if row["pass_name"] == "train"]
    assert [row["passed"] for row in training] == [1] * 4
    assert [row["speedup"]["count"] for row in training if row["suite"] == "nanogpt"] == [1] * 3
