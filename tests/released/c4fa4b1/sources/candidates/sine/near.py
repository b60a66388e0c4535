import torch


def custom_kernel(data: torch.Tensor) -> torch.Tensor:
    return data.sin() + 0.001
