import itertools
import random

from profharness.measure.timing.stopping import collect, step_until_steady
from profharness.model.request.spec import Sampling
from profharness.model.stats import median_interval

PATIENT = Sampling(max_time_s=3600)


def test_steady_samples_stop_at_the_minimum_and_scattered_ones_go_on():
    scatter = random.Random(0)
    assert len(collect(lambda: 100.0, PATIENT).samples) == 30
    assert len(collect(lambda: scatter.gauss(100, 3), PATIENT).samples) > 100


def test_times_that_alternate_by_under_a_microsecond_do_not_hold_sampling_up_but_wider_ones_do():
    assert len(collect(itertools.cycle([7.0, 7.9]).__next__, PATIENT).samples) == 50
    assert len(collect(itertools.cycle([7.0, 9.0]).__next__, PATIENT).samples) == 300


def test_an_outlier_is_kept():
    times = itertools.chain([100.0] * 7, [9000.0], itertools.repeat(100.0))
    assert 9000.0 in collect(lambda: next(times), PATIENT).samples


def test_warm_up_outlasts_a_late_compilation_and_charges_it_to_compile_time():
    steps = []

    def step_us():
        steps.append(2e6 + 10 if len(steps) in (0, 5) else 10)
        return steps[-1]

    warm = step_until_steady(step_us, lambda: sum(us > 10 for us in steps))
    assert (warm.steps, warm.compile_s) == (12, 4.0)


def test_warm_up_ends_even_if_every_step_compiles():
    assert step_until_steady(lambda: 10.0, itertools.count().__next__).steps < 70


def test_the_medians_interval_covers_it_19_times_in_20():
    draw = random.Random(0)
    intervals = [median_interval(draw.expovariate(1) for _ in range(30)) for _ in range(1000)]
    assert 950 <= sum(low <= 0.6931 <= high for low, high in intervals) < 1000
