"""Index arithmetic runs on the host, so that a GPU step never waits for a shape."""

import numpy as np
import torch
from torch import Tensor

Array = Tensor | np.ndarray  # the training loop passes arrays; users' tensors work too, on any device


def on_host(values: Array) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def on_device(values: Array, device: torch.device) -> Tensor:
    return torch.as_tensor(values).to(device, non_blocking=True)
