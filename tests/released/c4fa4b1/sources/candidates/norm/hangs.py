import time

import torch


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> object:
        time.sleep(1000)
        return x
