"""Rows that keep a table of mistakes from teaching that the model is always wrong."""

import random
from collections import Counter
from collections.abc import Iterable
from typing import Any

from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.photos import PhotoSource
from hf_vqa.models.base import VqaModel
from hf_vqa.models.processing import Row

MOST_REHEARSED = 192  # a table far larger than this speaks for itself
SHEET_SHARE = 0.1  # a question that has rows for this share of the photos was probably asked of them all
_PHOTO_COLUMNS = ("image", "image_id", "photo_root")


def rehearsed_rows(
    model: VqaModel, processor: Any, rows: Iterable[Row], photos: PhotoSource, seed: int
) -> list[dict[str, Any]]:
    """The model's own answers to the table's common questions, on those of its photos where the table is silent.

    Someone who corrects only the wrong answers leaves the right ones out, and those are the ones that come back here.
    Each is kept with the probability that it is right, so that guesses in an unfamiliar field are seldom learnt.
    """
    table = [{name: row.get(name) for name in ("question", "choices", *_PHOTO_COLUMNS)} for row in rows]
    rng, uses = random.Random(seed), Counter(row["question"] for row in table)
    answered = {(row["question"], photos.number(row)) for row in table}
    of_photos = {photos.number(row): {name: row[name] for name in _PHOTO_COLUMNS} for row in table}
    common = {row["question"]: row for row in table if uses[row["question"]] >= SHEET_SHARE * len(of_photos)}
    silent = [(text, photo) for text in common for photo in of_photos if (text, photo) not in answered]
    asked = [common[text] | of_photos[photo] for text, photo in rng.sample(silent, min(len(silent), MOST_REHEARSED))]
    return [
        {**row, "answer": best["answer"], "answers": [best["answer"]]}
        for row, (best, *_) in answer_rows(model, processor, asked, photos)
        if best["answer"] is not None and rng.random() < best["score"]
    ]
