"""The visual reasoning module (section IV-C2, eq. 1) and the output module."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.knowledge.layouts import KINDS
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.layers.photos import IMPOSSIBLE, Centring, PhotoGrid, PhotoLayout, SharedDropout
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.transfer import on_device
from hf_vqa.vision.regions import Regions

PRESENCE_WEIGHT = 0.25  # a photo's scene graph is met again with each of its questions
COSINE_SCALE = 10.0  # centred cosines are small; this brings them to the size of logits


def fuse(entry: Tensor, question: Tensor, attended: Tensor) -> Tensor:
    """Eq. 1: m = ReLU((W^H E ê) ⊙ (W^G q) ⊙ f), from its three (..., hidden) factors."""
    return functional.relu(entry * question * attended)


class View(NamedTuple):
    """What is worked out once for each photo. The things are the scenes' things."""

    features: Tensor  # (photos, regions, features): centred unit vectors
    mask: Tensor  # (photos, regions)
    keys: Tensor  # (photos, regions, hidden): V of eq. 1
    things: Tensor  # (things, hidden): rows of E
    cosines: Tensor  # (photos, regions, things): how much each region shows each thing, by its text anchor
    maps: Tensor  # the same, with what training adds
    presence: Tensor  # (photos, things) logits
    zero_shot: Tensor  # (photos, things) logits from the text anchors alone


class VisualQueries(NamedTuple):
    """Arrays of length `queries`."""

    question: np.ndarray
    kind: np.ndarray  # an index of KINDS
    is_last: np.ndarray
    relation: np.ndarray  # unused where the relation is asked for


