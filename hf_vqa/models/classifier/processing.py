from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from hf_vqa.models.processing import Columns, Row, VqaProcessor
from hf_vqa.scoring.vqa import vote_score
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.text_anchors import text_anchors

LONGEST_INPUT = 512  # tokens; only a pretrained text encoder can reach it within the question limit


class ClassifierProcessor(VqaProcessor):
    """
    Args:
        tokenizer: The word-level tokenizer, or the pretrained text encoder's.
        features: How photos become features.
        anchors_new_words: Whether a word outside the vocabulary is embedded by the backbone's text tower.
    """

    padding: ClassVar[dict[str, int | float]] = {
        "input_ids": 0,
        "labels": -100,
        "label_weights": 0.0,
        "target_boxes": 0.0,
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

    def encode(self, rows: Sequence[Row]) -> dict[str, Any]:
        """`input_ids`, and `new_word_anchors` for the ids past the vocabulary's end, if there are any."""
        questions = [row["question"] for row in rows]
        ids = self._token_ids(questions)
        new_words: dict[str, int] = {}
        if self.anchors_new_words:
            backend, unknown, first_new = (
                self.tokenizer.backend_tokenizer,
                self.tokenizer.unk_token_id,
                len(self.tokenizer),
            )
            for question, tokens in zip(questions, ids, strict=True):
                if unknown in tokens:
                    for at, (start, end) in enumerate(backend.encode(question).offsets):
                        if tokens[at] == unknown:
                            tokens[at] = first_new + new_words.setdefault(question[start:end].lower(), len(new_words))
        inputs: dict[str, Any] = self.pad({"input_ids": ids})
        if new_words:
            inputs["new_word_anchors"] = text_anchors(FeatureSpec(**self.features))(list(new_words))
        return inputs

    def encode_for_training(self, rows: Sequence[Row]) -> Columns:
        votes = [self._votes(row["answers"]) for row in rows]
        return {
            "input_ids": self._token_ids([row["question"] for row in rows]),
            "labels": [list(of_row) for of_row in votes],
            "label_weights": [list(of_row.values()) for of_row in votes],
            "target_boxes": [row.get("target_box") or () for row in rows],
        }

    def _token_ids(self, questions: list[str]) -> list[list[int]]:
        unknown = self.tokenizer.unk_token_id
        encodings = self.tokenizer.backend_tokenizer.encode_batch_fast(questions)
        return [encoding.ids[:LONGEST_INPUT] or [unknown] for encoding in encodings]

    def _votes(self, answers: Sequence[str]) -> dict[int, float]:
        """Each known answer's soft target: the score that it would get."""
        counts = Counter(map(canonical_answer, answers))
        return {
            self._label_ids[answer]: vote_score(count, len(answers))
            for answer, count in counts.items()
            if answer in self._label_ids
        }
