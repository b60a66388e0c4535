import torch
from utils import DEVICE, mismatch, seeded

Inputs = tuple[torch.Tensor, torch.Tensor]


def generate_input(rows: int, width: int, seed: int) -> Inputs:
    values = torch.randn(rows + 1, width, device=DEVICE, generator=seeded(seed))
    return values[1:].bfloat16(), values[0].bfloat16()


def ref_kernel(data: Inputs) -> torch.Tensor:
    x, weight = data
    mean_square = x.float().square().mean(-1, keepdim=True)
    return (x * torch.rsqrt(mean_square + 1e-6) * weight).bfloat16()


def check_implementation(data: Inputs, output: torch.Tensor) -> str:
    return mismatch(output, ref_kernel(data), 2e-2)
