import torch


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(16)

    def forward(self, x: torch.Tensor) -> object:
        return self.norm(x).relu()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 16)]


def get_init_inputs() -> list[int]:
    return []
