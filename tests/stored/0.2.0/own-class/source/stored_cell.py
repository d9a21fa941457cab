import torch

from lmresearch.models.neural import Cell, Linear


class Leaky(Cell):
    kept: float = 0.5

    def build(self):
        self.layer = Linear(self.input_size + self.width, self.width)

    def step(self, x, state):
        (h,) = state
        h = self.kept * h + torch.tanh(self.layer(torch.cat([x, h], dim=1)))
        return h, (h,)
