"""Scoring a model on a split of a prepared dataset."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.inference.answering import answer_rows, over_batches
from hf_vqa.inference.features import PHOTO_COLUMNS, StoredPhotos, located_rows, store_for
from hf_vqa.inference.learnt_photos import learnt_digests, photo_digests
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.scoring.summary import Summary


def photos_for(model: VqaModel, rows: Iterable[Row], features: str | Path | None = None) -> StoredPhotos:
    """Features made as the model's own were: from the store in `features`, or else from the shared cache."""
    store = store_for(model.config.feature_spec, features) if model.needs_photos else None
    return StoredPhotos(store, rows, all_need_photos=True)


def evaluate(
    model: VqaModel,
    processor: Any,
    dataset: PreparedDataset,
    split: str,
    *,
    features: str | Path | None = None,
    given_layout: bool = False,
    diagnose: bool = False,
    observe: Callable[[Row, Answer, float], None] | None = None,
) -> dict[str, Any]:
    """The figures of `Summary`, in percent, with every question answered.

    `learnt_photos` counts those of the `scored_photos` that the model was trained on, if it keeps that record.
    `observe` sees each row with its answer and its score.
    """
    if any(row["answer"] is None for row in dataset.rows(split, ["answer"])):
        raise InputError(
            f"{dataset.name}: split {split} has questions with no answer, so it cannot be scored. Use predict."
        )
    photos = photos_for(model, located_rows(dataset, split, PHOTO_COLUMNS), features)
    photos.keep_on(model.device)
    summary = Summary()
    rows, declined = located_rows(dataset, split), [0, 0.0]
    answered = answer_rows(model, processor, rows, photos, force_answer=True, given_layout=given_layout)
    for row, (best, *_) in tqdm(answered, "Answering", dataset.num_rows(split), unit="question", delay=2):
        score = summary.add(row, best)
        if "note" in best and best["answer"] is not None:
            declined = [declined[0] + 1, declined[1] + score]
        if observe:
            observe(row, best, score)
    result = {"data": dataset.name, "split": split, **summary.result()}
    if learnt := learnt_digests(model.config):
        scored = photo_digests(photos, located_rows(dataset, split, PHOTO_COLUMNS))
        result |= {"learnt_photos": len(scored & learnt), "scored_photos": len(scored)}
    if declined[0]:
        share, cost = (100 * total / result["count"] for total in declined)
        result |= {"would_decline": share, "accuracy_when_declining": result["accuracy"] - cost}
    if diagnose:
        totals: dict[str, float] = defaultdict(float)
        counts: Counter[str] = Counter()
        for _, marks in over_batches(
            partial(model.diagnose, processor), located_rows(dataset, split), photos, model.device
        ):
            counts.update(marks.keys())
            for name, mark in marks.items():
                totals[name] += mark
        result["diagnosis"] = {
            name: {"accuracy": 100 * totals[name] / counts[name], "count": counts[name]} for name in sorted(totals)
        }
    return result
