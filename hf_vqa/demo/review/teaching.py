"""Teaching a model from a review's checked rows, while the review goes on."""

import logging
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

from hf_vqa.data.opening import open_dataset
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.demo.review.progress import Review
from hf_vqa.errors import InputError
from hf_vqa.training.card import validation_lines
from hf_vqa.training.run import train

logger = logging.getLogger(__name__)


class Teacher:
    """Runs `hf-vqa train` on the sheet, one run at a time. `start` is the model to teach; by default, the starter.

    Example: `Teacher(Review(Path("sheet.csv"))).teach()`.
    """

    def __init__(self, review: Review, start: str | None = None) -> None:
        self.review, self.start = review, start
        self.status: dict[str, Any] = {"is_running": False, "lines": []}

    def teach(self) -> None:
        with self.review.lock:  # the sheet is read in several passes, and must not change between them
            if self.status["is_running"]:
                return
            if not (labels := self.review.labels()):  # with no marks, the model would learn its own guesses
                raise InputError("check some answers first, since only those are learnt")
            dataset = open_dataset(self.review.path, self.review.images)
            self.status = {"is_running": True, "lines": [f"Teaching. Checked answers: {labels:,}."]}
        self.run = Thread(target=self._train, args=(dataset,), daemon=True)
        self.run.start()

    def _train(self, dataset: PreparedDataset) -> None:
        try:
            record = train(dataset, out := self._new_folder(), start=self.start)
            lines = [*validation_lines(record), f"The taught model is in {out}. Give it to any command as --model."]
        except Exception as error:  # the page must not wait for ever, whatever went wrong
            logger.error("Teaching failed: %s", error, exc_info=not isinstance(error, InputError | OSError))
            lines = [f"Teaching failed: {error}"]
        self.status = {"is_running": False, "lines": lines}

    def _new_folder(self) -> Path:
        """No earlier model is replaced, nor a run that was stopped."""
        sheet = self.review.path
        folders = (sheet.with_name(f"{sheet.stem}-model-{number}") for number in count(1))
        return next(out for out in folders if not (out.exists() or Path(f"{out}.unfinished").exists()))
