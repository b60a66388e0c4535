import torch


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> object:
        raise RuntimeError("the launch failed")
