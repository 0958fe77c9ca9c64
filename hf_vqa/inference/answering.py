"""Answering a stream of rows from stored features, in order, in memory that does not grow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import gather_object

from hf_vqa.hardware import processes
from hf_vqa.inference.batches import Order
from hf_vqa.inference.features import PhotoFeatures
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.models.scores import calibrated
from hf_vqa.vision.regions import Regions

CHUNK = 16_384  # rows regrouped by photo at a time
RUN_LENGTH = 32
Result = TypeVar("Result")


def over_batches(
    work: Callable[[Regions, np.ndarray, Sequence[Row]], list[Result]],
    rows: Iterable[Row],
    photos: PhotoFeatures,
    device: torch.device,
) -> Iterator[tuple[Row, Result]]:
    """Each row with its result. Processes share the batches and all get every result, each exactly once."""
    state, stream = processes(), iter(rows)
    batch_size = 256 if device.type == "cpu" else 2048
    while chunk := list(islice(stream, CHUNK)):
        numbers = np.array([photos.number(row) for row in chunk])
        order = Order.by_photo(numbers, RUN_LENGTH)
        done: list[tuple[int, Result]] = []
        for start in range(0, len(chunk), batch_size)[state.process_index :: state.num_processes]:
            members, firsts, photo_index = order.batch(start, start + batch_size)
            positions = members.tolist()
            with torch.no_grad():
                results = work(photos.regions(numbers[firsts], device), photo_index, [chunk[at] for at in positions])
            done += zip(positions, results, strict=True)
        result_of = dict(gather_object(done))
        yield from ((row, result_of[at]) for at, row in enumerate(chunk))


def answer_rows(
    model: VqaModel,
    processor: Any,
    rows: Iterable[Row],
    photos: PhotoFeatures,
    top_k: int = 1,
    given_layout: bool = False,
) -> Iterator[tuple[Row, list[Answer]]]:
    """Each row with its calibrated answers. Boxes are fractions of the photo."""
    # The model is shown no label, apart from one that its task gives.
    shown = ["question", *["group"] * getattr(model.config, "given_group", False), *["layout"] * given_layout]

    def work(regions: Regions, photo_index: np.ndarray, batch: Sequence[Row]) -> list[list[Answer]]:
        questions = [{name: row.get(name) for name in shown} for row in batch]
        calibration = model.config.calibration
        return [
            calibrated(answers, calibration)
            for answers in model.answer(processor, regions, photo_index, questions, top_k)
        ]

    return over_batches(work, rows, photos, model.device)
