"""What every processor does: photos to regions, and rows to padded arrays."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import BatchFeature, ProcessorMixin

from hf_vqa.errors import InputError
from hf_vqa.hardware import default_device
from hf_vqa.hub import check_backbone, upload
from hf_vqa.limits import MAX_QUESTION_CHARACTERS
from hf_vqa.vision.photos import Photo
from hf_vqa.vision.regions import encode_photos
from hf_vqa.vision.spec import FeatureSpec

SHIM = "load_hf_vqa"
TASK = "visual-question-answering"
Row = Mapping[str, Any]  # any columns of the row schema; only "question" is sure to be there
Columns = Mapping[str, Sequence[Sequence[float]]]  # for each input of the model, a list of numbers per row


class VqaProcessor(ProcessorMixin):
    """Subclasses take `tokenizer` and `features`, the fields of a `FeatureSpec`."""

    features: dict[str, str]
    padding: ClassVar[dict[str, int | float]]  # each column's filler, whose type is the column's

    def encode(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The model's inputs for unlabelled questions, as arrays."""
        raise NotImplementedError

    def encode_for_training(self, rows: Sequence[Row]) -> Columns:
        """Inputs and labels, unpadded. Runs once over the training data; batches are padded from its results."""
        raise NotImplementedError

    def __call__(
        self, images: Photo | Sequence[Photo], text: str | Sequence[str], return_tensors: str = "pt"
    ) -> BatchFeature:
        """The inputs of `forward`. One photo may go with many questions, or one question with many photos."""
        photos, questions = paired(images, text)
        if not questions:
            raise InputError("the processor needs at least one photo and one question")
        encoded = encode_photos(photos, FeatureSpec(**self.features), default_device())
        inputs = {"photo_index": encoded.photo_index, **self.encode([{"question": item} for item in questions])}
        tensors = {name: torch.as_tensor(values) for name, values in inputs.items()}
        return BatchFeature(encoded.regions._asdict() | tensors, tensor_type=return_tensors)

    def pad(self, columns: Columns) -> dict[str, np.ndarray]:
        padded = {}
        for name, rows in columns.items():
            values, lengths = flatten(rows, self.padding[name])
            padded[name] = pad_ragged(values, lengths.cumsum() - lengths, lengths, self.padding[name])
        return padded

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, like the config's."""

    def push_to_hub(self, repo_id: str, *, private: bool | None = True, token: str | None = None) -> str:
        """Private by default, since a vocabulary tells of the data. The model's own upload includes the processor."""
        check_backbone(self.features["backbone"])
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            files = {path.name: path for path in Path(folder).iterdir()}
            return upload(files, repo_id, "model", private is not False, token, replacing=())

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": f"{SHIM}.{type(self).__name__}"}}


def flatten(rows: Sequence[Sequence[float]], filler: float) -> tuple[np.ndarray, np.ndarray]:
    """All the rows' values in one array, and each row's length."""
    dtype = np.int64 if isinstance(filler, int) else np.float32
    return np.fromiter(chain.from_iterable(rows), dtype), np.fromiter(map(len, rows), np.int64, len(rows))


def pad_ragged(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, filler: float) -> np.ndarray:
    """(rows, longest) from slices of `values`; never narrower than one."""
    columns = np.arange(max(1, lengths.max()))
    is_real = columns < lengths[:, None]
    padded = np.full(is_real.shape, filler, values.dtype)
    padded[is_real] = values[(starts[:, None] + columns)[is_real]]
    return padded


def paired(images: Any, text: Any) -> tuple[list[Any], list[str]]:
    """Two lists of equal length, from single values or lists."""
    photos, questions = (list(item) if isinstance(item, list | tuple) else [item] for item in (images, text))
    count = len(questions) if len(photos) == 1 else len(photos)
    if len(questions) not in (1, count):
        raise InputError(
            f"there are {len(photos)} photos and {len(questions)} questions; give as many of each, or one"
        )
    questions = [checked_question(question) for question in questions]
    return photos * count if len(photos) == 1 else photos, questions * count if len(questions) == 1 else questions


def checked_question(question: Any) -> str:
    if not isinstance(question, str):
        raise InputError(f"a question must be text, not {type(question).__name__}")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(
            f"the question has {len(question):,} characters, and the limit is {MAX_QUESTION_CHARACTERS:,}"
        )
    if not question.strip():
        raise InputError("the question is empty")
    return question.encode(errors="replace").decode()  # tokenizers refuse lone surrogates
