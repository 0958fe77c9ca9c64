"""What every processor does: photos to regions, and rows to padded arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import BatchFeature, ProcessorMixin

from hf_vqa.errors import InputError
from hf_vqa.files.outputs import SavedPart
from hf_vqa.hardware import default_device
from hf_vqa.hub import check_backbone, upload
from hf_vqa.runtime.calls import checked_question
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.packing import pad_ragged
from hf_vqa.vision.photos import Photo
from hf_vqa.vision.recent import encode_photos
from hf_vqa.vision.regions import Regions, pooled_patches
from hf_vqa.vision.spec import FeatureSpec

SHIM = "load_hf_vqa"
PROCESSOR_FILES = SavedPart(("processor_config.json", "tokenizer.json", "tokenizer_config.json"), SHIM.encode())
TASK = "visual-question-answering"
Row = Mapping[str, Any]  # any columns of the row schema; only "question" is sure to be there
Columns = Mapping[str, Sequence[Any]]  # for each input of the model, a list of numbers per row


class VqaProcessor(ProcessorMixin):
    """Subclasses take `tokenizer` and `features`, the fields of a `FeatureSpec`.

    Example:
        inputs = AutoProcessor.from_pretrained("my-model")(images="cat.jpg", text="What is it?")
    """

    features: dict[str, str]
    padding: ClassVar[dict[str, Any]]  # each column's filler, whose type is the column's

    def encode(self, rows: Sequence[Row], device: torch.device | None = None) -> dict[str, Any]:
        """The model's inputs for unlabelled questions, as arrays. Any frozen network runs on `device`."""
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
        spec = FeatureSpec(**self.features)
        keys, encoded = encode_photos(list(photos), spec, default_device())
        regions = [pooled_patches(one.features) if spec.resolution else one[:2] for one in encoded.values()]
        rows = [
            {"question": question, "patches": Patches(key, encoded[key].features)}
            for question, key in zip(questions, keys, strict=True)
        ]
        numbers = {key: at for at, key in enumerate(encoded)}
        inputs = {"photo_index": [numbers[key] for key in keys], **self.encode(rows)}
        tensors = {name: torch.as_tensor(values) for name, values in inputs.items()}
        return BatchFeature(Regions.stack(regions)._asdict() | tensors, tensor_type=return_tensors)

    def pad(self, columns: Columns) -> dict[str, np.ndarray]:
        return {
            name: pad_ragged(*flatten(rows, self.padding[name]), self.padding[name]) for name, rows in columns.items()
        }

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, like the config's."""

    def save_pretrained(self, save_directory: str | Path, *args: Any, **kwargs: Any) -> list[str]:
        with PROCESSOR_FILES.replacing(Path(save_directory)):
            return super().save_pretrained(save_directory, *args, **kwargs)

    def push_to_hub(self, repo_id: str, *, private: bool | None = True, token: str | None = None) -> str:
        """Private by default, since a vocabulary tells of the data. The model's own upload includes the processor."""
        check_backbone(self.features["backbone"])
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            files = {path.name: path for path in Path(folder).iterdir()}
            return upload(files, repo_id, "model", private is not False, token, replacing=())

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": f"{SHIM}.{type(self).__name__}"}}


def flatten(rows: Sequence[Any], filler: Any) -> tuple[np.ndarray, np.ndarray]:
    """All the rows' values in one array of the filler's type, and each row's length."""
    dtype = {int: np.int64, float: np.float32}.get(type(filler), type(filler))
    values = np.concatenate(rows) if isinstance(rows[0], np.ndarray) else np.fromiter(chain.from_iterable(rows), dtype)
    return values.astype(dtype, copy=False), np.fromiter(map(len, rows), np.int64, len(rows))


def is_column(value: Any) -> bool:
    """A list, or anything else with a length and items, such as a dataset's column. An array may be one photo."""
    is_one = isinstance(value, str | bytes | Mapping | torch.Tensor) or getattr(value, "ndim", 1) != 1
    return not is_one and hasattr(value, "__len__") and hasattr(value, "__getitem__")


def items_of(column: Any) -> Iterator[Any]:
    """A torch `Dataset` has a length and items, and need not end an iteration."""
    return iter(column) if isinstance(column, Iterable) else map(column.__getitem__, range(len(column)))


def paired(images: Any, text: Any) -> tuple[Iterator[Any], list[str]]:
    """As many photos as questions, from single values or columns. A column's photos are fetched as they are needed."""
    photos, questions = (item if is_column(item) else [item] for item in (images, text))
    count = len(questions) if len(photos) == 1 else len(photos)
    if len(questions) not in (1, count):
        raise InputError(
            f"there are {len(photos)} photos and {len(questions)} questions; give as many of each, or one"
        )
    questions = [checked_question(question) for question in items_of(questions)]
    each = repeat(next(items_of(photos)), count) if len(photos) == 1 else items_of(photos)
    return each, questions * count if len(questions) == 1 else questions
