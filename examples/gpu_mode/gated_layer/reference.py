import torch
from utils import DEVICE, mismatch, seeded

Inputs = tuple[torch.Tensor, dict[str, torch.Tensor], dict[str, float]]


def generate_input(rows: int, width: int, seed: int) -> Inputs:
    generator = seeded(seed)
    x = torch.randn(rows, width, device=DEVICE, generator=generator)
    weights = {name: torch.randn(width, width, device=DEVICE, generator=generator) for name in ("gate", "value")}
    return x, weights, {"scale": width**-0.5}


def ref_kernel(data: Inputs) -> torch.Tensor:
    x, weights, settings = data
    gate = x @ weights["gate"] * settings["scale"]
    value = x @ weights["value"] * settings["scale"]
    return gate * gate.sigmoid() * value


def check_implementation(data: Inputs, output: torch.Tensor) -> str:
    return mismatch(output, ref_kernel(data), 1e-3)
