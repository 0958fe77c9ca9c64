"""Looking for a phrase in a photo: the fusion encoder reads a short question about it, and the detector reads that."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from hf_vqa.runtime.logits import sigmoid
from hf_vqa.vision.fusion import Fused, FusionEncoder, Patches
from hf_vqa.vision.sessions import Network

BEFORE, AFTER = "is there a", "?"
FAINTEST = 1e-6  # attention below this is rounding
CANDIDATES = 20  # boxes for a phrase


class Detection(NamedTuple):
    """What was found for one phrase in one photo."""

    presence: float  # the log-odds that the photo shows it, from even odds
    boxes: ndarray  # (n, 4): x1, y1, x2, y2 as fractions, best first. There is one even if the thing is absent
    scores: ndarray  # (n,): the probability that each is a further instance, if the thing is there
    count_logits: ndarray  # (1 + n,): the log-probabilities of 0, 1, ... instances. The first k boxes go with k


class Probes(NamedTuple):
    """The detector's inputs that depend on the phrase."""

    attention: ndarray  # (probes, maps, 1 + patches), as logarithms
    readings: ndarray  # (probes, READINGS, hidden)

    @classmethod
    def of(cls, fused: Sequence[Fused], spans: Sequence[slice]) -> "Probes":
        readings = [[it.states[span].mean(0), *it.summary[-2:]] for it, span in zip(fused, spans, strict=True)]
        return cls(np.log(np.array([it.cross_attention for it in fused]) + FAINTEST), np.array(readings))


@lru_cache(4096)
def probe_text(encoder: FusionEncoder, phrase: str) -> tuple[list[int], slice]:
    """The question's tokens, and the phrase's place among them."""
    before, after, named = encoder.tokenize([BEFORE, AFTER, phrase])
    before, after = before[:-1], after[1:]
    words = named[1:-1][: encoder.settings.longest_text - len(before) - len(after)] or [encoder.settings.unknown_token]
    return [*before, *words, *after], slice(len(before), len(before) + len(words))


def probe(encoder: FusionEncoder, photo: Patches, phrases: Sequence[str]) -> Probes:
    texts, spans = zip(*(probe_text(encoder, phrase) for phrase in phrases), strict=True)
    return Probes.of(encoder(photo, texts, spans), spans)


class PhraseDetector(NamedTuple):
    """A `Detector` that is ready to run.

    Example:
        dog, cats = detector(photo, probe(encoder, photo, ["dog", "cats"]))
    """

    network: Network
    digest: str  # of its weights, under which its results are cached

    def __call__(self, photo: Patches, probes: Probes) -> list[Detection]:
        outputs = self.network(np.asarray(photo.features)[None], np.zeros(len(probes.readings), np.int64), *probes)
        found = []
        for presence, boxes, logits, counts in zip(*outputs, strict=True):
            kept = np.count_nonzero(scores := sigmoid(logits))  # padding has no chance at all
            found.append(Detection(float(presence), boxes[:kept], scores[:kept], counts[: 1 + kept]))
        return found
