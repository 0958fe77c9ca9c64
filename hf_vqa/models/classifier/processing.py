from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch

from hf_vqa.hardware import default_device
from hf_vqa.models.processing import Columns, Row, VqaProcessor
from hf_vqa.runtime.answering import LONGEST_INPUT
from hf_vqa.runtime.examining import FusionOutputs, PhotoQuestion, examine
from hf_vqa.scoring.vqa import vote_score
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.text_anchors import text_anchors


class ClassifierProcessor(VqaProcessor):
    """Turns photos and questions into the inputs of DAG and the baselines, by running their frozen networks.

    Example:
        inputs = processor(images="cat.jpg", text=["What is it?", "Is it asleep?"])

    Args:
        tokenizer: The word-level tokenizer, or the pretrained text encoder's.
        features: How photos become features.
        anchors_new_words: Whether a word outside the vocabulary is embedded by the backbone's text tower.
    """

    padding: ClassVar[dict[str, Any]] = {
        "input_ids": 0,
        "labels": -100,
        "answer_weights": 0.0,
        "target_boxes": 0.0,
        "fusion_states": np.float16(0),
        "name_leaves": -1,
        "name_likelihoods": 0.0,
        "absence": 0.0,
    }

    def __init__(self, tokenizer: Any, features: dict[str, str], anchors_new_words: bool = False) -> None:
        super().__init__(tokenizer)
        self.features = features
        self.anchors_new_words = anchors_new_words
        self._label_ids: dict[str, int] = {}

    def use_labels(self, label2id: dict[str, int]) -> None:
        """Lets `encode_for_training` name answers as a model does."""
        self._label_ids = label2id

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name != "_label_ids"}

    def encode(self, rows: Sequence[Row], device: torch.device | None = None) -> dict[str, Any]:
        """`input_ids`, and `new_word_anchors` for the ids past the vocabulary's end, if there are any.

        With a fusion encoder, each row has its photo's `patches`, and the fields of `FusionOutputs` are added.
        """
        spec = FeatureSpec(**self.features)
        ids, new_words = self._ids_and_new_words(rows) if self.anchors_new_words else (self.token_ids(rows), [])
        inputs: dict[str, Any] = self.pad({"input_ids": ids})
        if new_words:
            with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):  # these are cached
                inputs["new_word_anchors"] = text_anchors(spec)(new_words, device)
        if spec.resolution:
            asked = [PhotoQuestion(row["patches"], row["question"]) for row in rows]
            outputs, _ = examine(fusion_encoder(spec, device or default_device()), asked)
            inputs |= self.pad(dict(zip(FusionOutputs._fields, zip(*outputs, strict=True), strict=True)))
        return inputs

    def encode_for_training(self, rows: Sequence[Row]) -> Columns:
        votes = [self._votes(row["answers"]) for row in rows]
        return {
            "input_ids": self.token_ids(rows),
            "labels": [list(of_row) for of_row in votes],
            "answer_weights": [list(of_row.values()) for of_row in votes],
            "target_boxes": [row.get("target_box") or () for row in rows],
        }

    def token_ids(self, rows: Sequence[Row]) -> list[list[int]]:
        unknown = self.tokenizer.unk_token_id
        encodings = self.tokenizer.backend_tokenizer.encode_batch_fast([row["question"] for row in rows])
        return [encoding.ids[:LONGEST_INPUT] or [unknown] for encoding in encodings]

    def embed_new_words(self, rows: Sequence[Row], device: torch.device) -> None:
        """Ahead of many batches. Their new words then share passes of the text tower, and are kept in the cache."""
        if not self.anchors_new_words:
            return
        pieces = dict.fromkeys(" ".join([row["question"] for row in rows]).split(" "))
        if new_words := self._read_pieces(list(pieces))[1]:
            text_anchors(FeatureSpec(**self.features))(new_words, device)

    def _ids_and_new_words(self, rows: Sequence[Row]) -> tuple[list[list[int]], list[str]]:
        """No word spans a space, so each distinct piece between spaces is read once. That is five times as quick."""
        questions = [row["question"].split(" ") for row in rows]
        ids_of, new_words = self._read_pieces(list(dict.fromkeys(chain.from_iterable(questions))))
        ids = ([*chain.from_iterable(map(ids_of.__getitem__, pieces))] for pieces in questions)
        return [of_row[:LONGEST_INPUT] or [UNKNOWN_ID] for of_row in ids], new_words

    def _read_pieces(self, pieces: list[str]) -> tuple[dict[str, list[int]], list[str]]:
        """Each piece's ids, and the new words, whose ids follow the vocabulary's."""
        backend, first_new = self.tokenizer.backend_tokenizer, len(self.tokenizer)
        ids_of: dict[str, list[int]] = {piece: [] for piece in pieces}
        new_words: dict[str, int] = {}
        encoding = backend.encode(pieces, is_pretokenized=True)
        for token, at, (start, end) in zip(encoding.ids, encoding.word_ids, encoding.offsets, strict=True):
            if token == UNKNOWN_ID:
                token = first_new + new_words.setdefault(pieces[at][start:end].lower(), len(new_words))
            ids_of[pieces[at]].append(token)
        return ids_of, list(new_words)

    def _votes(self, answers: Sequence[str]) -> dict[int, float]:
        """Each known answer's soft target: the score that it would get."""
        counts = Counter(map(canonical_answer, answers))
        return {
            self._label_ids[answer]: vote_score(count, len(answers))
            for answer, count in counts.items()
            if answer in self._label_ids
        }
