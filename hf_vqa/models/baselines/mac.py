"""The MAC network. Its cells, which DAG uses too, are in `layers`."""

from typing import ClassVar

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn

from hf_vqa.models.baselines.flat import FlatConfig, FlatModel
from hf_vqa.models.layers.mac import MacCells
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import Question, QuestionEncoder
from hf_vqa.vision.regions import Regions


@strict
class MacConfig(FlatConfig):
    """The settings of the MAC network (Hudson and Manning 2018).

    Example:
        as_on_gqa = MacConfig(hidden_size=512, mac_steps=4)

    Args:
        mac_steps: Number of reasoning steps.
    """

    model_type = "mac"
    class_names: ClassVar[tuple[str, str]] = ("MacModel", "ClassifierProcessor")

    mac_steps: int = 4
    dropout: float | int = 0.15

    def validate_cells(self) -> None:
        if self.mac_steps < 1 or self.hidden_size % 2:
            raise ValueError("mac_steps must be at least 1, and hidden_size even")


class MacModel(FlatModel):
    """Reasons in steps, each of which attends to some words, then to some regions, and writes to a memory.

    Hudson and Manning 2018, "Compositional Attention Networks for Machine Reasoning".

    Example:
        train("my-data", "runs/mac", {"model": "mac", "mac_steps": 8})
    """

    config: MacConfig

    def __init__(self, config: MacConfig) -> None:
        super().__init__(config, QuestionEncoder(config, bidirectional=True))
        width = config.hidden_size
        self.cells = MacCells(config.feature_size, width, config.mac_steps, config.dropout)
        self.output_question = nn.Linear(width, width)
        dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Sequential(dropout, nn.Linear(3 * width, width), nn.ELU(), dropout)
        self.slot_output = nn.Linear(width, len(self.slots))
        self.post_init()

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        mask = layout.per_question(regions.region_mask)
        scores, memory = self.cells(regions.region_features, mask, layout, question)
        asked = self.output_question(question.summary)
        return self.hidden(torch.cat([memory, asked, memory * asked], -1)), masked_softmax(scores, mask)
