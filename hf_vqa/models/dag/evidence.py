"""The learnt parts that look for evidence, and the weights that turn it into answers."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from hf_vqa.models.dag.detection import Detector
from hf_vqa.models.dag.parsing import QuestionParser
from hf_vqa.models.layers.zero import ZeroEmbedding, ZeroLinear
from hf_vqa.runtime.weighing import CONFIDENCE_CLUES, EvidenceWeights, Vote


def new_detector(feature_size: int, sizes: Mapping[str, int]) -> Detector:
    return Detector(feature_size, sizes["attention_maps"], sizes["detector_size"])


class Evidence(nn.Module):
    """A parser that finds what a question names, a detector that looks for it, and how far to believe them.

    `EvidenceWeights` explains its own weights, and computes with them.

    Example:
        evidence = Evidence(config.feature_size, config.evidence)
    """

    def __init__(self, feature_size: int, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.parser = QuestionParser(feature_size, sizes["parser_size"], sizes["parser_layers"])
        self.detector = new_detector(feature_size, sizes)
        self.trust = ZeroEmbedding(len(Vote), 4)
        self.average_photo = nn.Buffer(torch.zeros(sizes["patches"], feature_size))
        self.contrast = ZeroEmbedding(2, 1)
        self.premise = ZeroLinear(3, 1)
        self.confidence = ZeroLinear(CONFIDENCE_CLUES, 2)
        self.wording = ZeroLinear(feature_size, 1)

    def weights(self) -> EvidenceWeights:
        layers = self.premise, self.confidence, self.wording
        premise, confidence, wording = (torch.cat([it.weight, it.bias[:, None]], 1) for it in layers)
        parts = self.trust.weight, self.contrast.weight[:, 0], premise[0], confidence, wording[0], self.average_photo
        return EvidenceWeights(*(np.asarray(part.detach().float().cpu()) for part in parts))

    @torch.no_grad()
    def set_weights(self, weights: EvidenceWeights) -> None:
        trust, contrast, premise, confidence, wording, average_photo = map(torch.tensor, weights)
        self.trust.weight[:], self.contrast.weight[:, 0], self.average_photo[:] = trust, contrast, average_photo
        for layer, values in [
            (self.premise, premise[None]),
            (self.confidence, confidence),
            (self.wording, wording[None]),
        ]:
            layer.weight[:], layer.bias[:] = values[:, :-1], values[:, -1]
