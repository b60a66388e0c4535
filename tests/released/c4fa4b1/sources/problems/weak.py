import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> object:
        return x.sum(1, keepdim=True).softmax(1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 16)]


def get_init_inputs() -> list[int]:
    return []
