"""What this machine does well."""

import os

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from hf_vqa.errors import InputError

DEVICE_VARIABLE = "HF_VQA_DEVICE"  # what --device sets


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
    """Only CUDA is sure to have read a temporary array by the time that a copy which does not block returns."""
    return tensor.to(device, non_blocking=device.type == "cuda")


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
