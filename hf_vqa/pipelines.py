"""The visual question answering pipeline, which transformers no longer has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from copy import copy
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from transformers import Pipeline

from hf_vqa.errors import InputError
from hf_vqa.files.columns import Columns
from hf_vqa.hardware import default_device
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.automatic import load_automatic
from hf_vqa.inference.photos import GivenPhotos
from hf_vqa.inference.quick_start import opened_export
from hf_vqa.models.base import Answer
from hf_vqa.models.loading import load_model
from hf_vqa.models.processing import PROCESSOR_FILES, TASK, Row, is_column, items_of, paired
from hf_vqa.runtime.calls import check_ranking, checked_choices, checked_count, checked_question, in_pixels
from hf_vqa.runtime.exported import ExportedDag
from hf_vqa.vision.photos import Photo

BATCH_SIZE = 64
Answered = list[tuple[list[Answer], tuple[int, int]]]  # with the photo's size


class VqaPipeline(Pipeline):
    """Answers questions about photos, with the evidence. Recent photos are remembered, so a follow-up is quick.

    Example:
        hf_vqa.pipeline("starter-dag")("cat.jpg", "Where is it?", choices=["indoors", "outdoors"])
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False
    exported: ExportedDag | None = None  # an export's ONNX files, which then answer in place of the model

    def __call__(self, image: Any = None, question: Any = None, batch_size: int | None = None, **options: Any) -> Any:
        """
        Args:
            image: A path or a PIL image, or a list of them. Without `question`: a dict with "image" and "question",
                or a list, dataset or stream of such rows.
            question: Text, or a list of texts. One photo may go with many questions, and the other way round.
            batch_size: Questions answered together.
            top_k: Answers for each question; 5 by default.
            threshold: The score below which the model abstains, from 0 (never, the default) to 1.
            choices: Answers to pick from, in any words. A row's own "choices" come first.
            force_answer: Answer even when something that the question names is not in the photo.
            images: The folder that relative paths start from, as for the rows of a prepared dataset.

        Returns:
            For one question, its answers, best first. For many, a list of those; for a stream, a stream. Boxes are
            x1, y1, x2, y2 in pixels of the upright photo.
        """
        is_stream = False
        if question is not None:
            is_single = not is_column(image) and not is_column(question)
            pairs = zip(*paired(image, question), strict=True)
            rows: Iterator[Row] = ({"image": photo, "question": text} for photo, text in pairs)
        elif isinstance(image, Mapping):
            is_single, rows = True, iter([image])
        elif is_column(image) or (isinstance(image, Iterable) and not isinstance(image, str)):
            is_single, is_stream, rows = False, not isinstance(image, Sized), items_of(image)
        else:
            raise InputError("give an image and a question, or rows that hold both")
        results = self._answer(
            rows, checked_count("batch_size", batch_size or self._batch_size or BATCH_SIZE), options
        )
        return next(results) if is_single else results if is_stream else list(results)

    def _answer(self, rows: Iterator[Row], batch_size: int, options: dict[str, Any]) -> Iterator[list[Answer]]:
        before, during, _ = self._sanitize_parameters(**options)
        while batch := list(islice(rows, batch_size)):
            with torch.inference_mode():
                inputs = self.preprocess(batch, **self._preprocess_params | before)
                outputs = self._forward(inputs, **self._forward_params | during)
            yield from self.postprocess(outputs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        steps = ("images", "choices"), ("top_k", "threshold", "force_answer"), ()
        if unknown := options.keys() - (known := [*steps[0], *steps[1]]):
            raise InputError(f"the pipeline has no option {min(unknown)!r}. It has: {', '.join(known)}.")
        options["choices"] = checked_choices(options.get("choices"))
        options = {name: value for name, value in options.items() if value is not None}
        check_ranking(options.get("top_k", 1), options.get("threshold", 0))
        return tuple({name: options[name] for name in names if name in options} for names in steps)

    def preprocess(self, rows: list[Row], images: str | Path = "", choices: list[str] | None = None) -> list[Row]:
        if not all(isinstance(row, Mapping) and "image" in row and "question" in row for row in rows):
            raise InputError('each row needs an "image" and a "question"')
        return [
            {
                "question": checked_question(row["question"]),
                "image": _photo(row["image"], images or getattr(row, "photo_root", None) or ""),
                "group": row.get("group"),
                "choices": checked_choices(row.get("choices")) or choices,
            }
            for row in rows
        ]

    def _forward(self, rows: list[Row], top_k: int = 5, **options: Any) -> Answered:
        if self.exported:
            return self.exported.answer_rows(rows, top_k, **options)
        photos = GivenPhotos(rows, self.model.config.feature_spec, self.model.device)
        answered = answer_rows(self.model, self.processor, rows, photos, top_k, **options)
        return [(answers, photos.size(row)) for row, answers in answered]

    def postprocess(self, outputs: Answered) -> list[list[Answer]]:
        return [in_pixels(answers, size) for answers, size in outputs]

    def write_sheet(
        self,
        source: Any,
        out: str | Path,
        *,
        questions: Path | Sequence[str | Row] | None = None,
        split: str | None = None,
        columns: Columns | None = None,
        skip_bad_photos: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> int:
        """As `hf-vqa predict`, and also for a `Dataset`. Returns the number of answers.

        `questions` are for a folder of photos: texts, dicts with "question" and "choices", or the `Path` of a file of
        them. `options` are a call's.
        """
        from hf_vqa.inference.prediction import predict, predictions_file
        from hf_vqa.inference.sources import question_source

        before, during, _ = self._sanitize_parameters(**options)
        settings = self._preprocess_params | self._forward_params | before | during
        predictions_file(out := Path(out).expanduser(), overwrite)
        if isinstance(source, str | Path) and Path(source).expanduser().resolve() == out.resolve():
            raise InputError(f"{out}: is the input. Name another file.")
        reading: dict[str, Any] = {"columns": columns, "questions": questions, "skip_bad_photos": skip_bad_photos}
        asked = question_source(source, split, settings.pop("images", None), **reading)
        return predict(self.model, self.processor, asked, out, overwrite=overwrite, **settings)

    def with_concepts(self, concepts: Mapping[str, list[str]]) -> Self:
        """A pipeline that can also give these answers, by group, with no training. This one is unchanged."""
        return self._with_model(self.model.with_concepts(concepts))

    def with_facts(self, facts: str | Path | Iterable[tuple[str, str, str]]) -> Self:
        """A pipeline that also knows these facts, given as a file or as triplets. This one is unchanged."""
        return self._with_model(self.model.with_facts(facts))

    def _with_model(self, model: Any) -> Self:
        changed = copy(self)
        changed.model, changed.exported = model, None
        return changed

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Saves the processor too, which the base class leaves out."""
        PROCESSOR_FILES.check(Path(save_directory))  # before half a model is written
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, *, private: bool | None = True, token: str | None = None) -> str:
        """Uploads the model with its processor and card, and returns the repository's address."""
        return self.model.push_to_hub(repo_id, private=private, token=token, processor=self.processor)


def load_pipeline(
    model: str | Path | None, device: Any = None, revision: str | None = None, token: str | None = None, **options: Any
) -> VqaPipeline:
    network, processor = load_automatic() if model is None else load_model(model, revision=revision, token=token)
    vqa = VqaPipeline(
        network, processor=processor, task=TASK, device=default_device() if device is None else device, **options
    )
    if model and device in (None, "cpu"):
        vqa.exported = opened_export(model)
    return vqa


def _photo(image: Any, folder: str | Path) -> Photo:
    if isinstance(image, Mapping):  # an undecoded `datasets.Image`
        image = Image.open(BytesIO(image["bytes"])) if image.get("bytes") else image.get("path")
    if isinstance(image, str) and image.startswith(("http://", "https://")):
        raise InputError(f"{image:.200}: photos are not downloaded. Give a path or a PIL image.")
    if isinstance(image, str | Path):
        return Path(folder, Path(image).expanduser() if Path(image).parts[:1] == ("~",) else image)
    if isinstance(image, np.ndarray):
        raise InputError("an image must be a path or a PIL image. For an array, use PIL.Image.fromarray.")
    if not isinstance(image, Image.Image):
        raise InputError(f"an image must be a path or a PIL image, not {type(image).__name__}")
    return image
