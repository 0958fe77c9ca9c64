"""The parts of a DAG with the pretrained grounding that answering calls, each with example inputs for its export."""

from typing import Any

import torch
from torch import Tensor, nn

from hf_vqa.models.dag.detection import READINGS
from hf_vqa.vision.fusion import FUSION_STATES
from hf_vqa.vision.onnx_writing import Varying
from hf_vqa.vision.regions import pooled_patches

Example = list[Tensor | Varying]
_QUESTIONS, _WORDS, _LEAVES = 2, 3, 5  # unequal, so that an export ties none together


class _Part(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.training = model, False


class Prior(_Part):
    """The concepts' log-probabilities before any correction.

    Example:
        logits = Prior(model)(name_leaves, name_likelihoods)
    """

    def forward(self, leaves: Tensor, likelihoods: Tensor) -> Tensor:
        return self.model.prior(leaves, likelihoods, self.model.table)

    @staticmethod
    def example() -> Example:
        return [Varying(torch.zeros(_QUESTIONS, _LEAVES, dtype=it), (0, 1)) for it in (torch.long, torch.float32)]


class Gates(_Part):
    """How far each correction applies to a question, and how far it overrules the detector.

    Example:
        shares, overruled = Gates(model)(mean_embeddings).unbind(1)
    """

    def forward(self, words: Tensor) -> Tensor:
        """(questions, hidden) to (questions, 2, corrections)."""
        shares, overruling = (
            torch.stack([getattr(correction, gate)(words) for correction in self.model.networks], -1).sigmoid()
            for gate in ("gate", "overruling_gate")
        )
        return torch.stack([shares, shares * overruling], 1)

    def example(self) -> Example:
        return [Varying(torch.zeros(_QUESTIONS, self.model.config.feature_size, dtype=torch.float16))]


class Scorer(_Part):
    """The model's `forward`, for questions about one photo.

    Example:
        logits, group_logits = Scorer(model)(patches, input_ids, fusion_states, leaves, likelihoods, absence)
    """

    def forward(
        self, patches: Tensor, input_ids: Tensor, states: Tensor, leaves: Tensor, likelihoods: Tensor, absence: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not len(self.model.networks):
            prior = self.model.prior(leaves, likelihoods, self.model.table)
            return prior, self.model.table.logsumexp(prior)
        features, boxes = (part[None].to(patches.device) for part in pooled_patches(patches.cpu()))
        regions = features, boxes, torch.ones_like(boxes[..., 0], dtype=torch.bool)
        frozen = {"fusion_states": states, "name_leaves": leaves, "name_likelihoods": likelihoods, "absence": absence}
        output = self.model(*regions, torch.zeros_like(input_ids[:, 0]), input_ids, **frozen)
        return output.logits, output.group_logits

    def example(self, patches: int) -> Example:
        width = self.model.config.feature_size
        pooled_patches(torch.zeros(patches, 1))  # its table is cached, and must not first be made while tracing
        return [
            torch.zeros(patches, width, dtype=torch.float16),
            Varying(torch.ones(_QUESTIONS, _WORDS, dtype=torch.long), (0, 1)),
            Varying(torch.zeros(_QUESTIONS, FUSION_STATES * width, dtype=torch.float16)),
            *Prior.example(),
            Varying(torch.zeros(_QUESTIONS, 1)),
        ]


def parser_example(config: Any) -> Example:
    words = torch.zeros(_QUESTIONS, _WORDS, config.feature_size)
    return [Varying(words, (0, 1)), Varying(torch.ones(_QUESTIONS, _WORDS, dtype=torch.bool), (0, 1))]


def detector_example(config: Any, patches: int) -> Example:
    return [
        torch.zeros(1, patches, config.feature_size, dtype=torch.float16),
        Varying(torch.zeros(_QUESTIONS, dtype=torch.long)),
        Varying(torch.zeros(_QUESTIONS, config.evidence["attention_maps"], patches)),
        Varying(torch.zeros(_QUESTIONS, READINGS, config.feature_size)),
    ]
