"""Everything that an interrupted run needs to go on, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from hf_vqa.errors import InputError, check_format_version
from hf_vqa.files.writing import atomic_file
from hf_vqa.models.migration import current_name, in_first_order

FORMAT_VERSION = 2


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    loss_sum: float = 0.0  # over the epoch in progress
    history: list[dict[str, Any]] = field(default_factory=list)  # one record for each epoch
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    precision: str | None = None  # that its steps were in; older checkpoints do not say


def copy_of_weights(model: nn.Module) -> dict[str, Tensor]:
    """Each tensor on its own: cuDNN keeps a GRU's weights in one block, which safetensors cannot save."""
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in model.state_dict().items()}


def save_checkpoint(
    path: Path, fingerprint: str, progress: Progress, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: Any
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in copy_of_weights(model).items()}
    tensors |= {f"best/{name}": tensor for name, tensor in progress.best_weights.items()}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{number}/{name}": tensor.cpu().contiguous() for name, tensor in moments.items()}
    record = {
        "format_version": FORMAT_VERSION,
        "fingerprint": fingerprint,
        "progress": [progress.step, progress.loss_sum, progress.history],
        "precision": progress.precision,
        "scaler": scaler and scaler.state_dict(),
    }
    with atomic_file(path) as partial:
        partial.write_bytes(save(tensors, {"record": json.dumps(record)}))


def checkpoint_record(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["record"])
    except (SafetensorError, TypeError, KeyError, ValueError) as error:
        raise InputError(f"{path}: is damaged ({error}). Delete it to train from the start.") from None
    check_format_version(path, record.get("format_version"), FORMAT_VERSION)
    return record


def load_checkpoint(path: Path, model: Any, optimizer: torch.optim.Optimizer, scaler: Any) -> Progress:
    record = checkpoint_record(path)
    sections: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimizer": {}}
    with safe_open(path, "pt") as file:
        for key in file.offset_keys():
            section, _, name = key.partition("/")
            sections[section][current_name(model.config.model_type, name)] = file.get_tensor(key).clone()
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in sections["optimizer"].items():
        number, _, name = key.partition("/")
        moments.setdefault(int(number), {})[name] = tensor
    if record["format_version"] == 1:
        moments = _renumbered(moments, model, optimizer)
        ranker = {name: it for name, it in copy_of_weights(model).items() if name.startswith("ranker.")}
        for weights in filter(None, (sections["model"], sections["best"])):  # a KM-net of format 1 had no ranker
            weights |= ranker
    try:
        model.load_state_dict(sections["model"])
    except RuntimeError:
        raise InputError(f"{path}: does not fit this release's model. Delete it to train from the start.") from None
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    if scaler and record["scaler"]:
        scaler.load_state_dict(record["scaler"])
    step, loss_sum, history = record["progress"]
    return Progress(step, loss_sum, history, sections["best"], record.get("precision"))


def _renumbered(moments: dict[int, Any], model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[int, Any]:
    name_of = {parameter: name for name, parameter in model.named_parameters()}
    groups = [[name_of[parameter] for parameter in group["params"]] for group in optimizer.param_groups]
    today, first = [name for group in groups for name in group], [name for it in groups for name in in_first_order(it)]
    return {today.index(name): moments[number] for number, name in enumerate(first) if number in moments}
