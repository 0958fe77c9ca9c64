"""The learnt parts that look for evidence, and the weights that turn it into answers."""

from collections.abc import Mapping
from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.dag.detection import Detector
from hf_vqa.models.dag.parsing import Kind, QuestionParser
from hf_vqa.models.layers.zero import ZeroEmbedding, ZeroLinear

CONFIDENCE_CLUES = 6 + len(Kind)


class Vote(IntEnum):
    """What the detector can say about a question's possible answers."""

    COUNT = 0  # the number of instances found
    SOME = 1  # only whether there are any, since the question counts some of them
    PRESENT = 2  # yes or no, by whether the things were found
    POSSIBLE = 3  # the same, where the question asks more of them than that they are there
    SIDE = 4  # by the boxes' centres


def new_detector(feature_size: int, sizes: Mapping[str, int]) -> Detector:
    return Detector(feature_size, sizes["attention_maps"], sizes["detector_size"])


class Evidence(nn.Module):
    """A parser that finds what a question names, a detector that looks for it, and how far to believe them.

    Its own weights start at zero, where the decoder's answers stand as they are.

    Example:
        evidence = Evidence(config.feature_size, config.evidence)
    """

    def __init__(self, feature_size: int, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.parser = QuestionParser(feature_size, sizes["parser_size"], sizes["parser_layers"])
        self.detector = new_detector(feature_size, sizes)
        self.trust = ZeroEmbedding(len(Vote), 4)  # in the decoder, in the vote, and the first two answers' biases
        self.average_photo = nn.Buffer(torch.zeros(sizes["patches"], feature_size))
        self.contrast = ZeroEmbedding(2, 1)  # the average photo's weight, and a temperature
        self.premise = ZeroLinear(3, 1)
        self.confidence = ZeroLinear(CONFIDENCE_CLUES, 2)

    def weighed(self, vote: Vote, likelihoods: Tensor, votes: Tensor) -> Tensor:
        """(..., answers) log-likelihoods, shared out anew by the votes.

        Their sum stays, so a question that was misread, and has quite another answer, comes to no harm.
        """
        in_decoder, in_votes, first, second = self.trust.weight[vote].float().to(likelihoods.device)
        places = torch.arange(likelihoods.shape[-1], device=likelihoods.device)
        scores = (1 + in_decoder) * likelihoods + in_votes * votes + first * (places == 0) + second * (places == 1)
        return scores.log_softmax(-1) + likelihoods.logsumexp(-1, keepdim=True)

    def contrasted(self, likelihoods: Tensor, on_average: Tensor) -> Tensor:
        """(..., names) log-probabilities among a user's names, from their likelihoods on two photos."""
        weight, sharpness = self.contrast.weight.float().cpu()
        return (sharpness.exp() * (likelihoods - weight * on_average)).log_softmax(-1)

    def absence(self, presence: Tensor, is_premise: Tensor, is_subject: Tensor) -> Tensor:
        """The log-odds that a phrase names something needed and not there, from three (phrases,) tensors."""
        clues = torch.stack([presence, functional.logsigmoid(is_premise.logit(1e-3)), is_subject], -1)
        return self.premise(clues.to(self.premise.weight))[..., 0].float().cpu() - presence

    def calibrated(self, log_odds: Tensor, clues: Tensor) -> Tensor:
        """The log-odds that the best answer is right: Platt scaling, whose slope and intercept follow the clues."""
        slope, intercept = self.confidence(clues.to(self.confidence.weight)).float().cpu().unbind(-1)
        return slope.exp() * log_odds + intercept
