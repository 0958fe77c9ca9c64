"""How far to believe the evidence: some learnt numbers, and the arithmetic that they enter."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from hf_vqa.runtime.logits import log_softmax, logit, logsumexp, sigmoid
from hf_vqa.runtime.question_kinds import Kind

CONFIDENCE_CLUES = 8 + len(Kind)


class Vote(IntEnum):
    """What the detector can say about a question's possible answers."""

    COUNT = 0  # the number of instances found
    SOME = 1  # only whether there are any, since the question counts some of them
    PRESENT = 2  # yes or no, by whether the things were found
    POSSIBLE = 3  # the same, where the question asks more of them than that they are there
    SIDE = 4  # by the boxes' centres


class EvidenceWeights(NamedTuple):
    """At zero, the decoder's answers stand as they are. The names are those of the model's `evidence` module.

    Example:
        likelihoods = model.evidence.weights().weighed(Vote.COUNT, likelihoods, votes)
    """

    trust: ndarray  # (votes, 4): in the decoder, in the vote, and the first two answers' biases
    contrast: ndarray  # (2,): the average photo's weight, and a temperature
    premise: ndarray  # (3 + 1,): a weight for each clue, and a bias
    confidence: ndarray  # (2, CONFIDENCE_CLUES + 1): likewise, for the slope and for the intercept
    wording: ndarray  # (hidden + 1,): likewise, for the mean embedding of a question's words
    average_photo: ndarray  # (1 + patches, hidden)

    def weighed(self, vote: Vote, likelihoods: ndarray, votes: ndarray) -> ndarray:
        """(..., answers) log-likelihoods, shared out anew by the votes.

        Their sum stays, so a question that was misread, and has quite another answer, comes to no harm.
        """
        in_decoder, in_votes, first, second = self.trust[vote]
        places = np.arange(likelihoods.shape[-1])
        scores = (1 + in_decoder) * likelihoods + in_votes * votes + first * (places == 0) + second * (places == 1)
        return log_softmax(scores) + logsumexp(likelihoods)[..., None]

    def contrasted(self, likelihoods: ndarray, on_average: ndarray) -> ndarray:
        """(..., names) log-probabilities among a user's names, from their likelihoods on two photos."""
        weight, sharpness = self.contrast
        return log_softmax(np.exp(sharpness) * (likelihoods - weight * on_average))

    def absence(self, presence: ndarray, is_premise: ndarray, is_subject: ndarray) -> ndarray:
        """The log-odds that a phrase names something needed and not there, from three (phrases,) arrays."""
        clues = np.stack([presence, -np.logaddexp(0, -logit(is_premise, 1e-3)), is_subject], -1)
        return clues @ self.premise[:-1] + self.premise[-1] - presence

    def unfamiliarity(self, fusion_states: ndarray) -> float:
        """From 0 to 1: how unlike the questions that BLIP was trained on this one is worded."""
        words = fusion_states[1 - len(self.wording) :].astype(np.float32)
        return float(sigmoid(words @ self.wording[:-1] / np.linalg.norm(words) + self.wording[-1]))

    def calibrated(self, log_odds: ndarray, clues: ndarray) -> ndarray:
        """The log-odds that the best answer is right: Platt scaling, whose slope and intercept follow the clues."""
        slope, intercept = (clues @ weights[:-1] + weights[-1] for weights in self.confidence)
        return np.exp(slope) * log_odds + intercept
