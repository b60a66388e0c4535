"""Whether a candidate's random outputs can be told from the reference's, as when both have dropout.

Each output is reduced to one number, by a rule that is fixed before those outputs are drawn. If the two sides have one
distribution, the chance that all 16 numbers of one side lie beyond all 16 of the other is 1 in 300 million.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from profharness.measure.probes.accuracy.distances import distance
from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import Results, sketch
from profharness.measure.step.passes import PassRunner
from profharness.model.judged.accuracy import exceeds
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.evidence import Separation

_RULE_DRAWS, _TEST_DRAWS = 8, 16


def separations(runner: PassRunner, reference: Reference, tolerance: ResultTolerance) -> list[Separation]:
    """Return the ways in which the two sides' outputs lie apart, over many seeds and on the same inputs."""
    once = replace(reference, once=True)
    first, again = once.trial(), once.trial().results
    if not first.random or any(exceeds(distance(name, again[name], first.results[name]), tolerance) for name in again):
        return []  # outputs that vary under one seed may follow a state, which the two sides do not share
    names, seeds = list(again), range(2 * (_RULE_DRAWS + _TEST_DRAWS))
    del first, again

    def draws(side: PassRunner, own_seeds: range) -> Tensor:
        return torch.stack([_sketched(once.trial_of(side, _seeding(seed)).results, names) for seed in own_seeds])

    ours, theirs = draws(runner, seeds[::2]), draws(once.runner, seeds[1::2])
    is_finite = theirs.isfinite().all(0) & ours.isfinite().all(0)
    return list(_separations(ours[:, is_finite], theirs[:, is_finite]))


def _seeding(seed: int) -> Callable[[], object]:
    return lambda: torch.manual_seed(seed)


def _sketched(results: Results, names: list[str]) -> Tensor:
    return torch.cat([sketch(results[name]).cpu().double() for name in names])


def _separations(ours: Tensor, theirs: Tensor) -> Iterator[Separation]:
    """Both rules move by at most e if every element does, so a gap between the sides bounds an element's error."""
    centre = theirs[:_RULE_DRAWS].mean(0)
    direction = (ours[:_RULE_DRAWS].mean(0) - centre).sign()
    rules: dict[str, Callable[[Tensor], Tensor]] = {
        "mean": lambda outputs: (outputs * direction).mean(1),
        "spread": lambda outputs: (outputs - centre).abs().mean(1),
    }
    magnitude = float(torch.cat([ours, theirs]).abs().mean(1).max())
    for name, rule in rules.items():
        own, other = rule(ours[_RULE_DRAWS:]), rule(theirs[_RULE_DRAWS:])
        if (gap := float(torch.maximum(own.min() - other.max(), other.min() - own.max()))) > 0:
            yield Separation(of=name, gap=gap, magnitude=magnitude, draws=_TEST_DRAWS)
