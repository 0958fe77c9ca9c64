"""A whole training run: from prepared datasets to a saved, calibrated model with its card."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.inference.answering import answer_rows
from hf_vqa.models.base import Answer
from hf_vqa.models.processing import Row
from hf_vqa.models.scores import fit_calibration
from hf_vqa.pretrained import quietly
from hf_vqa.scoring.summary import Summary, row_score
from hf_vqa.training.accelerators import describe_hardware, make_accelerator, start_trackers
from hf_vqa.training.card import describe_plan, model_card
from hf_vqa.training.data import TrainingData
from hf_vqa.training.loop import Loop
from hf_vqa.training.plan import Plan, digest
from hf_vqa.training.recipe import nest_settings
from hf_vqa.training.run_folder import RunFolder

logger = logging.getLogger(__name__)
CALIBRATION_ROWS = 50_000


def train(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    options: Mapping[str, Any] | None = None,
    *,
    start: str | Path | None = None,
    features: str | Path | None = None,
    images: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains on the datasets' train splits, and returns the record that is saved as `out/training.json`.

    `options` are what a recipe file holds. Run again after an interruption, it goes on where it stopped.
    """
    if not data:
        raise InputError("training needs at least one dataset")
    datasets = [PreparedDataset.open(name, images) for name in ([data] if isinstance(data, str | Path) else data)]
    plan = Plan(datasets, nest_settings(options or {}), start, features)
    folder = RunFolder(out, overwrite)
    folder.earlier_record(plan.fingerprint)
    accelerator = make_accelerator(plan.recipe, folder.logs)
    questions = TrainingData(plan)
    fingerprint = plan.fingerprint + digest(questions.photos.keys)
    if record := folder.earlier_record(fingerprint):
        logger.info("%s is already trained with this data and recipe", out)
        folder.tidy(fingerprint)
        return record
    accelerator.wait_for_everyone()
    with folder.claimed(fingerprint) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        with folder.scratch() as scratch:
            run = Run(plan, questions, accelerator, scratch)
            history = run.loop.run(run.validation_accuracy, folder.checkpoint, fingerprint).history
        record = describe_plan(plan, run.loop.recipe) | {
            "fingerprint": fingerprint,
            "hardware": describe_hardware(accelerator),
            "history": history,
            "validation": run.calibrate(),
        }
        if accelerator.is_main_process:
            with folder.finishing(record) as saved, quietly():
                run.model.save_pretrained(saved)
                run.processor.save_pretrained(saved)
                (saved / "README.md").write_text(model_card(folder.out.name, record), encoding="utf-8")
    for tracker in accelerator.trackers:  # `end_training` would also part the processes
        tracker.finish()
    accelerator.wait_for_everyone()
    return record


class Run:
    """A model made for the data, and the loop that will train it."""

    def __init__(self, plan: Plan, data: TrainingData, accelerator: Accelerator, scratch: Path) -> None:
        self.data = data
        torch.manual_seed(plan.recipe.seed)
        with accelerator.main_process_first():  # the others then find its downloads and anchors in the cache
            if plan.earlier:
                self.model, self.processor = plan.earlier[0].grown(plan.earlier[1], data.corpus())
            else:
                self.model, self.processor = plan.model_class.for_corpus(data.corpus(), plan.recipe.settings)
        self.model.config.calibration = None
        encoded = data.encoded(self.processor, scratch)
        count = len(encoded.photo_numbers)
        recipe = plan.recipe.sized_for(count)
        data.photos.keep_on(accelerator.device)
        self.loop = Loop(accelerator, self.model, encoded, recipe)
        start_trackers(accelerator, recipe)
        logger.info(f"Training {recipe.model} on {count:,} question{'s' * (count != 1)}")

    def validation_accuracy(self) -> float | None:
        scores = np.fromiter((row_score(row, best["answer"]) for row, best in self._validated()), float)
        return 100 * float(scores.mean()) if len(scores) else None

    def calibrate(self) -> dict[str, Any] | None:
        """Fits the model's scores to the validation data, and returns its figures there, if there is any."""
        summary, score = Summary(), None
        pairs: list[tuple[float, float]] = []
        for row, best in self._validated():
            score = summary.add(row, best | {"score": None})
            if best["answer"] is not None and len(pairs) < CALIBRATION_ROWS:
                pairs.append((best["score"], score))
        if pairs:
            self.model.config.calibration = fit_calibration(*zip(*pairs, strict=True))
        return None if score is None else summary.result()

    def _validated(self) -> Iterator[tuple[Row, Answer]]:
        answered = answer_rows(self.model, self.processor, self.data.validation_rows(), self.data.photos)
        return ((row, answers[0]) for row, answers in answered)
