"""Filling a model's anchors from the backbone's text tower."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from hf_vqa.vision.text_anchors import text_anchors


def anchors_of(model: Any, texts: Sequence[str]) -> Tensor:
    """(texts, anchor) unit vectors, comparable with centred regions."""
    return model.question_encoders[0].centring(text_anchors(model.config.feature_spec)(texts, model.device))


@torch.no_grad()
def fill_anchors(model: Any, tokenizer: Any, words: Sequence[str]) -> None:
    """For those of `words` that are tokens, and for the concepts where the model anchors them too."""
    if not model.config.is_anchored:
        return
    vocabulary = tokenizer.get_vocab()
    _fill(model, model.question_encoders[0].anchors, {vocabulary[word]: word for word in words if word in vocabulary})
    for name, anchors in model.named_buffers():
        if name.endswith("slot_anchors"):
            _fill(model, anchors, {at: concept for at, (_, concept) in enumerate(model.slots)})


def _fill(model: Any, anchors: Tensor, texts: Mapping[int, str]) -> None:
    """Embeds the texts of those rows that are still zero. All of a large model's would take many minutes."""
    is_filled = anchors.any(-1).tolist()
    if new := {row: text for row, text in texts.items() if not is_filled[row]}:
        anchors[list(new)] = anchors_of(model, list(new.values()))
