"""Looking for a phrase in a photo: the fusion encoder reads a short question about it, and the detector reads that."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_vqa.models.dag.detection import Detector
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.vision.fusion import FusionEncoder, Patches

BEFORE, AFTER = "is there a", "?"
PROBES_AT_ONCE = 32
FAINTEST = 1e-6  # attention below this is rounding


class Detection(NamedTuple):
    """What was found for one phrase in one photo. The tensors are float32, on the CPU."""

    presence: float  # the log-odds that the photo shows it, from even odds
    boxes: Tensor  # (n, 4): x1, y1, x2, y2 as fractions, best first. There is one even if the thing is absent
    scores: Tensor  # (n,): the probability that each is a further instance, if the thing is there
    count_logits: Tensor  # (1 + n,): the log-probabilities of 0, 1, ... instances. The first k boxes go with k


class Probes(NamedTuple):
    """The detector's inputs that depend on the phrase."""

    attention: Tensor  # (probes, maps, 1 + patches), as logarithms
    readings: Tensor  # (probes, READINGS, hidden)


def probe(encoder: FusionEncoder, photos: Sequence[Patches], phrases: Sequence[str]) -> Probes:
    """Reads each phrase with the photo at the same place."""
    before, after, *named = encoder.tokenize([BEFORE, AFTER, *phrases])
    before, after = before[:-1], after[1:]
    room = encoder.config.max_position_embeddings - len(before) - len(after)
    words = [ids[1:-1][:room] or [encoder.tokenizer.unk_token_id] for ids in named]
    spans = [slice(len(before), len(before) + len(ids)) for ids in words]
    fused = encoder(photos, [[*before, *ids, *after] for ids in words], spans)
    assert fused.cross_attention is not None
    of_phrase = torch.stack([states[span].float().mean(0) for states, span in zip(fused.states, spans, strict=True)])
    readings = torch.stack([of_phrase, fused.summary[:, -2], fused.summary[:, -1]], 1)
    return Probes((fused.cross_attention + FAINTEST).log(), readings)


@torch.no_grad()
def detect(
    detector: Detector, encoder: FusionEncoder, photos: Sequence[Patches], phrases: Sequence[str]
) -> list[Detection]:
    """Looks for each phrase in the photo at the same place. It is quickest if a photo's phrases are neighbours.

    Example:
        dog, cats = detect(detector.eval(), encoder, [photo, photo], ["dog", "cats"])
    """
    if len(photos) != len(phrases):
        raise ValueError(f"each phrase needs its photo, but there are {len(phrases)} and {len(photos)}")
    device, found = next(detector.parameters()).device, []
    for start in range(0, len(phrases), PROBES_AT_ONCE):
        batch = photos[start : start + PROBES_AT_ONCE]
        distinct = {photo.key: photo.features for photo in batch}
        photo_index = torch.tensor([list(distinct).index(photo.key) for photo in batch])
        probes = probe(encoder, batch, phrases[start : start + PROBES_AT_ONCE])
        inputs = torch.stack(list(distinct.values())), photo_index, *probes
        outputs = detector(*(tensor.to(device) for tensor in inputs))
        for presence, boxes, logits, counts in zip(*(tensor.cpu() for tensor in outputs), strict=True):
            kept = int((logits > IMPOSSIBLE).sum())
            found.append(Detection(float(presence), boxes[:kept], logits[:kept].sigmoid(), counts[: 1 + kept]))
    return found
