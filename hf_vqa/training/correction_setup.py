"""What a new correction is fitted to before training starts: its gates, input scales, memory and detector."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch

from hf_vqa.inference.answering import over_batches
from hf_vqa.models.dag.running import observations
from hf_vqa.models.processing import Row
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.training.data import TrainingData, TrainingSet
from hf_vqa.training.detector import train_detector
from hf_vqa.training.gate import fit_gate, general_questions
from hf_vqa.training.memorising import fitted_memory
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.vision.blip import fusion_encoder

logger = logging.getLogger(__name__)
SAMPLED_ROWS = 4096


class CorrectionSetup:
    """Prepares a model's newest correction for a set of rows.

    Example:
        setup = CorrectionSetup(model, data, plan)
        setup.before_encoding(data.rows)
    """

    def __init__(self, model: Any, data: TrainingData, plan: TrainingPlan) -> None:
        self.model, self.correction, self.data, self.seed = model, model.networks[-1], data, plan.recipe.seed
        self.encoder = fusion_encoder(plan.spec, model.device)
        self.general = self._embedded(general_questions())

    def _embedded(self, questions: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self.encoder.mean_embeddings(questions)).to(self.model.device)

    @torch.no_grad()
    def before_encoding(self, rows: Callable[[], Iterator[Row]]) -> None:
        """The gate and the detector come first, since together they decide what is seen for each row."""
        uses = Counter(canonical_answer(row["answer"]) for row in rows())
        self.correction.slot_uses.copy_(torch.tensor([uses[concept] for _, concept in self.model.slots]))
        self.stride = -(-uses.total() // SAMPLED_ROWS)
        self.sample = self._embedded([row["question"] for row in islice(rows(), 0, None, self.stride)])
        # A few general questions give a table of one question a mean and a spread to be set against.
        self.correction.grounding.word_centring.fit(
            torch.cat([self.sample, self.general[: 8 + len(self.sample) // 8]])
        )
        torch.manual_seed(self.seed)
        with torch.enable_grad():
            fit_gate(self.correction.gate, self.sample, self.general, uses.total())
        self._fit_detector()

    def after_encoding(self, rows: TrainingSet) -> None:
        columns = rows.encoded.take(np.arange(0, len(rows.photo_numbers), self.stride))
        states = torch.from_numpy(columns["fusion_states"]).unflatten(1, (-1, self.model.config.feature_size))
        self.correction.grounding.state_centring.fit(states[:, :-1])
        unseen = self.sample[torch.from_numpy(columns["absence"][:, 0] > 0.5)]
        fit_gate(self.correction.overruling_gate, unseen, self.general, len(unseen))

    def memorise(self, rows: TrainingSet) -> None:
        model, newest = self.model, str(len(self.model.networks) - 1)
        if newest in model.memories:
            del model.memories[newest]
        if model.config.memory_share:
            model.memories[newest] = fitted_memory(model, rows, self.seed)
            model.config.memory_rows = {at: len(memory.keys) for at, memory in model.memories.items()}

    def share_frozen_work(self, rows: Iterable[Row]) -> None:
        """Each process works out a share of BLIP's results, and all then find every one in the cache."""
        done = over_batches(
            lambda _, __, batch: [None for _ in observations(self.model, batch)],
            rows,
            self.data.photos,
            self.model.device,
        )
        deque(done, maxlen=0)

    def _fit_detector(self) -> None:
        model, newest = self.model, str(len(self.model.networks) - 1)
        if model.evidence is None or newest in model.taught_detectors or not (boxed := [*self.data.boxed_photos()]):
            return
        logger.info(f"Teaching the detector from the boxes of {len(boxed):,} photos")
        start = [model.evidence.detector, *model.taught_detectors.values()][-1]
        model.taught_detectors[newest] = train_detector(start, self.encoder, *zip(*boxed, strict=True), seed=self.seed)
        model.config.taught_detectors = [*map(int, model.taught_detectors)]
