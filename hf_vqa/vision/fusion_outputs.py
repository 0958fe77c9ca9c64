"""All that frozen BLIP makes of a question about a photo, worked out once for photos that are in a store."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from hf_vqa.vision.decoding import decode, name_tokens
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.result_cache import Arrays, cached

QUESTIONS_AT_ONCE = 48


class PhotoQuestion(NamedTuple):
    """A question for the frozen encoder and decoder."""

    photo: Patches
    text: str
    names: tuple[str, ...] = ()  # answers whose likelihood must be exact, however small


class FusionOutputs(NamedTuple):
    """The names are those of DAG's inputs."""

    fusion_states: np.ndarray  # (FUSION_STATES * hidden,) in half precision; the last is the words' mean embedding
    name_leaves: np.ndarray  # (leaves,), as in `decoding.Decoded`
    name_likelihoods: np.ndarray  # (leaves,)


def fusion_outputs(encoder: FusionEncoder, questions: Sequence[PhotoQuestion]) -> list[FusionOutputs]:
    """It is quickest if a photo's questions are neighbours."""

    def compute(places: list[int]) -> list[Arrays]:
        batch = [questions[at] for at in places]
        texts = encoder.tokenize([question.text for question in batch])
        fused = encoder([question.photo for question in batch], texts)
        decoded = decode(encoder, fused, [name_tokens(encoder, question.names) for question in batch])
        results = []
        for text, summary, (first_state, leaves, likelihoods) in zip(texts, fused.summary.cpu(), decoded, strict=True):
            states = torch.cat([summary.flatten(), first_state, encoder.mean_embedding(text).cpu()]).half().numpy()
            results.append(FusionOutputs(states, leaves, likelihoods)._asdict())
        return results

    jobs = [(question.photo, ("fusion", question.text, *question.names)) for question in questions]
    return [FusionOutputs(**arrays) for arrays in cached(jobs, compute, QUESTIONS_AT_ONCE)]
