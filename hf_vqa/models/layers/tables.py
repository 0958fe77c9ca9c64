"""Indices that follow from a config, and so are not saved with the weights."""

import numpy as np
import torch
from torch import nn


class IndexTables(nn.Module):
    """Holds arrays as buffers, which move with the model.

    Example:
        tables = IndexTables(group_of=np.array([0, 0, 1]))
        scores[:, tables.group_of]
    """

    def __init__(self, **arrays: np.ndarray) -> None:
        super().__init__()
        self.arrays = arrays
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

    def reset_parameters(self) -> None:
        """transformers leaves such buffers empty when it loads a model, and then calls this."""
        for name, array in self.arrays.items():
            getattr(self, name).copy_(torch.from_numpy(array))
