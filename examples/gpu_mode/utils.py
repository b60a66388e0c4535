"""What the three example problems share."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def seeded(seed: int) -> torch.Generator:
    return torch.Generator(DEVICE).manual_seed(seed)


def mismatch(output: torch.Tensor, expected: torch.Tensor, tolerance: float) -> str:
    """Says how the output is wrong. The text is empty if it is right."""
    if output.shape != expected.shape:
        return f"the output's shape is {tuple(output.shape)}, not {tuple(expected.shape)}"
    wrong = int((~torch.isclose(output, expected, rtol=tolerance, atol=tolerance)).sum())
    return f"{wrong} of {expected.numel()} elements are wrong" if wrong else ""
