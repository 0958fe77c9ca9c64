"""What `precision: auto` means where there is bfloat16: whichever of it and float32 this model steps faster in."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch
import xxhash

from hf_vqa.files.cache import UnwritableCacheError, cache_folder
from hf_vqa.files.writing import atomic_file
from hf_vqa.models.base import VqaModel
from hf_vqa.training.checkpoints import copy_of_weights

PRECISIONS = ("fp32", "bf16")
WORTH_A_TRIAL = 400  # steps; the trial would be a noticeable part of a shorter run
TURNS = 4
CLEAR_GAIN = 0.9  # a trial repeats one batch, which spares bfloat16 the kernels that it compiles for new shapes


def computing_in(precision: str, device: torch.device) -> AbstractContextManager:
    """Accelerate itself applies fp16, which needs its scaler."""
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else nullcontext()


def faster_precision(model: VqaModel, inputs: dict[str, Any], batch_size: int) -> str:
    """The cache remembers the verdict, so that the same run on the same machine gives the same model."""
    sizes = [tuple(parameter.shape) for parameter in model.parameters()]
    machine = platform.node(), model.device.type, os.cpu_count(), torch.get_num_threads(), torch.__version__
    name = xxhash.xxh3_64_hexdigest(repr((machine, sizes, batch_size)).encode())
    with suppress(OSError, UnwritableCacheError):
        if (remembered := (cache_folder() / "precisions" / name).read_text()) in PRECISIONS:
            return remembered
    seconds = _seconds_a_step(model, inputs)
    verdict = "bf16" if seconds["bf16"] < CLEAR_GAIN * seconds["fp32"] else "fp32"
    with suppress(OSError, UnwritableCacheError), atomic_file(cache_folder() / "precisions" / name) as partial:
        partial.write_text(verdict)
    return verdict


def _seconds_a_step(model: VqaModel, inputs: dict[str, Any]) -> dict[str, float]:
    """The best of a few turns each. It leaves the model's weights and statistics as they were."""
    weights, device = copy_of_weights(model), model.device
    clock: Callable[[], float] = time.process_time if device.type == "cpu" else time.perf_counter

    def seconds(precision: str) -> float:
        start = clock()
        with computing_in(precision, device):
            loss = model(**inputs).loss
        loss.backward()
        loss.item()  # waits for a GPU
        model.zero_grad()
        return clock() - start

    model.train()
    turns = [{precision: seconds(precision) for precision in PRECISIONS} for _ in range(TURNS)]
    model.load_state_dict(weights)
    return {precision: min(turn[precision] for turn in turns) for precision in PRECISIONS}
