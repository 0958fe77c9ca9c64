from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.models.base import Answer, VqaModel, VqaOutput
from hf_vqa.models.classifier.configuration import ClassifierConfig, label_fields
from hf_vqa.models.layers.photos import PhotoGrid, PhotoLayout
from hf_vqa.models.layers.questions import QuestionEncoder, QuestionTokens
from hf_vqa.models.layers.recurrence import PrefixTree
from hf_vqa.models.layers.transfer import on_device
from hf_vqa.models.processing import Row
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.regions import Regions

SOFT_TARGETS = 32  # the most that count for one question; VQA gives ten answers


class Batch(NamedTuple):
    """The inputs of `forward`, as the layers take them."""

    regions: Regions
    layout: PhotoLayout
    tokens: QuestionTokens
    fusion_states: Any = None  # (questions, states, features) from a pretrained fusion encoder
    absence: Tensor | None = None  # (questions,) the probability that something the question names is not there

    @classmethod
    def of(
        cls,
        regions: Regions,
        photo_index: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        new_word_anchors: Tensor | None,
        photo_grid: PhotoGrid | None,
        prefix_tree: PrefixTree | None,
    ) -> "Batch":
        ids = input_ids if attention_mask is None else input_ids * attention_mask.bool()
        return cls(regions, PhotoLayout(photo_index, photo_grid), QuestionTokens(ids, new_word_anchors, prefix_tree))


def label_targets(labels: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """(questions, answers) slots and their weights, zero for padding, from ids or (questions, slots) soft targets."""
    if labels.is_floating_point():
        weights, ids = labels.float().topk(min(SOFT_TARGETS, labels.shape[1]))
        return ids, weights
    ids = labels.reshape(labels.shape[0], -1)
    return ids.clamp(min=0), (ids >= 0) * (1.0 if weights is None else weights.reshape(ids.shape).float())


class ClassifierModel(VqaModel):
    """A model that picks its answer from a label space, as DAG and the baselines do.

    A tensor with a row for each slot has "slot_" in its name, which is how a model grows.

    Example:
        wider = model.with_label_space(LabelSpace({**model.label_space.groups, "tool": ["saw"]}))
    """

    config: ClassifierConfig
    training_defaults: ClassVar[dict[str, Any]] = {"derived_questions": 1}

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__(config)
        self.label_space = config.get_label_space()
        self.slots = [(name, concept) for name, concepts in self.label_space.groups.items() for concept in concepts]
        self.slots_of: dict[str, list[int]] = {}
        for slot, (_, concept) in enumerate(self.slots):
            self.slots_of.setdefault(concept, []).append(slot)
        self._most_senses = max(map(len, self.slots_of.values()), default=1)

    @property
    def slot_bias(self) -> Tensor:
        """(slots,) the output layer's bias."""
        raise NotImplementedError

    @property
    def question_encoders(self) -> list[QuestionEncoder]:
        return [module for module in self.modules() if isinstance(module, QuestionEncoder)]

    def indices(self, columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """What saves this kind of model work on this batch."""
        return {}

    def collate(self, regions: Regions, photo_index: np.ndarray, columns: Mapping[str, Any]) -> dict[str, Any]:
        photos, device = len(regions.region_mask), self.device
        grid = PhotoGrid.of(photo_index, photos)
        inputs = {"photo_index": photo_index, "photo_grid": grid, **columns, **self.indices(columns)}
        if device.type == "cpu":  # a GPU would only wait for the tree's many small steps
            inputs["prefix_tree"] = PrefixTree.of(columns["input_ids"], photo_index, photos)
        return regions._asdict() | {name: on_device(values, device) for name, values in inputs.items()}

    @torch.no_grad()
    def with_label_space(self, space: LabelSpace, **changes: Any) -> Self:
        """A copy for a label space that extends this one's. `changes` to the config may only add rows at the end."""
        config = deepcopy(self.config)
        config.update(changes | label_fields(space))
        model = type(self)(config).to(self.device, self.dtype).train(self.training)
        for old, new in zip(self.question_encoders, model.question_encoders, strict=False):
            if old.pretrained is None:
                new.embedding.weight[:] = old.embedding.weight[UNKNOWN_ID]
        new_slot = {slot: at for at, slot in enumerate(model.slots)}
        model.inherit(self, {"slot_": [new_slot[slot] for slot in self.slots]})
        return model

    def learning_rate_factor(self, parameter_name: str) -> float:
        return 0.04 if ".pretrained." in parameter_name else 1.0

    def save_editable_files(self, folder: Path) -> None:
        self.label_space.save(folder / "label_space.json")

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        output = self(**self.collate(regions, photo_index, processor.encode(rows, self.device)))
        return self.ranked(output, regions, photo_index, rows, top_k)

    def ranked(
        self, output: VqaOutput, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int
    ) -> list[list[Answer]]:
        """Each row's best answers, with the box of the region that had the most attention."""
        assert output.logits is not None
        enough = min((top_k - 1) * self._most_senses + 1, len(self.slots))  # a concept is listed once
        best = output.logits.max(-1, True) if top_k == 1 else output.logits.topk(enough)
        boxes = [None] * len(rows)
        if output.attention is not None:
            attended = regions.region_boxes[on_device(photo_index, self.device), output.attention.argmax(-1)]
            boxes = attended.cpu().double().round(decimals=4).tolist()
        results, concept_in = [], self.config.id2label.__getitem__
        for at, (slots, scores) in enumerate(
            zip(best.indices.tolist(), best.values.float().exp().tolist(), strict=True)
        ):
            names: Iterable[str] = map(concept_in, slots)
            if choices := rows[at].get("choices"):
                names, slots, scores = self._among(choices, output.logits[at])
            answers: dict[str, Answer] = {}
            for name, slot, score in zip(names, slots, scores, strict=True):
                if answers and (len(answers) == top_k or not score > 0):
                    break
                if name not in answers:
                    answers[name] = {"answer": name, "score": score, "group": self.slots[slot][0], "box": boxes[at]}
            results.append(list(answers.values()))
        return results

    def _among(self, choices: Sequence[str], logits: Tensor) -> tuple[list[str], list[int], list[float]]:
        """The choices, best first, with each one's best slot and its share of their probability."""
        if unknown := [choice for choice in choices if canonical_answer(choice) not in self.slots_of]:
            raise InputError(
                f"this model has never learnt the choice {unknown[0]!r}. starter-dag, and models taught from it, "
                "take any words."
            )
        senses = [self.slots_of[canonical_answer(choice)] for choice in choices]
        shares, order = torch.stack([logits[slots].logsumexp(0) for slots in senses]).softmax(0).sort(descending=True)
        slots = [max(senses[at], key=lambda slot: float(logits[slot])) for at in order.tolist()]
        return [choices[at] for at in order.tolist()], slots, shares.tolist()
