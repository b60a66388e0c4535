import torch


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> object:
        return torch.dropout(x.exp(), 0.2, self.training)
