import torch
from utils import DEVICE, mismatch, seeded

Inputs = tuple[torch.Tensor, torch.Tensor]


def generate_input(length: int, vocabulary: int, seed: int) -> Inputs:
    tokens = torch.randint(vocabulary, (length,), device=DEVICE, generator=seeded(seed))
    return tokens, torch.empty(vocabulary, dtype=torch.int64, device=DEVICE)


def ref_kernel(data: Inputs) -> torch.Tensor:
    tokens, counts = data
    return counts.copy_(torch.bincount(tokens, minlength=len(counts)))


def check_implementation(data: Inputs, output: torch.Tensor) -> tuple[bool, str]:
    tokens, counts = data
    complaint = mismatch(output, ref_kernel((tokens, torch.empty_like(counts))), 0)
    return not complaint, complaint
