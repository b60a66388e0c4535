import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> object:
        return x.sin()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 16)]


def get_init_inputs() -> list[int]:
    return []
