"""What this machine does well."""

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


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
    return PartialState(cpu=default_device().type == "cpu" or parse_flag_from_env("ACCELERATE_USE_CPU"))
