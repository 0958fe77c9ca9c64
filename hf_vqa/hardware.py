"""What this machine does well."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from hf_vqa.background import mapped_ahead
from hf_vqa.errors import InputError

DEVICE_VARIABLE = "HF_VQA_DEVICE"  # what --device sets
COMPILE_VARIABLE = "HF_VQA_COMPILE"
BATCHES_AHEAD = 2
Item = TypeVar("Item")
Batch = TypeVar("Batch")


def default_device() -> torch.device:
    if name := os.environ.get(DEVICE_VARIABLE):
        return checked_device(name)
    if parse_flag_from_env("ACCELERATE_USE_CPU"):
        return torch.device("cpu")
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"there is no device {name!r} on this machine. Give cpu, cuda, cuda:1 or mps.") from None


def moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy to CUDA goes through pinned memory, so that the host need not wait for it.

    Other devices may read a temporary array too late if their copy does not block.
    """
    if device.type == "cuda" and tensor.device.type == "cpu":
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=device.type == "cuda")


def prefetched(make_batch: Callable[[Item], Batch], items: Iterable[Item], device: torch.device) -> Iterator[Batch]:
    """Another thread makes CUDA's next batches, and sends them. A CPU has no core to spare for that."""
    if device.type != "cuda":
        return mapped_ahead(make_batch, items, 0)
    index = torch.cuda.current_device() if device.index is None else device.index  # each thread starts on the first
    return mapped_ahead(make_batch, items, BATCHES_AHEAD, set_up=partial(torch.cuda.set_device, index))


def wants_compiling() -> bool:
    return os.environ.get(COMPILE_VARIABLE, "").lower() in ("1", "true", "yes")


def free_memory(device: torch.device) -> int:
    """The bytes that a GPU has to spare. Other devices share the host's memory, and count as having none."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def fast_precision(device: torch.device) -> str:
    """The quickest of "bf16", "fp16" and "no", in Accelerate's words. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()):
        return "bf16"
    return "no"


def fast_dtype(device: torch.device) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp16": torch.float16, "no": torch.float32}[fast_precision(device)]


def processes() -> PartialState:
    """This process among those that `accelerate launch` started. Unless told, Accelerate leaves CPU ones unjoined."""
    state = PartialState(cpu=default_device().type == "cpu")
    if state.num_processes == 1 and os.environ.get(DEVICE_VARIABLE):
        state.device = default_device()
    return state
