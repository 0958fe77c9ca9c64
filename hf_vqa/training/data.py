"""A run's questions and the features of their photos."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hf_vqa.errors import InputError
from hf_vqa.inference.features import NO_PHOTO, PHOTO_COLUMNS, PhotoFeatures, located_rows, store_for
from hf_vqa.models.base import Corpus
from hf_vqa.models.processing import Columns, Row, VqaProcessor
from hf_vqa.training.collation import EncodedRows
from hf_vqa.training.plan import Plan
from hf_vqa.training.sources import TrainingSource
from hf_vqa.vision.text_anchors import has_text_tower, text_anchors

logger = logging.getLogger(__name__)
SAMPLED_PHOTOS = 512  # for the features' mean
ENCODED_AT_ONCE = 4096


class TrainingSet(NamedTuple):
    encoded: EncodedRows
    photo_numbers: np.ndarray  # (rows,)
    photos: PhotoFeatures


class TrainingData:
    def __init__(self, plan: Plan) -> None:
        """Extracts the features that are missing."""
        self.datasets, self.spec = plan.datasets, plan.spec
        self.sources = [TrainingSource(dataset, plan.recipe.derived_questions) for dataset in self.datasets]
        store = store_for(self.spec, plan.features) if plan.model_class.needs_photos else None
        rows = chain(self._split("train", PHOTO_COLUMNS), self._split("validation", PHOTO_COLUMNS))
        self.photos = PhotoFeatures(store, rows, all_need_photos=False)
        self._trained, unseen_train = self._photos_of("train")
        validated, unseen_validation = self._photos_of("validation")
        if store is not None and not self._trained:
            raise InputError(
                f"{self.datasets[0].name}: has no training photos. "
                "Prepare it with --images, or give imported features with --features."
            )
        if unseen_train or unseen_validation:
            logger.info(
                "With no photo: %d training questions, learnt from their words, and %d validation ones, not scored",
                unseen_train,
                unseen_validation,
            )
        if shared := self._trained.keys() & validated.keys():  # keys name content, so this also finds copies
            logger.warning("%d validation photos are also training photos, which flatters validation", len(shared))

    def rows(self) -> Iterator[Row]:
        for row in chain.from_iterable(source.rows() for source in self.sources):
            row["has_photo"] = self.photos.has_photo(row)
            yield row

    def validation_rows(self) -> Iterator[Row]:
        return (row for row in self._split("validation") if row["answer"] is not None and self.photos.has_photo(row))

    def corpus(self) -> Corpus:
        return Corpus(
            self.rows,
            self.spec,
            self._region_sample(),
            self.datasets[0].label_space(),
            lambda: chain.from_iterable(dataset.facts() for dataset in self.datasets),
            lambda: chain.from_iterable(source.scene_graphs() for source in self.sources),
        )

    def encoded(self, processor: VqaProcessor, scratch: Path) -> TrainingSet:
        numbers: list[np.ndarray] = []

        def chunks(rows: Iterator[Row]) -> Iterator[Columns]:
            while chunk := list(islice(rows, ENCODED_AT_ONCE)):
                numbers.append(np.array([self.photos.number(row) for row in chunk], np.int32))
                yield processor.encode_for_training(chunk)

        encoded = EncodedRows(chunks(self.rows()), processor.padding, scratch)
        return TrainingSet(encoded, np.concatenate(numbers), self.photos)

    def _split(self, split: str, columns: Sequence[str] | None = None) -> Iterator[Row]:
        return chain.from_iterable(
            located_rows(item, split, columns) for item in self.datasets if split in item.splits
        )

    def _photos_of(self, split: str) -> tuple[dict[str, None], int]:
        """The keys of the split's photos, in order, and the number of its questions that have none."""
        if self.photos.store is None:
            return {}, 0
        numbers = np.fromiter(map(self.photos.number, self._split(split, PHOTO_COLUMNS)), np.int32)
        keys = (self.photos.keys[number] for number in np.unique(numbers[numbers != NO_PHOTO]).tolist())
        return dict.fromkeys(keys), int((numbers == NO_PHOTO).sum())

    def _region_sample(self) -> torch.Tensor:
        if (store := self.photos.store) is None:  # only its width is of use
            return text_anchors(self.spec)(["yes"]) if has_text_tower(self.spec) else torch.ones(1, 1)
        keys = list(self._trained)
        return torch.cat([store[key][0] for key in keys[:: -(-len(keys) // SAMPLED_PHOTOS)]])
