"""Perturbed values are new in every step, and keep the structure of the workload's own."""

import pytest
import torch

import profharness as ph
from profharness.measure.results.values.perturbation import Perturbation
from profharness.measure.step.inputs import Inputs


def symmetric():
    square = torch.randn(300, 300)
    return square + square.t()


STRUCTURES = {
    "range": (lambda: torch.rand(50, 40) + 3, lambda new, old: old.min() <= new.min() and new.max() <= old.max()),
    "strided": (lambda: torch.randn(50, 40).t()[::2], lambda new, old: new.isfinite().all()),
    "triangular": (lambda: torch.randn(300, 300).tril(), lambda new, old: not new.triu(1).any()),
    "symmetric": (symmetric, lambda new, old: torch.equal(new, new.t())),
    "orthogonal": (
        lambda: torch.linalg.qr(torch.randn(16, 16)).Q,
        lambda new, old: torch.allclose(new @ new.t(), torch.eye(16), atol=1e-5),
    ),
    "sorted": (lambda: torch.randn(99).sort().values, lambda new, old: (new.diff() >= 0).all()),
    "probabilities": (lambda: torch.randn(9, 40).softmax(-1), lambda new, old: (new.sum(-1) - 1).abs().max() < 1e-5),
    "ids": (lambda: torch.randint(99, (4, 64)), lambda new, old: torch.equal(new.sort().values, old.sort().values)),
    "mask": (lambda: torch.rand(4, 64) > 0.5, lambda new, old: new.sum() == old.sum()),
    "offsets": (
        lambda: torch.randint(9, (64,)).cumsum(0),
        lambda new, old: (new.diff() >= 0).all() and (new[0], new[-1]) == (old[0], old[-1]),
    ),
    "float8": (lambda: torch.randn(4, 64).to(torch.float8_e4m3fn), lambda new, old: new.float().isfinite().all()),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_values_are_new_for_each_seed_and_keep_their_structure(name):
    torch.manual_seed(0)
    make, is_kept = STRUCTURES[name]
    tensor = make()
    old, version, inputs = tensor.clone(), tensor._version, Inputs(ph.Call(torch.clone, tensor), torch.device("cpu"))
    inputs.take_snapshot()
    perturbation, seen = Perturbation(inputs), []
    for seed in (1, 2, 3, 1):
        perturbation.write(seed)
        assert is_kept(tensor, old)
        seen.append(str(tensor.float().tolist()))
    assert len({str(old.float().tolist()), *seen}) == 4
    assert (seen[0], tensor._version) == (seen[3], version)


def test_parameters_closures_and_positions_stay():
    layer, bias = torch.nn.Linear(16, 16), torch.randn(16)
    call = ph.Call(lambda x, model, at: model(x)[at] + bias, torch.randn(16, 16), layer, torch.arange(16))
    inputs = Inputs(call, torch.device("cpu"))
    inputs.take_snapshot()
    Perturbation(inputs).write(1)
    assert inputs.changed() == ["x"]
