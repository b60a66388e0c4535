import torch


class ModelNew(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(16)

    def forward(self, x: torch.Tensor) -> object:
        return self.norm(x.unsqueeze_(0).flatten(0, -2)).relu()
