"""`explain`, `compare` and `report`, given traces."""

import json
import math

import pytest

import profharness as ph
from profharness.checks.external.view.shapes import operator_count
from support.chrome_traces import Recorder

HEADS = [2, 8, 128, 64]
IMAGES, FILTERS = [4, 6, 10, 10], [8, 3, 3, 3]
STRIDES = ["[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "2"]


@pytest.mark.parametrize(
    ("operator", "dims", "values", "flops"),
    [
        ("addmm", [[5], [3, 4], [4, 5]], [], 2 * 3 * 4 * 5),
        ("bmm", [[7, 3, 4], [7, 4, 5]], [], 2 * 7 * 3 * 4 * 5),
        ("convolution", [IMAGES, FILTERS], ["", "", "", *STRIDES], 2 * 4 * 8 * 25 * 27),
        ("convolution_backward", [[4, 8, 5, 5], IMAGES, FILTERS], [*[""] * 4, *STRIDES, "[False, True, True]"], 43200),
        ("_scaled_dot_product_flash_attention", [HEADS] * 3, [*[""] * 4, "True"], 2 * 16 * 128 * 128 * 64),
        ("_scaled_dot_product_flash_attention_backward", [HEADS] * 4, [*[""] * 11, "False"], 8 * 16 * 128 * 128 * 64),
    ],
)
def test_flops_equal_counts_by_hand(operator, dims, values, flops):
    assert operator_count(f"aten::{operator}", "", json.dumps([dims, ["float"] * 2, values])).flops == flops


@pytest.mark.parametrize(
    ("kernel", "unaligned"),
    [("cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1>", [50257]), ("nvjet_sm90_tst_192x128_NNT", [])],
)
def test_the_kernels_name_shows_whether_an_odd_side_is_the_length_of_a_row(kernel, unaligned):
    inputs = json.dumps([[[8192, 768], [768, 50257]], ["c10::BFloat16"] * 2, []])
    assert operator_count("aten::mm", "", inputs, kernel).unaligned == unaligned


def test_shapes_in_a_name_are_counted_and_missing_ones_are_not():
    assert operator_count("aten::mm", "aten::mm, op_id = 3, sizes = [[3, 4], [4, 5]], input_op_ids", None).flops == 120
    assert operator_count("aten::mm", "aten::mm", "[[],[],[]]") is None


def test_explain_gives_the_distance_from_the_limit(cli, tmp_path):
    recorder, shapes = Recorder(), {"Input Dims": [[8192, 8192]] * 2, "Input type": ["c10::BFloat16"] * 2}
    for _ in range(4):
        recorder.range("aten::mm", [("nvjet", 1400)], "cpu_op", **shapes).range("aten::add", [("add", 100)], "cpu_op")
    path = recorder.write(tmp_path / "t.json")
    view = json.loads(cli("explain", path, "--format", "json").stdout)
    assert (view["flops"], view["bound"], view["busy_us"]) == (pytest.approx(2 * 8192**3), "compute", 1500)
    assert view["limit_percent"] == pytest.approx(100 * 2 * 8192**3 / 989e12 / 1400e-6)
    assert [(one["name"], one["time_us"]) for one in view["by_operator"]] == [("aten::mm", 1400), ("aten::add", 100)]
    assert "79% of the GPU's limit" in cli("explain", path).stdout


def test_explain_of_an_export_fits_one_screen(cli, trace_file):
    shown = cli("explain", trace_file("awkward_nodes"), "step").stdout
    assert len(shown.splitlines()) <= 70
    assert "waits for the host" in shown
    assert "launches no GPU work" in cli("explain", trace_file("awkward_nodes"), "idle").stderr


@pytest.mark.parametrize(("steps", "length", "code"), [(8, 1000, 0), (8, 1200, 4), (1, 1050, 3), (1, 1500, 4)])
def test_compare_is_a_gate(cli, tmp_path, steps, length, code):
    before = Recorder().steps(steps, ("same", 50), ("gemm", 1000)).write(tmp_path / "a.json")
    after = Recorder().steps(steps, ("same", 50), ("gemm", length)).write(tmp_path / "b.json")
    done = cli("compare", before, after, "--max-regression", "3%", "--format", "json")
    (case,) = json.loads(done.stdout)["cases"]
    assert (done.returncode, case["ratio"]) == (code, pytest.approx((50 + length) / 1050))
    assert [kernel["name"] for kernel in case["kernels"]] == ["gemm"] * (length != 1000)


def test_a_change_in_the_smaller_group_of_a_range_is_seen(tmp_path):
    for name, length in (("a.json", 1000), ("b.json", 1300)):
        Recorder().steps(9, ("k", 100)).steps(4, ("k", length)).write(tmp_path / name)
    comparison = ph.compare(tmp_path / "a.json", tmp_path / "b.json", max_regression="3%")
    assert [case.gate for case in comparison.cases] == ["pass", "regression"]
    assert [[(one.before_us, one.after_us) for one in case.kernels] for case in comparison.cases] == [
        [],
        [(1000, 1300)],
    ]


def test_a_kernels_change_has_an_interval_that_follows_its_scatter(cli, tmp_path):
    for name, steady, noisy in (("a.json", 1000.5, [900, 1100, 1000]), ("b.json", 1100.55, [1000, 1300, 1150])):
        recorder = Recorder()
        for length in noisy:
            recorder.range("step", [("steady", steady), ("noisy", length), ("same", 8000)])
        recorder.range("once", [("steady", steady)]).write(tmp_path / name)
    paths = tmp_path / "a.json", tmp_path / "b.json"
    step, once = ph.compare(*paths).cases
    steady, noisy = step.kernels
    # The standard deviations are 100 and 150 us, and Student's t for three instances is 4.303.
    assert math.log(noisy.ci[1] / 1.15) == pytest.approx(4.303 * math.hypot(0.1, 150 / 1150) / 3**0.5, rel=0.002)
    assert (steady.name, noisy.is_within_scatter, once.kernels[0].ci) == ("steady", True, None)
    for form in ("table", "markdown"):
        assert "+10.0% (8.8 to 11.2)" in cli("compare", *paths, "--format", form).stdout


def test_compare_takes_exports_but_not_a_trace_and_a_run(trace_file, recording):
    path = trace_file("awkward_nodes")
    assert ph.compare(path, path, max_regression="3%").verdict == "pass"
    with pytest.raises(ph.UsageError, match="one trace on each"):
        ph.compare(path, recording("rope_bwd"))


def test_the_page_draws_two_traces_and_names_stay_text(cli, tmp_path):
    name = "<script>alert`1`</script>"
    paths = [Recorder().steps(4, (name, us)).write(tmp_path / f"{us}.json") for us in (100, 200)]
    assert cli("report", *paths, "-o", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count('<section class="trace">') == 4
    assert page.index("<h2>The difference in ") < page.index("<h2>From A to B")
    assert "<h2>From A to B</h2>" in page
    assert "&lt;script&gt;alert`1`" in page
    assert name not in page


def test_work_from_outside_a_range_is_not_its_idle_time(cli, tmp_path):
    recorder = Recorder()
    recorder.launch("earlier", 80, at=1020)
    recorder.event("user_annotation", "step", recorder.now, 10)
    recorder.launch("prefetch", 10, at=1010, stream=9)
    recorder.launch("gemm", 50, at=1100)
    view = json.loads(cli("explain", recorder.write(tmp_path / "t.json"), "step", "--format", "json").stdout)
    assert [view[name] for name in ("span_us", "busy_us", "other_work_us", "waiting_us")] == [140, 60, 80, 0]


def test_one_rounded_microsecond_is_no_regression(tmp_path):
    before, after = (Recorder().steps(8, ("k", us)).write(tmp_path / f"{us}.json") for us in (4, 5))
    assert ph.compare(before, after, max_regression="3%").verdict == "inconclusive"


def test_groups_that_cannot_be_paired_raise_no_false_alarm(tmp_path):
    paths = []
    for name, lengths in (("a", [10] * 12 + [500] * 11), ("b", [10] * 8 + [40] * 4 + [500] * 11)):
        recorder = Recorder()
        for length in lengths:
            recorder.range("to", [("copy", length)])
        paths.append(recorder.write(tmp_path / f"{name}.json"))
    [case] = ph.compare(*paths).cases
    assert case.verdict == "inconclusive"
    assert "2 groups in A and 3 in B" in case.reason


def test_compare_details_only_the_ranges_that_changed_most(cli, tmp_path):
    for name, factor in (("a", 1), ("b", 2)):
        recorder = Recorder()
        for number in [*range(1, 10)] * 3:
            recorder.range(f"layer {number}", [(f"kernel_{number}", 100 * number * factor)])
        recorder.write(tmp_path / f"{name}.json")
    printed = cli("compare", tmp_path / "a.json", tmp_path / "b.json").stdout
    assert [number for number in range(1, 10) if f"kernel_{number}" in printed] == [4, 5, 6, 7, 8, 9]
    assert "the other 3 ranges" in printed


def test_explain_points_to_copies_that_nothing_hides(cli, tmp_path):
    recorder = Recorder().steps(3, ("a", 10), ("upload", 900))
    for event in recorder.events:
        if event["name"] == "upload":
            event["cat"] = "gpu_memcpy"
    assert (
        "Win at most 900.0 us of GPU time. Only copies run"
        in cli("explain", recorder.write(tmp_path / "t.json")).stdout
    )


def test_the_page_of_two_traces_says_that_their_gpus_differ(cli, tmp_path):
    recorder, page = Recorder().steps(3, ("a", 10)), tmp_path / "page.html"
    other = recorder.write(tmp_path / "b.json", deviceProperties=[{"id": 0, "name": "Tesla T4"}])
    cli("report", recorder.write(tmp_path / "a.json"), other, "-o", page)
    assert "The GPU differs: NVIDIA H100 80GB HBM3 in A, Tesla T4 in B." in page.read_text()
