import torch


def generate_input(size: int, seed: int) -> torch.Tensor:
    return torch.randn(size, generator=torch.Generator().manual_seed(seed))


def ref_kernel(data: torch.Tensor) -> torch.Tensor:
    return data.sin()


def check_implementation(data: torch.Tensor, output: torch.Tensor) -> str:
    return "" if torch.allclose(output, ref_kernel(data), atol=0.01) else "the output is not the sine"
