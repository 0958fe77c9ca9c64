"""Between the host, where indices are worked out, and the model's device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_vqa.hardware import moved

Array = Tensor | np.ndarray


def on_host(values: Array) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def on_device(values: Any, device: torch.device) -> Any:
    """An array, a tensor, or lists and named tuples of them."""
    if isinstance(values, list):
        return [on_device(item, device) for item in values]
    if isinstance(values, tuple):
        return type(values)(*(on_device(item, device) for item in values))
    return moved(torch.as_tensor(values), device)
