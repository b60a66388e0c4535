"""Training loops on a GPU, written out by hand as a host that feeds a queue. Times are in microseconds."""

from collections import deque

import pytest

import profharness as ph
from profharness.checks.audit import judge_audit
from profharness.checks.audit.explaining import explanation_of_audited
from profharness.model import loop_schedule
from profharness.model.judged.result import Tolerances
from profharness.model.protocol import nvtx_names
from profharness.model.stored.audit import Audit, AuditLog
from profharness.model.stored.gpu import Gpu
from profharness.parsers.kineto.trace import read_ranks
from support.chrome_traces import H100, Recorder

GPU = Gpu(name=H100["name"], memory_bytes=H100["totalGlobalMem"], l2_bytes=0)
PLACES = [
    {"activity": "data loader", "line": "train.py:10", "function": "<module>"},
    {"activity": "forward pass", "line": "model.py:20", "function": "Block.forward"},
    {"activity": "other Python", "line": "train.py:30", "function": "<module>"},
]
QUEUE = 150


class Script:
    """A tracer slows its launches, and a launch blocks while the queue is full."""

    def __init__(self, body, steps=60, workers=0, tracers_cost=1.4):
        self.tracers_cost = tracers_cost
        self.recorder, self.done, self.queue = Recorder(), 0, deque(maxlen=QUEUE)
        self.steps, self.readings, self.intervals, self.samples, self.count = [], [], [], [], 0
        self.generations, self.stamps = [], []
        self.schedule, self.ready = loop_schedule.Schedule(20, workers, 2 * workers), 0
        while self.count < steps:
            body(self)

    @property
    def phase(self):
        return self.schedule.phase

    @property
    def moment(self):
        return self.recorder.now, max(self.recorder.now, self.done)

    def spend(self, us, place):
        start, self.recorder.now = self.recorder.now, self.recorder.now + us
        if self.phase in ("sampled", loop_schedule.STARTING_TRACER, "traced"):
            self.samples += [(at, place) for at in range(int(start) // 97 * 97 + 97, int(start + us) + 1, 97)]

    def launch(self, count, host_us, gpu_us):
        is_traced = self.phase in (loop_schedule.STARTING_TRACER, "traced")
        for _ in range(count):
            self.spend(host_us * (self.tracers_cost if is_traced else 1), 1)
            if len(self.queue) == QUEUE:
                self.spend(max(self.queue[0] - self.recorder.now, 0), 1)
            start = max(self.done, self.recorder.now + 2)
            self.done = start + gpu_us
            self.queue.append(self.done)
            if is_traced:
                self.recorder.launch("gemm", gpu_us, at=start)

    def wait(self):
        length = max(self.done - self.recorder.now, 5)
        self.recorder.event("cuda_runtime", "cudaStreamSynchronize", self.recorder.now, length, correlation=10**9)
        self.spend(length, 2)

    def step(self, *asides):
        if self.phase in (loop_schedule.STARTING_TRACER, "traced"):
            self.recorder.event("user_annotation", nvtx_names.STEP_END, self.recorder.now, 1)
        if self.phase:
            self.steps.append({"asides": asides, "end": self.moment})
            self.schedule.end_step(self.ready)
        self.count += 1

    def read(self, *, ends_interval=True, line=0, back=1):
        self.readings.append((len(self.readings), self.count, self.moment))
        self.stamps.append((line, 0))
        if ends_interval and self.readings[back:]:
            (start, _, (before_us, _)), (stop, _, (now_us, _)) = self.readings[-1 - back], self.readings[-1]
            self.intervals.append((start, stop, now_us - before_us))

    def generate(self, tokens_us):
        self.read(ends_interval=False)
        ends = self.recorder.now, self.recorder.now + sum(tokens_us)
        fields = {"model": "Llama", "weight_bytes": 10**9, "sequences": 1, "prompt_tokens": 7, "compiling": []}
        self.generations.append(fields | {"host_us": ends, "token_us": tokens_us})
        self.spend(sum(tokens_us), 1)
        self.read()

    def audit(self, folder):
        steps = [step | {"phase": phase} for step, phase in zip(self.steps, self.schedule.phases(), strict=True)]
        loop = {"steps": steps, "readings": self.readings, "places": PLACES, "samples": self.samples, "gpu": GPU}
        loop["generations"] = self.generations
        sites = [{"clock": "host", "timer": (), "script": [("train.py", line)]} for line in (40, 41, 42)]
        log = AuditLog(pid=1, sites=sites, stamps=self.stamps, intervals=self.intervals, loop=loop)
        trace = read_ranks([self.recorder.write(folder / "t.json")]) if self.recorder.correlation else None
        audit = Audit(logs=[log], follows_loop=True)
        cases = judge_audit(audit, lambda _: trace, Tolerances(), {})

        def explain():
            untraced, *_ = judge_audit(audit, lambda _: None, Tolerances(), {})
            explained = explanation_of_audited(audit, lambda _: trace, untraced)
            assert explained.case == cases[0]
            return explained.breakdown

        return cases, explain


def never_waits(script):
    script.launch(100, 20, 100)
    script.step()
    script.read()


def waits_after_reading(script):
    never_waits(script)
    script.wait()


def waits_now_and_then(script):
    never_waits(script)
    if script.count % 10 == 0:
        script.wait()


def waits_outside_its_timer(script):
    script.read(ends_interval=False)
    waits_after_reading(script)


def launches_ten_steps_ahead(script):
    script.launch(10, 200, 1000)
    script.step()
    script.read()
    if script.count % 10 == 0:
        script.wait()


def times_its_forward_pass_without_a_wait(script):
    script.read(ends_interval=False)
    script.launch(30, 20, 100)
    script.read()
    script.launch(70, 20, 100)
    script.step()
    script.wait()


def times_its_loader(script):
    script.read(ends_interval=False)
    script.launch(1, 20, 500)
    script.read()
    script.launch(95, 20, 100)
    script.step()
    script.wait()


def evaluates_and_saves(script):
    asides = ["evaluation", "checkpoint"] if script.count % 7 == 0 else []
    script.launch(400 if asides else 100, 20, 100)
    script.step(*asides)
    script.wait()
    script.read()


@pytest.mark.parametrize(
    ("body", "findings"),
    [
        (never_waits, []),
        (waits_after_reading, []),
        (waits_now_and_then, []),
        (times_its_loader, []),
        (evaluates_and_saves, []),
        (waits_outside_its_timer, ["escaped-work"]),
        (times_its_forward_pass_without_a_wait, ["escaped-work"]),
        (launches_ten_steps_ahead, ["uneven-steps"]),
    ],
)
def test_the_step_has_its_true_time_whatever_the_scripts_clock_says(tmp_path, body, findings):
    (step, own), _ = Script(body).audit(tmp_path)
    assert (step.id, step.verdict) == ("training step", "valid")
    assert (step.wall_us, step.busy_us) == (pytest.approx(10_000, rel=0.03), pytest.approx(10_000))
    assert [finding.id for finding in own.findings] == findings
    assert own.verdict == ("invalid" if findings else "valid")


def test_two_timers_that_start_at_one_reading_are_told_apart(tmp_path):
    def body(script):
        script.read(ends_interval=False)
        script.spend(3000, 0)
        script.read(line=1)
        script.launch(100, 20, 100)
        script.step()
        script.wait()
        script.read(line=2, back=2)

    cases, _ = Script(body).audit(tmp_path)
    found = [(case.id, case.verdict, round(case.reported_us, -3)) for case in cases[1:]]
    assert found == [("train.py:40-41", "valid", 3000), ("train.py:40-42", "valid", 13_000)]


def loop(loader_us=0, waits=False, gpu_us=100):
    def body(script):
        script.spend(loader_us, 0)
        script.launch(20, 20, 4 * gpu_us)
        if waits:
            script.wait()
        script.launch(80, 80, gpu_us / 4)
        script.step()

    return body


def waits_only_without_the_tracer(script):
    """The tracer slows the launches so much that the GPU has caught up when the host synchronises."""
    script.launch(20, 400 if script.phase == "traced" else 20, 400)
    script.spend(600 if script.phase == "traced" else 0, 1)
    script.wait()
    script.launch(80, 80, 25)
    script.step()


def loader_gets_ahead_of_the_tracer(script):
    loop(loader_us=0 if script.phase == "traced" else 20_000)(script)


@pytest.mark.parametrize(
    ("planted", "advice", "place"),
    [
        (loop(loader_us=20_000), "loader", "train.py:10"),
        (loop(loader_us=20_000, waits=True), "loader", "train.py:10"),
        (loader_gets_ahead_of_the_tracer, "loader", "train.py:10"),
        (loop(waits=True), "synchronise", "train.py:30"),
        (waits_only_without_the_tracer, "synchronise", "train.py:30"),
        (loop(waits=True, gpu_us=30), "synchronise", "train.py:30"),
        (loop(gpu_us=4), "cuda-graph", "larger batch"),
    ],
)
def test_the_first_advice_names_what_was_planted(tmp_path, planted, advice, place):
    first = Script(planted).audit(tmp_path)[1]().advice[0]
    assert (first.id, place in first.text) == (advice, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (loop(loader_us=20_000), loop()),
        (loop(20_000, True), loop(0, True)),
        (loop(waits=True), loop()),
        (waits_only_without_the_tracer, loop()),
    ],
)
def test_taking_the_first_advice_wins_what_it_promises(tmp_path, before, after):
    (slow,), explain = Script(before).audit(tmp_path)
    (quick,), _ = Script(after).audit(tmp_path)
    assert explain().advice[0].gain_us == pytest.approx(slow.wall_us - quick.wall_us, rel=0.1)


@pytest.mark.parametrize(("run", "won_us"), [(0, 2276), (1, 1914), (2, 1619)])
def test_a_wait_that_a_real_tracer_hides_is_promised_within_a_quarter(recording, run, won_us):
    (explained,) = ph.explain(recording("audit_item") / str(run)).cases
    first = explained.breakdown.advice[0]
    assert (first.id, "train.py:34" in first.text) == ("synchronise", True)
    assert won_us == pytest.approx(first.gain_us, rel=0.25)


def test_a_loader_that_holds_up_only_the_traced_steps_gets_no_advice(tmp_path):
    def body(script):
        script.spend(3000, 0)
        script.launch(10, 40, 200)
        script.wait()
        script.launch(100, 20, 3)
        script.launch(20, 40, 200)
        script.step()

    advice = Script(body, tracers_cost=4).audit(tmp_path)[1]().advice
    assert [(one.id, one.gain_us) for one in advice] == [("synchronise", pytest.approx(1742, rel=0.01))]


def test_a_step_whose_traced_steps_have_no_samples_still_gets_advice(tmp_path):
    script = Script(loop(gpu_us=4))
    script.samples = [sample for sample in script.samples if sample[0] < script.steps[-5]["end"][0]]
    assert script.audit(tmp_path)[1]().advice[0].id == "cuda-graph"


def test_a_loop_that_keeps_the_gpu_busy_gets_no_advice_on_its_host(tmp_path):
    assert Script(loop(loader_us=2000)).audit(tmp_path)[1]().advice == []


def test_a_step_with_too_few_samples_has_no_places_but_still_gets_advice(tmp_path):
    script = Script(loop(gpu_us=4))
    script.samples = script.samples[::100]
    breakdown = script.audit(tmp_path)[1]()
    assert (breakdown.host, breakdown.advice[0].id) == ([], "cuda-graph")


def test_the_batches_that_workers_prefetched_during_start_up_are_not_timed(tmp_path):
    def body(script):
        script.ready = max(8 - script.count // 2, 0)
        loop(loader_us=0 if script.ready else 20_000)(script)

    (step,), _ = Script(body, workers=4).audit(tmp_path)
    assert step.wall_us == pytest.approx(26_800)
    (early,), _ = Script(body, steps=15, workers=4).audit(tmp_path)
    assert "may be too low" in early.summary
    assert (step.verdict, early.verdict) == ("valid", "unknown")


def test_one_long_interval_does_not_excuse_a_clock_that_misses_a_little_of_every_step(tmp_path):
    def body(script):
        if is_behind := script.count == 100:
            script.launch(1, 20, 15_000)
        script.read(ends_interval=False)
        script.launch(100, 91, 100)
        script.step()
        if is_behind:
            script.wait()
        script.read()
        script.wait()

    (_, own), _ = Script(body, steps=200).audit(tmp_path)
    assert (own.verdict, [finding.id for finding in own.findings]) == ("invalid", ["escaped-work"])


def test_an_interval_that_holds_the_audits_own_tracing_is_not_called_valid(tmp_path):
    def body(script):
        script.launch(100, 20, 100)
        script.step()
        script.wait()
        if script.count in (5, 55):
            script.read()

    (_, own), _ = Script(body).audit(tmp_path)
    assert (own.verdict, "the audit traced" in own.reason) == ("skipped", True)


def test_a_short_script_keeps_its_time_and_a_shorter_one_is_unknown(tmp_path):
    (step, _), explain = Script(never_waits, steps=10).audit(tmp_path)
    assert (step.wall_us, step.busy_us) == (pytest.approx(10_000), None)
    assert "No step was traced" in explain().remarks[0]
    (step,), _ = Script(never_waits, steps=5).audit(tmp_path)
    assert (step.verdict, step.wall_us) == ("unknown", None)


def test_the_first_call_of_generate_counts_only_if_it_is_the_only_one(tmp_path):
    script = Script(None, steps=0)
    script.generate([900_000, 1200, 1200])
    (alone, own), _ = script.audit(tmp_path)
    assert (alone.verdict, own.verdict, "start-up" in own.reason) == ("unknown", "skipped", True)
    assert (alone.tokens.first_token_us, alone.tokens.token_us) == (None, 1200)
    script.generate([5000, *[1000] * 99, 3000])
    (case, own), _ = script.audit(tmp_path)
    assert (case.id, case.tokens.first_token_us, case.tokens.token_us) == ("Llama.generate[sequences=1]", 5000, 1000)
    assert (case.tokens.token_p99_us, case.tokens.decode_gbps) == (pytest.approx(1020), 1000)
    assert (case.verdict, own.verdict, own.reported_us) == ("valid", "valid", 107_000)


@pytest.mark.parametrize(("growth_us", "findings"), [(0, []), (5, ["drift"])])
def test_tokens_that_get_slower_are_said_to_drift(tmp_path, growth_us, findings):
    script = Script(None, steps=0)
    script.generate([900_000, *(1000 + growth_us * token for token in range(60))])
    (case, _), _ = script.audit(tmp_path)
    assert [finding.id for finding in case.findings] == findings
