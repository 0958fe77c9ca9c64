"""The quickest arithmetic that gives a classifier's own answers to many questions, on a CPU and on a GPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.classifier import ClassifierModel

MANY_QUESTIONS = 1024  # fewer would not repay the time that new kernels take to set up
LARGE_PRODUCT = 2**22  # multiplications; in a smaller one, the copies to and from oneDNN cost what it saves
NARROWEST = 32
CLEAR_LEAD = 1.1  # of the best score over the second; bfloat16 typically moves their ratio by 0.015


def _is_bulk(model: VqaModel, questions: int) -> bool:
    is_light = isinstance(model, ClassifierModel) and not model.config.feature_spec.resolution
    return questions >= MANY_QUESTIONS and is_light and model.dtype == torch.float32


def exact_arithmetic(model: VqaModel, questions: int) -> AbstractContextManager:
    """A CPU keeps to float32. There, bfloat16 would gain little, and only in long runs, and it moves some boxes."""
    is_able = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return OneDnnProducts() if _is_bulk(model, questions) and model.device.type == "cpu" and is_able else nullcontext()


def gains_from_half(model: VqaModel, questions: int) -> bool:
    """A model that picks one group first is left out, since its answers' scores do not show all its close calls."""
    config = model.config
    picks_group = getattr(config, "objective", "joint") != "joint" or getattr(config, "is_flat", False)
    return _is_bulk(model, questions) and model.device.type == "cuda" and not picks_group


def is_clear(answers: list[Answer]) -> bool:
    """Whether half precision is enough to tell the best answer. An overflow's score is never clear."""
    return answers[0]["score"] > (CLEAR_LEAD * answers[1]["score"] if len(answers) > 1 else 0)


class OneDnnProducts(TorchFunctionMode):
    """Sends large float32 products to oneDNN. Torch's default, MKL, has half its speed on AMD's AVX-512.

    Example:
        with torch.no_grad(), OneDnnProducts():
            output = model(**inputs)
    """

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        if func is functional.linear and not kwargs and _is_large(args[0], args[1]):
            return _linear(*args)
        if func is Tensor.matmul and not kwargs and args[1].ndim == 2 and _is_large(args[0], args[1].T):
            return _linear(args[0], args[1].T)
        return func(*args, **kwargs or {})


def _is_large(inputs: Tensor, weight: Tensor) -> bool:
    is_plain = weight.ndim == 2 and inputs.dtype == weight.dtype == torch.float32
    return is_plain and min(weight.shape) >= NARROWEST and inputs.numel() * len(weight) >= LARGE_PRODUCT


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1]).to_mkldnn()
    return functional.linear(rows, weight.contiguous(), bias).to_dense().view(*inputs.shape[:-1], -1)
