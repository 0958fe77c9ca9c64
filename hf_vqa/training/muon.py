"""Muon (Jordan et al. 2024), which torch has only from 2.9 and not for convolutions."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Steps along each weight matrix's orthogonalised momentum, scaled to take AdamW's rates (Liu et al. 2025).

    Example:
        optimizer = Muon([layer.weight for layer in layers], lr=3e-3, weight_decay=0.1, dtype=torch.float32)
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype  # of the orthogonalisation, which needs little precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.05)
            update = weight.grad.lerp(momentum, 0.95).flatten(1).to(self.dtype)
            update = update / (update.norm() + 1e-7)
            for _ in range(5):  # Newton-Schulz, with the paper's coefficients
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.view_as(weight), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)
