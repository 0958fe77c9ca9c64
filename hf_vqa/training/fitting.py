"""A model made for the data, and the loops that fit it."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from accelerate import Accelerator

from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.batches import Order
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.models.scores import fit_calibration
from hf_vqa.scoring.comparison import PairedDifference
from hf_vqa.scoring.summary import Summary, row_score
from hf_vqa.training.accelerators import start_trackers
from hf_vqa.training.building import grown_model, new_model
from hf_vqa.training.checkpoints import copy_of_weights
from hf_vqa.training.correction_setup import CorrectionSetup
from hf_vqa.training.data import TrainingData, TrainingSet
from hf_vqa.training.loop import Loop
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.training.recipe import Recipe, Stage
from hf_vqa.training.rehearsal import MOST_REHEARSED, rehearsed_rows

logger = logging.getLogger(__name__)
CALIBRATION_ROWS = 50_000
FAR_OFF = 4.0  # a first loss, in nats, from which teaching takes the whole learning rate
ENOUGH_TO_CHOOSE = 100  # with fewer validation questions, the best epoch would only be the luckiest


class Run:
    """Builds the model, trains it, and measures it on the validation split.

    Example:
        run = Run(plan, TrainingData(plan), accelerator, scratch)
        history = run.fit(checkpoint, fingerprint)
    """

    def __init__(self, plan: TrainingPlan, data: TrainingData, accelerator: Accelerator, scratch: Path) -> None:
        self.plan, self.data, self.accelerator, self.scratch = plan, data, accelerator, scratch
        torch.manual_seed(plan.recipe.seed)
        if plan.earlier:
            plan.earlier[0].to(accelerator.device)
            if plan.is_teaching and sum(item.num_rows("train") for item in data.datasets) <= 16 * MOST_REHEARSED:
                data.rehearsed = rehearsed_rows(*plan.earlier, data.labelled_rows(), data.photos, plan.recipe.seed)
        with accelerator.main_process_first():  # the others then find its downloads and anchors in the cache
            corpus = data.corpus(with_validation=plan.refits)
            self.model: Any
            if plan.earlier:
                self.model, self.processor = grown_model(*plan.earlier, corpus)
            else:
                self.model, self.processor = new_model(plan.model_class, corpus, plan.recipe.settings)
        self.model.to(accelerator.device).eval().calibrate(None)
        self.calibration: list[float] | None = None
        self._setup = CorrectionSetup(self.model, data, plan) if plan.is_teaching else None
        self._first_weights = copy_of_weights(self.model) if plan.refits else {}
        encoded = self._training_set(with_validation=False)
        self._validation = self._encoded("validation", data.validation_rows) if plan.is_teaching else None
        count = len(encoded.photo_numbers) - len(data.rehearsed)
        data.photos.keep_on(accelerator.device)
        recipe = plan.recipe
        if plan.chooses_rate:
            recipe = msgspec.structs.replace(recipe, learning_rate=self._teaching_rate(encoded))
        self.recipe = recipe.sized_for(count, plan.is_teaching, len(data.rehearsed))
        self.loop = self._loop(encoded, self.recipe)
        start_trackers(accelerator, self.recipe)
        logger.info(f"Training {self.recipe.model} on {count:,} question{'s' * (count != 1)}")

    @torch.no_grad()
    def _teaching_rate(self, rows: TrainingSet) -> float:
        """In step with the first loss: a model that is nearly right only needs a nudge, and more would overfit."""
        order = Order.by_photo(rows.photo_numbers, 1, np.random.default_rng(0))
        loss = float(self.model(**rows.batch(self.model, order, 0, 512)[1]).loss)
        return round(self.plan.recipe.learning_rate * min(max((loss / FAR_OFF) ** 2, 0.25), 1), 4)

    def _loop(self, rows: TrainingSet, recipe: Recipe) -> Loop:
        if self._setup:
            self._setup.memorise(rows)
        return Loop(self.accelerator, self.model, rows, recipe)

    def _training_set(self, with_validation: bool) -> TrainingSet:
        rows = partial(self.data.rows, with_validation)
        if self._setup:
            self._setup.before_encoding(rows)
        encoded = self._encoded("all" if with_validation else "train", rows)
        if self._setup:
            self._setup.after_encoding(encoded)
        return encoded

    def _encoded(self, name: str, rows: Callable[[], Iterator[Row]]) -> TrainingSet:
        if self._setup and self.accelerator.num_processes > 1:
            self._setup.share_frozen_work(rows())
        return self.data.encoded(self.model, self.processor, rows(), self.scratch / f"{name}.arrow")

    def fit(self, checkpoint: Path, fingerprint: str) -> list[dict[str, Any]]:
        """Returns a record for each epoch."""
        count = len([*islice(self.data.validation_rows(), ENOUGH_TO_CHOOSE)])
        self.chooses_epoch = not self.plan.spec.resolution or count == ENOUGH_TO_CHOOSE
        return self.loop.run(self.validation_accuracy, checkpoint, fingerprint, self.chooses_epoch).history

    def refit(self, history: list[dict[str, Any]], checkpoint: Path, fingerprint: str) -> None:
        """Starts again with the validation rows too, for as many epochs as did best without them."""
        recipe = self.recipe
        if self.chooses_epoch and len(recipe.stages) == 1:
            best = max(reversed(history), key=lambda epoch: epoch["validation_accuracy"])["epoch"]
            recipe = msgspec.structs.replace(recipe, stages=[Stage(best, recipe.stages[0].learning_rate)])
        self.accelerator.free_memory()  # or else fp16's gradients would be unscaled by the first optimizer too
        self.model.load_state_dict(self._first_weights, strict=False)  # a taught detector came later, and stays
        encoded = self._training_set(with_validation=True)
        logger.info("Training again, with the validation questions too")
        self._loop(encoded, recipe).run(lambda: None, checkpoint, fingerprint)
        self.model.calibrate(self.calibration)

    def validation_accuracy(self) -> float | None:
        answers: Iterator[tuple[Row, str | None]]
        if self._validation is None:
            answers = ((row, best["answer"]) for row, best in self._validated(self.model, self.processor))
        else:
            answers = zip(self.data.validation_rows(), self._best_concepts(self._validation), strict=True)
        scores = np.fromiter((row_score(row, answer) for row, answer in answers), float)
        return 100 * float(scores.mean()) if len(scores) else None

    @torch.no_grad()
    def _best_concepts(self, rows: TrainingSet) -> list[str]:
        """From columns that were encoded once, with no evidence looked for: this runs after every epoch."""
        if not len(rows.photo_numbers):
            return []
        slots, order = np.zeros(len(rows.photo_numbers), np.int64), Order.by_photo(rows.photo_numbers, 32)
        for start in range(0, len(slots), 256):
            members, inputs = rows.batch(self.model, order, start, start + 256, without=("labels",))
            slots[members] = self.model(**inputs).logits.argmax(-1).cpu().numpy()
        return [self.model.slots[slot][1] for slot in slots]

    def measure(self) -> dict[str, Any]:
        """Calibrates the scores, and gives the validation figures of the model and of the one that it started from."""
        summary, earlier, change = Summary(), Summary(), PairedDifference()
        before = self._validated(*self.plan.earlier) if self.plan.earlier else None
        pairs: list[tuple[float, float]] = []
        score = None
        for row, best in self._validated(self.model, self.processor):
            score = summary.add(row, best | {"score": None})
            if before:
                change.add(row, ("", ""), (earlier.add(row, next(before)[1] | {"score": None}), score))
            if best["answer"] is not None and len(pairs) < CALIBRATION_ROWS:
                pairs.append((best["score"], score))
        if pairs:
            self.calibration = fit_calibration(*zip(*pairs, strict=True))
            self.model.calibrate(self.calibration)
        figures = {"validation": None if score is None else summary.result()}
        if before and score is not None:
            paired = {name: value for name, value in change.result().items() if name != "changed"}
            figures["before"] = {name: earlier.result()[name] for name in ("accuracy", "interval")} | paired
        return figures

    def _validated(self, model: VqaModel, processor: Any) -> Iterator[tuple[Row, Answer]]:
        answered = answer_rows(model, processor, self.data.validation_rows(), self.data.photos, force_answer=True)
        return ((row, answers[0]) for row, answers in answered)
