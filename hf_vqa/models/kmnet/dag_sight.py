"""Seeing through DAG. This is all that KM-net knows of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xxhash

from hf_vqa.models.dag.running import runtime_of
from hf_vqa.models.kmnet.seeing import Guesses, Sighting, VisualQuery
from hf_vqa.models.processing import Row
from hf_vqa.pretrained import loaded_once
from hf_vqa.runtime.examining import PhotoPhrase, examine
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.regions import Regions

GUESSES = 5
WORDINGS = {"ar": "What is the {0} {1}?", "rb": "What is {1} the {2}?", "ab": "What is the {0} doing with the {2}?"}
MEANT = "What is this?", "What place is this?"


@loaded_once(2)
def shared_dag(name: str, device: torch.device) -> tuple[Any, Any]:
    """The starter and its processor. Its weights are in the package, so no KM-net holds a copy."""
    from hf_vqa.models.loading import load_model  # which imports every model, and so this one

    model, processor = load_model(name)
    return model.to(device), processor


def as_patches(features: torch.Tensor) -> Patches:
    """One photo's, from the processor's output."""
    features = features.cpu()
    return Patches(xxhash.xxh3_128_hexdigest(features.float().numpy().tobytes()), features)


class DagSight:
    """A batch of photos, as DAG sees them. Each row has its photo's `patches`.

    Example:
        (cup,) = DagSight(*shared_dag("starter-dag", device), regions, photo_index, rows).look_for([(0, "cup")])
    """

    looks_at_once = 32

    def __init__(self, dag: Any, processor: Any, regions: Regions, index: np.ndarray, rows: Sequence[Row]) -> None:
        self.dag, self.processor, self.regions, self.photo_index = dag, processor, regions, index
        self.photos, self.questions = ([row[name] for row in rows] for name in ("patches", "question"))

    def can_look_for(self, name: str, is_added: bool) -> bool:
        return True

    def look_for(self, wanted: Sequence[tuple[int, str]]) -> list[Sighting]:
        runtime = runtime_of(self.dag)
        phrases = [PhotoPhrase(self.photos[question], name, runtime.detectors[-1]) for question, name in wanted]
        found = examine(runtime.encoder, phrases=phrases)[1]
        boxes = ([round(float(edge), 4) for edge in it.boxes[0]] if it.presence > 0 else None for it in found)
        return [Sighting(it.presence, box, {"likeness": it.presence}) for it, box in zip(found, boxes, strict=True)]

    def run(self, queries: Sequence[VisualQuery]) -> list[Guesses]:
        return self._ask([(query.question, WORDINGS[query.kind].format(*query.triplet)) for query in queries])

    def meant(self, questions: Sequence[int]) -> list[Guesses]:
        of_wordings = (self._ask([(question, wording) for question in questions]) for wording in MEANT)
        return [sorted(things + places, reverse=True) for things, places in zip(*of_wordings, strict=True)]

    def guess(self, question: int) -> Guesses:
        return self._ask([(question, self.questions[question])])[0]

    def _ask(self, asked: Sequence[tuple[int, str]]) -> list[Guesses]:
        distinct = {(self.photos[at].key, text): at for at, text in asked}
        if not distinct:
            return []
        rows = [{"question": text, "patches": self.photos[at]} for (_, text), at in distinct.items()]
        results = self.dag.answer(self.processor, self.regions, self.photo_index[[*distinct.values()]], rows, GUESSES)
        guesses = {
            key: [(math.log(it["score"]), it["answer"]) for it in answers if it["answer"] and it["score"] > 0]
            for key, answers in zip(distinct, results, strict=True)
        }
        return [guesses[self.photos[at].key, text] for at, text in asked]
