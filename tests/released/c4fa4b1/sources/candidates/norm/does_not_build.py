import torch


class ModelNew(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        raise RuntimeError("the kernel does not compile")

    def forward(self, x: torch.Tensor) -> object:
        return self.norm(x).relu()
