"""Seeing through eq. 1, on region features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.layouts import KINDS
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.seeing import Guesses, Sighting, VisualQuery
from hf_vqa.models.kmnet.visual import EntryAttention, VisualModule, VisualQueries
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.text_anchors import text_anchors

GUESSES = 6


class RegionSight:
    """A batch of photos, as the paper's visual module sees them. A new thing is known by its name's text anchor.

    Example:
        sight = RegionSight(model.entry_attention, model.visual, regions, photo_index, summary, lexicon, config)
    """

    looks_at_once = 64

    def __init__(
        self,
        attention: EntryAttention,
        visual: VisualModule,
        regions: Regions,
        photo_index: np.ndarray,
        summary: Tensor,
        lexicon: Lexicon,
        config: KmNetConfig,
    ) -> None:
        self.attention, self.visual, self.photo_index, self.summary = attention, visual, photo_index, summary
        self.lexicon, self.config = lexicon, config
        view = self.view = attention(regions)
        others = attention.cosines(view.features, attention.anchors[lexicon.scene_size :])
        likeness = torch.cat([view.zero_shot, attention.zero_shot(others, view.mask)], 1)
        self._logits = torch.cat([view.presence, likeness[:, lexicon.scene_size :]], 1)  # (photos, things)
        # An anchor finds a thing's place better than training does, which sees no boxes.
        places = self._places(torch.cat([view.cosines, others], 2) if config.is_anchored else view.maps, view.mask)
        self._found = [it.float().cpu().numpy() for it in (self._logits, likeness * config.is_anchored, places)]
        self._boxes = regions.region_boxes.float().tolist()

    def can_look_for(self, name: str, is_added: bool) -> bool:
        return entity_key(name) in self.lexicon.things.ids or (is_added and self.config.is_anchored)

    def look_for(self, wanted: Sequence[tuple[int, str]]) -> list[Sighting]:
        sightings = []
        for question, name in wanted:
            photo, key = self.photo_index[question], entity_key(name)
            if thing := self.lexicon.things.ids.get(key):
                log_odds, likeness, place = (values.item(photo, thing) for values in self._found)
            else:
                cosines = self.attention.cosines(self.view.features[photo, None], self._anchors([key]))
                log_odds = likeness = self.attention.zero_shot(cosines, self.view.mask[photo, None]).item()
                place = self._places(cosines, self.view.mask[photo, None]).item()
            clues = {"likeness": likeness, "novel": not self.lexicon.is_scene_thing(key)}
            sightings.append(Sighting(log_odds, self._boxes[photo][int(place)], clues))
        return sightings

    def run(self, queries: Sequence[VisualQuery]) -> list[Guesses]:
        """All in one batch."""
        things, relations = self.lexicon.things, self.lexicon.relations["I"]
        if not queries or self.lexicon.scene_size == 1:
            return [[] for _ in queries]
        numbers = [
            (it.question, KINDS.index(it.kind), it.is_last, relations.ids.get(relation_key(it.triplet[1]), 0))
            for it in queries
        ]
        arrays = VisualQueries(*np.array(numbers).T)
        keys = [name and entity_key(name) for query in queries for name in query.triplet[::2]]
        entries = (tensor.unflatten(0, (-1, 2)) for tensor in self._entries(arrays.question.repeat(2), keys))
        of_things, of_relations = self.visual(self.view, self.summary, self.photo_index, arrays, *entries)
        guesses = _guesses(of_things, things.names), _guesses(of_relations, relations.names)
        return [_onward(query, guesses[query.kind == "ab"][at]) for at, query in enumerate(queries)]

    def meant(self, questions: Sequence[int]) -> list[Guesses]:
        """By what such questions meant in training, and by what the photo shows."""
        wording = self.attention.referents(self.summary[list(questions)])
        scores = wording + self._logits[self.photo_index[list(questions)]]
        return _guesses(scores.log_softmax(-1), self.lexicon.things.names)

    def guess(self, question: int) -> Guesses:
        """It answers queries only."""
        return []

    @staticmethod
    def _places(scores: Tensor, mask: Tensor) -> Tensor:
        """(photos, regions, things) to each thing's best region."""
        return scores.masked_fill(~mask[..., None], IMPOSSIBLE).argmax(1)

    def _entries(self, questions: np.ndarray, keys: Sequence[str]) -> tuple[Tensor, Tensor]:
        """(keys, hidden) embeddings and (keys, regions) maps, each for its own question. An empty key is no entry."""
        photos = self.photo_index[questions]
        ids = np.array([self.lexicon.things.ids.get(key, 0) for key in keys])
        in_scenes = np.where(ids < self.lexicon.scene_size, ids, 0)
        embeddings, maps = self.view.things[in_scenes], self.view.maps[photos, :, in_scenes]
        if new := [at for at, key in enumerate(keys) if key and not in_scenes[at]]:
            anchors = torch.cat(
                [self.attention.anchors[ids[at], None] if ids[at] else self._anchors([keys[at]]) for at in new]
            )
            embeddings[new] = self.attention.from_text(anchors * INPUT_LENGTH)
            maps[new] = self.attention.cosines(self.view.features[photos[new]], anchors).diagonal(0, 0, 2).T
        return embeddings, maps

    def _anchors(self, keys: Sequence[str]) -> Tensor:
        if not self.config.is_anchored:
            return self.attention.anchors.new_zeros(len(keys), self.config.feature_size)
        anchors = text_anchors(self.config.feature_spec)(keys, self.attention.anchors.device)
        return self.attention.text_centring(anchors)


def _onward(query: VisualQuery, guesses: Guesses) -> Guesses:
    """Less those that go round in a circle: the cup is no answer to "What is on the thing that the cup is on?"."""
    if query.kind == "ab":
        return [] if query.passed and entity_key(query.triplet[0]) == entity_key(query.triplet[2]) else guesses
    return [guess for guess in guesses if entity_key(guess[1]) not in map(entity_key, query.passed)]


def _guesses(scores: Tensor, names: Sequence[str]) -> list[Guesses]:
    """From (queries, entries), whose entry 0 is never an answer."""
    values, numbers = (part.tolist() for part in scores[:, 1:].topk(min(GUESSES, scores.shape[1] - 1)))
    return [
        [(value, names[number + 1]) for value, number in zip(*of_query, strict=True)]
        for of_query in zip(values, numbers, strict=True)
    ]
