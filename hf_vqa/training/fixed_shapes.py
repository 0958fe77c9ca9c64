"""Training batches that all have one shape, so that a step is compiled once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from hf_vqa.errors import InputError
from hf_vqa.hardware import COMPILE_VARIABLE
from hf_vqa.inference.batches import Order
from hf_vqa.models.base import VqaModel
from hf_vqa.models.classifier import ClassifierModel
from hf_vqa.models.layers.transfer import on_device
from hf_vqa.training.data import TrainingSet

SAMPLED_BATCHES = 64
SPARE = 1.1  # room for more photos and pairs than any sampled batch had


def compiled(network: torch.nn.Module, replays: bool) -> Callable[..., Any]:
    """For inputs of one shape. If it `replays` CUDA graphs, each call overwrites the last one's results."""
    graph = torch.compile(network, dynamic=False, mode="reduce-overhead" if replays else None)

    def run(**inputs: Any) -> Any:
        if replays:
            torch.compiler.cudagraph_mark_step_begin()
        with torch._dynamo.config.patch(allow_rnn=True):  # or else even reading a GRU's weights breaks the graph
            return graph(**inputs)

    return run


class FixedShapes:
    """Pads a batch to the largest among a sample. The rare one that does not fit is left to run uncompiled.

    Whether it fits depends on the batch alone, which keeps resuming exact.

    Example:
        inputs = FixedShapes(model, data, order, 512).batch(order, 0, 512)
    """

    def __init__(self, model: VqaModel, data: TrainingSet, order: Order, questions: int) -> None:
        if not isinstance(model, ClassifierModel):
            raise InputError(f"a {model.config.model_type} model cannot be compiled. Unset {COMPILE_VARIABLE}.")
        self.model, self.data, self.questions = model, data, questions
        starts = range(0, len(order.rows), questions)[:SAMPLED_BATCHES]
        samples = [self._unpadded(order, start, start + questions)[1] for start in starts]
        self.sizes = {name: max(sample[name].shape[-1] for sample in samples) for name in samples[0]}
        for name, most in self._limits().items():
            if name in self.sizes:
                self.sizes[name] = min(most, int(SPARE * self.sizes[name]))
        self.regions = max(len(data.photos.of_photo(it)[0]) for sample in samples for it in sample["photos"].tolist())

    def batch(self, order: Order, start: int, end: int) -> dict[str, Any] | None:
        """The arguments of `forward`, or None if they do not fit."""
        photo_index, arrays = self._unpadded(order, start, end)
        if len(photo_index) != self.questions or any(arrays[it].shape[-1] > most for it, most in self.sizes.items()):
            return None
        device = self.model.device
        regions = self.data.photos.regions(np.resize(arrays.pop("photos"), self.sizes["photos"]), device)
        if regions.region_mask.shape[1] != self.regions:
            return None
        padded = {"photo_index": photo_index} | {name: self._padded(name, it) for name, it in arrays.items()}
        return regions._asdict() | {name: on_device(values, device) for name, values in padded.items()}

    def _limits(self) -> Mapping[str, int]:
        return {"photos": self.questions, "true_pairs": self.questions * len(self.model.label_space.groups)}

    def _unpadded(self, order: Order, start: int, end: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        rows, firsts, photo_index = order.batch(start, end)
        columns = self.data.encoded.take(rows)
        indices = {name: values.numpy() for name, values in self.model.indices(columns).items()}
        return photo_index, {"photos": self.data.photo_numbers[firsts], **columns, **indices}

    def _padded(self, name: str, values: np.ndarray) -> np.ndarray:
        size = self.sizes[name]
        if name == "true_pairs":  # with pairs that no label asks for, since a repeated one would be ambiguous
            return np.append(values, np.setdiff1d(np.arange(size), values)[: size - len(values)])
        padded = np.full((len(values), size), self.data.encoded.padding[name], values.dtype)
        padded[:, : values.shape[1]] = values
        return padded
