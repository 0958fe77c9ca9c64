"""Answering a stream of rows, in order, in memory that does not grow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import gather_object

from hf_vqa.hardware import processes
from hf_vqa.inference.batches import Order
from hf_vqa.inference.photos import GivenPhotos, PhotoSource
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row, checked_choices
from hf_vqa.models.scores import calibrated, withheld
from hf_vqa.vision.regions import Regions

CHUNK = 16_384  # rows regrouped by photo at a time
RUN_LENGTH = 32
Result = TypeVar("Result")


def over_batches(
    work: Callable[[Regions, np.ndarray, Sequence[Row]], list[Result]],
    rows: Iterable[Row],
    photos: PhotoSource,
    device: torch.device,
) -> Iterator[tuple[Row, Result]]:
    """Each row with its result. Processes share a store's batches and all get every result, each exactly once."""
    is_shared, stream = not isinstance(photos, GivenPhotos), iter(rows)
    first, step = (processes().process_index, processes().num_processes) if is_shared else (0, 1)
    batch_size = 256 if device.type == "cpu" else 2048
    has_fusion = bool(photos.spec and photos.spec.resolution)
    while chunk := list(islice(stream, CHUNK)):
        numbers = np.array([photos.number(row) for row in chunk])
        order = Order.by_photo(numbers, len(chunk) if has_fusion else RUN_LENGTH)
        done: list[tuple[int, Result]] = []
        for start in range(0, len(chunk), batch_size)[first::step]:
            members, firsts, photo_index = order.batch(start, start + batch_size)
            positions = members.tolist()
            batch = [chunk[at] for at in positions]
            if has_fusion:
                batch = [
                    {**row, "patches": photos.patches(numbers[at])} for row, at in zip(batch, positions, strict=True)
                ]
            with torch.no_grad():
                results = work(photos.regions(numbers[firsts], device), photo_index, batch)
            done += zip(positions, results, strict=True)
        result_of = dict(gather_object(done) if is_shared else done)
        yield from ((row, result_of[at]) for at, row in enumerate(chunk))


def answer_rows(
    model: VqaModel,
    processor: Any,
    rows: Iterable[Row],
    photos: PhotoSource,
    top_k: int = 1,
    *,
    threshold: float = 0,
    force_answer: bool = False,
    given_layout: bool = False,
) -> Iterator[tuple[Row, list[Answer]]]:
    """Each row with its calibrated answers. Boxes are fractions of the photo."""
    # The model is shown no label, apart from one that its task gives.
    given = ["group"] * getattr(model.config, "given_group", False) + ["layout"] * given_layout

    def work(regions: Regions, photo_index: np.ndarray, batch: Sequence[Row]) -> list[list[Answer]]:
        questions = [
            {name: row.get(name) for name in ("question", "patches", *given)}
            | {"choices": checked_choices(row.get("choices"))}
            for row in batch
        ]
        calibration = model.config.calibration
        return [
            withheld(calibrated(answers, calibration), threshold, force_answer)
            for answers in model.answer(processor, regions, photo_index, questions, top_k)
        ]

    return over_batches(work, rows, photos, model.device)
