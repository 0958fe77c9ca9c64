"""All that frozen BLIP makes of a question about a photo, worked out once for photos that are in a store."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from hf_vqa.vision.decoding import decode, name_tokens
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.result_cache import Arrays, cached

QUESTIONS_AT_ONCE, NAMES_AT_ONCE = 48, 512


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
        fused = encoder([question.photo for question in batch], [texts[at] for at in places])
        decoded = decode(encoder, fused, [name_tokens(encoder, question.names) for question in batch])
        return [
            FusionOutputs(torch.cat([summary.flatten(), state]).half().numpy(), leaves, likelihoods)._asdict()
            for summary, (state, leaves, likelihoods) in zip(fused.summary.cpu(), decoded, strict=True)
        ]

    texts = encoder.tokenize([question.text for question in questions])
    jobs = [(question.photo, ("fusion", question.text, *question.names)) for question in questions]
    most_names = max((len(question.names) for question in questions), default=0)
    results = cached(jobs, compute, max(1, min(QUESTIONS_AT_ONCE, NAMES_AT_ONCE // (1 + most_names))))
    outputs = [FusionOutputs(**arrays) for arrays in results]
    return [
        one._replace(fusion_states=np.append(one.fusion_states, encoder.mean_embedding(text).half().cpu().numpy()))
        for one, text in zip(outputs, texts, strict=True)
    ]
