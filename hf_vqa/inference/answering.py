"""Answering a stream of rows, in order, in memory that does not grow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import gather_object

from hf_vqa.hardware import fast_dtype, prefetched, processes
from hf_vqa.inference.arithmetic import exact_arithmetic, gains_from_half, is_clear
from hf_vqa.inference.batches import Order
from hf_vqa.inference.photos import GivenPhotos, PhotoSource
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.processing import Row
from hf_vqa.runtime.calls import checked_choices
from hf_vqa.runtime.scores import calibrated, withheld
from hf_vqa.vision.regions import Regions

CHUNK = 16_384  # rows regrouped by photo at a time
RUN_LENGTH = 32
NO_REGIONS = Regions(*torch.empty(3, 0))
Result = TypeVar("Result")
Answers = list[list[Answer]]


def over_batches(
    work: Callable[[Regions, np.ndarray, Sequence[Row]], list[Result]],
    rows: Iterable[Row],
    photos: PhotoSource,
    device: torch.device,
    needs_regions: bool = True,
) -> Iterator[tuple[Row, Result]]:
    """Each row with its result. Processes share a store's batches and all get every result, each exactly once."""
    is_shared, stream = not isinstance(photos, GivenPhotos), iter(rows)
    first, step = (processes().process_index, processes().num_processes) if is_shared else (0, 1)
    has_fusion = bool(photos.spec and photos.spec.resolution)
    batch_size = 2048 if device.type != "cpu" else 256 if has_fusion else 512

    def batches(chunk: list[Row]) -> Iterator[tuple[list[int], Regions, np.ndarray, list[Row]]]:
        numbers = np.array([photos.number(row) for row in chunk])
        order = Order.by_photo(numbers, len(chunk) if has_fusion else RUN_LENGTH)

        def make_batch(start: int) -> tuple[list[int], Regions, np.ndarray, list[Row]]:
            members, firsts, photo_index = order.batch(start, start + batch_size)
            positions = members.tolist()
            batch = [chunk[at] for at in positions]
            if has_fusion:
                batch = [
                    {**row, "patches": photos.patches(numbers[at])} for row, at in zip(batch, positions, strict=True)
                ]
            return (
                positions,
                photos.regions(numbers[firsts], device) if needs_regions else NO_REGIONS,
                photo_index,
                batch,
            )

        return prefetched(make_batch, range(0, len(chunk), batch_size)[first::step], device)

    while chunk := list(islice(stream, CHUNK)):
        done: list[tuple[int, Result]] = []
        for positions, regions, photo_index, batch in batches(chunk):
            with torch.no_grad():
                done += zip(positions, work(regions, photo_index, batch), strict=True)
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
    device, calibration, stream = model.device, model.config.calibration, iter(rows)

    def work(arithmetic: Any, count: int, regions: Regions, photo_index: np.ndarray, batch: Sequence[Row]) -> Answers:
        questions = [
            {
                "question": row["question"],
                "patches": row.get("patches"),
                "choices": checked_choices(row.get("choices")),
            }
            for row in batch
        ]
        for name in given:
            for question, row in zip(questions, batch, strict=True):
                question[name] = row.get(name)
        with arithmetic:
            return model.answer(processor, regions, photo_index, questions, count)

    def answered(chunk: list[Row], arithmetic: Any, count: int = top_k) -> Answers:
        done = over_batches(partial(work, arithmetic, count), chunk, photos, device, model.answers_from_regions)
        return [answers for _, answers in done]

    def answered_in_half(chunk: list[Row]) -> Answers:
        """The close calls are answered again in float32."""
        rough = answered(chunk, torch.autocast(device.type, fast_dtype(device)), max(2, top_k))
        close = [row for row, answers in zip(chunk, rough, strict=True) if not is_clear(answers)]
        settled = iter(answered(close, nullcontext()))
        return [answers[:top_k] if is_clear(answers) else next(settled) for answers in rough]

    while chunk := list(islice(stream, CHUNK)):
        if isinstance(processor, ClassifierProcessor) and not isinstance(photos, GivenPhotos):
            processor.embed_new_words(chunk, device)
        if gains_from_half(model, len(chunk)) and not any(row.get("choices") for row in chunk):
            results = answered_in_half(chunk)
        else:
            results = answered(chunk, exact_arithmetic(model, len(chunk)))
        for row, answers in zip(chunk, results, strict=True):
            yield row, withheld(calibrated(answers, calibration), threshold, force_answer)