class EntryAttention(nn.Module):
    """Att^ent: weighs entries by whether the photo shows them. One that training never saw has its text anchor."""

    def __init__(self, config: KmNetConfig, lexicon: Lexicon) -> None:
        super().__init__()
        width, self.scene_size = config.hidden_size, lexicon.scene_size
        self.region_centring, self.text_centring = Centring(config.feature_size), Centring(config.feature_size)
        self.anchors = nn.Buffer(torch.zeros(len(lexicon.things), config.feature_size))
        self.regions = nn.Linear(config.feature_size, width)
        self.boxes = nn.Linear(4, width)
        self.from_text = nn.Linear(config.feature_size, width, bias=False)
        self.own = nn.Parameter(torch.zeros(self.scene_size, width))  # adds to what the text says
        self.detector = nn.Linear(width, width)
        self.referent = nn.Linear(width, config.feature_size)
        self.thing_scales = nn.Parameter(torch.zeros(self.scene_size, 2))
        self.zero_shot_scales = nn.Parameter(torch.tensor([1.0, 1.0, -6.0]))
        self.dropout, self.feature_dropout = nn.Dropout(config.dropout), SharedDropout(config.feature_dropout)

    def forward(self, regions: Regions) -> View:
        features, mask = self.region_centring(regions.region_features), regions.region_mask.to(self.own.device)
        keys = self.regions(self.feature_dropout(features * INPUT_LENGTH))
        keys = self.dropout(functional.gelu(keys + self.boxes(regions.region_boxes.to(features) * 4 - 2)))
        anchors = self.anchors[: self.scene_size]
        things = self.from_text(anchors * INPUT_LENGTH) + self.own * 4
        cosines = self.cosines(features, anchors)
        learnt = keys @ self.detector(things).T / keys.shape[-1] ** 0.5
        zero_shot = self.zero_shot(cosines, mask)
        gain, bias = self.thing_scales.T
        presence = zero_shot.detach() * (1 + gain / 10) + bias + _best(learnt, mask)
        return View(features, mask, keys, things, cosines, cosines + learnt, presence, zero_shot)

    @staticmethod
    def cosines(features: Tensor, anchors: Tensor) -> Tensor:
        return features @ anchors.T * COSINE_SCALE

    def zero_shot(self, cosines: Tensor, mask: Tensor) -> Tensor:
        """(photos, regions, things) to (photos, things) logits, from the best region and the average one."""
        best, average, bias = self.zero_shot_scales
        mean = (cosines * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return best * _best(cosines, mask) + average * mean + bias

    def referents(self, summary: Tensor) -> Tensor:
        """(questions, things) log-probabilities of what "this place" or "the animal" may mean, before looking."""
        return _listed_only(self.referent(summary) @ self.anchors.T)

    def loss(self, view: View, photo_index: np.ndarray, shown: np.ndarray) -> Tensor:
        """`shown` is (questions, objects): the things in the scene graph of each question's photo, padded with 0."""
        device = view.presence.device
        logits = torch.stack([view.presence, view.zero_shot]).float()[:, on_device(photo_index, device)]
        wanted = torch.zeros_like(logits[0]).scatter_(1, on_device(shown, device), 1)[:, 1:]
        losses = functional.binary_cross_entropy_with_logits(
            logits[..., 1:], wanted.expand(2, -1, -1), reduction="none"
        )
        return PRESENCE_WEIGHT * (losses * wanted.any(1, keepdim=True)).sum() / len(photo_index)


class VisualModule(nn.Module):
    """Answers a query on the photo by eq. 1 of the KM-net paper (Cao et al. 2019).

    Example:
        things, relations = visual(view, estimate.summary, photo_index, queries, entities, maps)
    """

    def __init__(self, config: KmNetConfig, lexicon: Lexicon) -> None:
        super().__init__()
        width = config.hidden_size
        self.relations = nn.Embedding(len(lexicon.relations["I"]), width)  # the other rows of E
        self.symbols = nn.Embedding(2 * len(KINDS), width)  # u
        self.attention = nn.Linear(width, width)
        self.entry = nn.Linear(width, width)  # W^H
        self.question = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))  # W^G
        self.fusion = nn.Sequential(nn.Linear(5 * width, width), nn.LayerNorm(width))
        # The output module, which every query shares.
        self.answer_thing = nn.Linear(width, width)
        self.answer_place = nn.Linear(width, width)
        self.answer_relation = nn.Linear(width, len(lexicon.relations["I"]))
        self.evidence_scales = nn.Parameter(torch.tensor([0.5, 0.3]))
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self,
        view: View,
        summary: Tensor,
        photo_index: np.ndarray,
        queries: VisualQueries,
        entities: Tensor,
        maps: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Runs queries of every kind as one batch.

        Takes the subjects' and objects' (queries, 2, hidden) embeddings and (queries, 2, regions) maps.
        Returns (queries, things) and (queries, relations) log-probabilities.
        """
        device, scale = summary.device, summary.shape[-1] ** -0.5
        photos = photo_index[queries.question]
        layout = on_device(PhotoLayout(photos, PhotoGrid.of(photos, len(view.keys))), device)
        hidden = ~layout.per_question(view.mask)[:, None]
        relation = self.relations(on_device(queries.relation, device))
        # The relation stands in for the entity that is asked for, and looks for where that entity is.
        kind = on_device(queries.kind, device)
        is_asked = torch.stack([kind == KINDS.index("rb"), kind == KINDS.index("ar")], 1)[..., None]
        entries = torch.where(is_asked, relation[:, None], entities)  # E ê

        scores = layout.matmul(self.attention(entries), view.keys.transpose(1, 2)) * scale + maps * ~is_asked * 2
        attended = layout.matmul(scores.masked_fill(hidden, IMPOSSIBLE).softmax(-1).to(view.keys), view.keys)  # f
        asked = self.question(summary[on_device(queries.question, device)])[:, None]
        fused = fuse(self.entry(entries), 1 + asked, 1 + attended)  # three small factors would learn slowly
        symbol = self.symbols(kind * 2 + on_device(queries.is_last, device))
        joined = torch.cat([fused.flatten(1), attended.flatten(1), symbol], 1)
        state = self.dropout(functional.gelu(self.fusion(self.dropout(joined))))

        places = layout.matmul(self.answer_place(state)[:, None], view.keys.transpose(1, 2)) * scale
        there = layout.matmul(places.masked_fill(hidden, IMPOSSIBLE).softmax(-1).to(view.maps), view.maps)[:, 0]
        anywhere = functional.logsigmoid(layout.per_question(view.presence))
        things = self.answer_thing(state) @ view.things.T * scale
        things = things + self.evidence_scales[0] * anywhere + self.evidence_scales[1] * there
        return _listed_only(things), _listed_only(self.answer_relation(state))


def _best(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask[..., None], IMPOSSIBLE).amax(1)


def _listed_only(logits: Tensor) -> Tensor:
    return functional.pad(logits[:, 1:].float(), (1, 0), value=IMPOSSIBLE).log_softmax(-1)
