"""Layers that start from zero, and so add only what training teaches them."""

from torch import nn


class ZeroLinear(nn.Linear):
    """A linear layer whose first output is zero: an unseen concept is left to its anchor or its prior."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class ZeroEmbedding(nn.Embedding):
    """A table of numbers that start from zero."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
