import torch


def custom_kernel(data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    x, weight = data
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps=1e-6)
