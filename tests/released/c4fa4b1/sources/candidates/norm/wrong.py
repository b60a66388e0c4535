import torch


class ModelNew(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(16)

    def forward(self, x: torch.Tensor) -> object:
        return self.norm(x).relu() + 0.01
