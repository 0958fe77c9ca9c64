"""Running a torch module on arrays, as an ONNX file is run."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from hf_vqa.hardware import moved


class EagerNetwork:
    """A module as a `Network`. With `dtype`, its fractional inputs are cast to that.

    Example:
        [gates] = EagerNetwork(Gates(model), model.device)(mean_embeddings)
    """

    def __init__(
        self, module: nn.Module, device: torch.device, dtype: torch.dtype | None = None, stays_on_device: bool = False
    ) -> None:
        """Outputs that only another network reads may stay on the device, as tensors."""
        self.module, self.device, self.dtype, self.stays_on_device = module, device, dtype, stays_on_device

    @torch.no_grad()
    def __call__(self, *inputs: Any) -> Sequence[Any]:
        tensors = (
            moved(it if isinstance(it, Tensor) else torch.from_numpy(np.array(it)), self.device) for it in inputs
        )
        outputs = self.module(*(it.to(self.dtype or it.dtype) if it.is_floating_point() else it for it in tensors))
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        if self.stays_on_device:
            return outputs
        return [(it.float() if it.is_floating_point() else it).cpu().numpy() for it in outputs]


class OneThreadNetwork(EagerNetwork):
    """For a small module that runs between ONNX networks. Torch's idle threads would spin, and slow the next one.

    Example:
        [gates] = OneThreadNetwork(Gates(model), model.device)(mean_embeddings)
    """

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        torch.get_num_threads()  # torch sets a thread's number when it first needs it, which would undo the limit
        with _openmp().limit(limits=1):  # unlike torch's own setting, this one holds for the calling thread alone
            return super().__call__(*inputs)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
