from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from profharness.measure.results.trial import Values
from profharness.measure.scoring.causes import _allowance


@pytest.mark.parametrize(
    ("noise", "in_tf32", "error", "allowance"),
    [(0, 3e-4, 3e-4, "tf32"), (1e-7, 3e-4, 3e-4, "tf32"), (0, 3e-4, 1e-7, None), (1e-7, 0, 1e-7, None)],
)
def test_a_reference_that_differs_from_run_to_run_is_not_taken_for_tf32(noise, in_tf32, error, allowance):
    generator = torch.Generator().manual_seed(0)

    def run(_):
        scale = noise + in_tf32 * torch.backends.cuda.matmul.allow_tf32
        return SimpleNamespace(results={"y": 1 + scale * torch.randn(1000, generator=generator).double()})

    comparer = Mock(**{"basis.inputs.device.type": "cuda", "on_first_values.relative_error": error})
    comparer.basis.configure_mock(**{"reference.run": run, "first.once": Values(None), "traits.halves": ()})
    comparer.subject.run.return_value.traits = None
    assert _allowance(comparer) == allowance
