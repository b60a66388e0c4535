import torch


def custom_kernel(data: tuple[torch.Tensor, dict[str, torch.Tensor], dict[str, float]]) -> torch.Tensor:
    x, weights, settings = data
    scaled = x * settings["scale"]
    return torch.nn.functional.silu(scaled @ weights["gate"], inplace=True).mul_(scaled @ weights["value"])
