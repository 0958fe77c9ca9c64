"""A run's questions and the features of their photos."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from tqdm import tqdm

from hf_vqa.errors import InputError
from hf_vqa.inference.batches import Order
from hf_vqa.inference.features import PHOTO_COLUMNS, StoredPhotos, located_rows, store_for
from hf_vqa.inference.photos import NO_PHOTO
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.models.base import Corpus, VqaModel
from hf_vqa.models.processing import Columns, Row, VqaProcessor
from hf_vqa.training.collation import EncodedRows
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.training.sources import TrainingSource
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.text_anchors import has_text_tower, text_anchors

logger = logging.getLogger(__name__)
SAMPLED_PHOTOS = 512  # for the features' mean
ENCODED_AT_ONCE = 4096


class TrainingSet(NamedTuple):
    """Rows that are ready to be batched."""

    encoded: EncodedRows
    photo_numbers: np.ndarray  # (rows,)
    photos: StoredPhotos

    def batch(
        self, model: VqaModel, order: Order, start: int, end: int, without: Sequence[str] = ()
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """A slice of the order: its rows, and the arguments of `forward`."""
        rows, firsts, photo_index = order.batch(start, end)
        columns = {name: values for name, values in self.encoded.take(rows).items() if name not in without}
        return rows, model.collate(self.photos.regions(self.photo_numbers[firsts], model.device), photo_index, columns)


class TrainingData:
    """The train and validation rows of a plan's datasets.

    Example:
        model, processor = new_model(DagModel, TrainingData(plan).corpus(), {})
    """

    def __init__(self, plan: TrainingPlan) -> None:
        """Extracts the features that are missing."""
        self.datasets, self.spec = plan.datasets, plan.spec
        self.own_facts = [fact for file in plan.facts for fact in read_facts(file)]
        self.rehearsed: list[dict[str, Any]] = []
        self.sources = [TrainingSource(dataset, plan.recipe.derived_questions) for dataset in self.datasets]
        store = store_for(self.spec, plan.features) if plan.model_class.needs_photos else None
        rows = chain(self._split("train", PHOTO_COLUMNS), self._split("validation", PHOTO_COLUMNS))
        self.photos = StoredPhotos(store, rows, all_need_photos=False)
        self._trained, unseen_train = self._photos_of("train")
        validated, unseen_validation = self._photos_of("validation")
        if store is not None and not self._trained:
            raise InputError(
                f"{self.datasets[0].name}: has no training photos. "
                "Prepare it with --images, or give imported features with --features."
            )
        if unseen_train or unseen_validation:
            logger.info(
                "With no photo: %d training questions, %s, and %d validation ones, not scored",
                unseen_train,
                "left out" if self.spec.resolution else "learnt from their words",
                unseen_validation,
            )
        if shared := self._trained.keys() & validated.keys():  # keys name content, so this also finds copies
            logger.warning("%d validation photos are also training photos, which flatters validation", len(shared))

    def rows(self, with_validation: bool = False) -> Iterator[Row]:
        rows: Any = chain(self.labelled_rows(with_validation), self.rehearsed)
        for row in rows:
            row["has_photo"] = self.photos.has_photo(row)
            yield row

    def labelled_rows(self, with_validation: bool = True) -> Iterator[Row]:
        """A fusion encoder can make nothing of a question with no photo."""
        rows = chain(*(source.rows() for source in self.sources), self.validation_rows() if with_validation else ())
        return filter(self.photos.has_photo, rows) if self.spec.resolution else rows

    def validation_rows(self) -> Iterator[Row]:
        return (row for row in self._split("validation") if row["answer"] is not None and self.photos.has_photo(row))

    def boxed_photos(self) -> Iterator[tuple[SceneGraph, Patches]]:
        """The training photos whose scene graphs have boxes, for a fusion encoder."""
        for source in self.sources:
            rows = located_rows(source.dataset, "train", PHOTO_COLUMNS)
            numbers = {row["image_id"]: self.photos.number(row) for row in rows if self.photos.has_photo(row)}
            for graph in source.scene_graphs():
                if graph.image_id in numbers and any(thing.box for thing in graph.objects):
                    yield graph, cast(Patches, self.photos.patches(numbers[graph.image_id]))

    def corpus(self, with_validation: bool = False) -> Corpus:
        return Corpus(
            lambda: self.rows(with_validation),
            self.spec,
            self._region_sample(),
            self.datasets[0].label_space(),
            lambda: chain(self.own_facts, *(dataset.facts() for dataset in self.datasets)),
            lambda: chain.from_iterable(source.scene_graphs() for source in self.sources),
        )

    def encoded(self, model: VqaModel, processor: VqaProcessor, rows: Iterator[Row], file: Path) -> TrainingSet:
        numbers = [np.zeros(0, np.int32)]

        def chunks(stream: Iterator[Row]) -> Iterator[Columns]:
            while chunk := list(islice(stream, ENCODED_AT_ONCE)):
                numbers.append(np.array([self.photos.number(row) for row in chunk], np.int32))
                if self.spec.resolution:
                    chunk = [{**row, "patches": self.photos.patches(self.photos.number(row))} for row in chunk]
                if getattr(model, "learner", None):  # KM-net looks for its routes once, here
                    chunk = [{**row, "regions": self.photos.of_photo(self.photos.number(row))} for row in chunk]
                yield model.training_columns(processor, chunk)

        encoded = EncodedRows(chunks(iter(tqdm(rows, "Reading", unit="question", delay=5))), processor.padding, file)
        return TrainingSet(encoded, np.concatenate(numbers), self.photos)

    def _split(self, split: str, columns: Sequence[str] | None = None) -> Iterator[Row]:
        return chain.from_iterable(
            located_rows(item, split, columns) for item in self.datasets if split in item.splits
        )

    def _photos_of(self, split: str) -> tuple[dict[str, int], int]:
        """The split's photos, each key with its number, and the count of its questions that have none."""
        if self.photos.store is None:
            return {}, 0
        numbers = np.fromiter(map(self.photos.number, self._split(split, PHOTO_COLUMNS)), np.int32)
        distinct = np.unique(numbers[numbers != NO_PHOTO]).tolist()
        return {self.photos.keys[number]: number for number in distinct}, int((numbers == NO_PHOTO).sum())

    def _region_sample(self) -> torch.Tensor:
        if self.photos.store is None:  # only its width is of use
            return text_anchors(self.spec)(["yes"]) if has_text_tower(self.spec) else torch.ones(1, 1)
        numbers = list(self._trained.values())
        return torch.cat(
            [self.photos.of_photo(number)[0] for number in numbers[:: -(-len(numbers) // SAMPLED_PHOTOS)]]
        )
