import torch


def custom_kernel(data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    tokens, counts = data
    return counts.zero_().index_add_(0, tokens, torch.ones_like(tokens))
