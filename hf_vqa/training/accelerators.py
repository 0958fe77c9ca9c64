"""Setting Accelerate up for a recipe."""

import os
from pathlib import Path
from typing import Any

import msgspec
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

from hf_vqa.errors import InputError
from hf_vqa.hardware import fast_precision, processes
from hf_vqa.training.recipe import Recipe

_LAUNCHED_PRECISION = "ACCELERATE_MIXED_PRECISION"


class RunAccelerator(Accelerator):
    """An accelerator whose `precision` may still fall from bf16 to fp32, if a trial finds that faster.

    Example:
        accelerator = RunAccelerator(mixed_precision="bf16")
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.precision: str = self.mixed_precision.replace("no", "fp32")


def is_precision_open(recipe: Recipe) -> bool:
    """Whether neither the recipe nor `accelerate launch` has named one."""
    return recipe.precision == "auto" and os.environ.get(_LAUNCHED_PRECISION, "no") == "no"


def make_accelerator(recipe: Recipe, logs: Path) -> RunAccelerator:
    device = processes().device
    precision = recipe.precision.replace("fp32", "no")
    if precision == "auto":
        precision = fast_precision(device) if is_precision_open(recipe) else os.environ[_LAUNCHED_PRECISION]
    if device.type == "cpu" and precision not in ("no", fast_precision(device)):
        raise InputError(f"this CPU cannot train in {precision}. Set precision=auto.")
    AcceleratorState._reset_state()  # or else a process could only ever train at its first run's precision
    try:
        accelerator = RunAccelerator(
            cpu=device.type == "cpu",
            mixed_precision=precision,
            log_with=recipe.trackers or None,
            project_dir=logs,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
        )
    except ValueError as error:
        raise InputError(f"bad recipe: {error}") from None
    if len(accelerator.log_with) < len(recipe.trackers):
        raise InputError(f"bad recipe: not all of the trackers {', '.join(recipe.trackers)} are installed")
    return accelerator


def start_trackers(accelerator: Accelerator, recipe: Recipe) -> None:
    accelerator.init_trackers("hf_vqa", {name: str(value) for name, value in msgspec.to_builtins(recipe).items()})


def describe_hardware(accelerator: RunAccelerator) -> str:
    kind = accelerator.device.type
    device = torch.cuda.get_device_name() if kind == "cuda" else kind.upper()
    return f"{accelerator.num_processes} x {device}, {accelerator.precision}, torch {torch.__version__}"
