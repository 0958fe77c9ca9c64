"""DAG as a transformers model. Equation numbers are the paper's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import can_return_tuple

from hf_vqa.errors import InputError
from hf_vqa.models.base import Answer, VqaOutput
from hf_vqa.models.classifier.modeling import Batch, ClassifierModel, label_targets
from hf_vqa.models.dag import losses
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.correction import Correction
from hf_vqa.models.dag.diagnosis import diagnose
from hf_vqa.models.dag.evidence import Evidence, new_detector
from hf_vqa.models.dag.losses import Recognised, Targets
from hf_vqa.models.dag.memory import Memory
from hf_vqa.models.dag.networks import DagNetworks, Predicted
from hf_vqa.models.dag.new_concepts import with_choices, with_concepts
from hf_vqa.models.dag.prior import NamePrior
from hf_vqa.models.dag.running import frozen_columns, runtime_of
from hf_vqa.models.dag.slots import SlotTable
from hf_vqa.models.layers.photos import IMPOSSIBLE, PhotoGrid
from hf_vqa.models.layers.recurrence import PrefixTree
from hf_vqa.models.processing import Columns, Row
from hf_vqa.runtime.answering import answer
from hf_vqa.runtime.dag import Dag
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.regions import Regions


class Scores(NamedTuple):
    """Log-probabilities, and what else a pass gives."""

    groups: Tensor  # (questions, groups)
    concepts: Tensor  # (questions, slots), each given its group
    attention: Tensor | None


class DagModel(ClassifierModel):
    """The Dynamic Answer Generator (Gao et al. 2020): ground the question, pick a group, recognise a concept in it.

    With the paper's attention or MAC's, `networks` holds the one set of DAG's networks. With the pretrained grounding
    it holds a `Correction` to the decoder's prior and a `Memory` for each round of teaching, and none at first.

    Example:
        model, processor = AutoModel.from_pretrained("my-model"), AutoProcessor.from_pretrained("my-model")
        output = model(**processor(images="cat.jpg", text="What color is it?"))
        model.config.id2label[output.logits.argmax().item()]
    """

    config: DagConfig

    def __init__(self, config: DagConfig) -> None:
        super().__init__(config)
        self.table = SlotTable(self.label_space)
        self.prior = NamePrior(config) if config.is_pretrained else None
        self.evidence = Evidence(config.feature_size, config.evidence) if config.evidence else None
        kind, count = (Correction, config.corrections) if config.is_pretrained else (DagNetworks, 1)
        self.networks: Any = nn.ModuleList(kind(config, self.table.groups) for _ in range(count))
        self.memories = nn.ModuleDict({at: Memory(config, rows) for at, rows in (config.memory_rows or {}).items()})
        self.taught_detectors: Any = nn.ModuleDict(
            {str(at): new_detector(config.feature_size, config.evidence or {}) for at in config.taught_detectors or ()}
        )
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        region_features: Tensor,
        region_boxes: Tensor,
        region_mask: Tensor,
        photo_index: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        new_word_anchors: Tensor | None = None,
        fusion_states: Tensor | None = None,
        name_leaves: Tensor | None = None,
        name_likelihoods: Tensor | None = None,
        absence: Tensor | None = None,
        labels: Tensor | None = None,
        answer_weights: Tensor | None = None,
        target_boxes: Tensor | None = None,
        groups: Tensor | None = None,
        photo_grid: PhotoGrid | None = None,
        prefix_tree: PrefixTree | None = None,
        true_pairs: Tensor | None = None,
        part: str = "all",
    ) -> VqaOutput:
        """
        Args:
            region_features, region_boxes, region_mask: As in `Regions`.
            photo_index: (questions,) the photo of each question.
            input_ids, attention_mask: (questions, words), padded on the right. With no mask, padding is 0.
            new_word_anchors: From the processor, for words outside the vocabulary.
            fusion_states, name_leaves, name_likelihoods: From the processor, for the pretrained grounding.
            absence: (questions,) the probability that something which the question names is not in the photo.
            labels: (questions,) or (questions, answers) ids from `config.label2id`, padded with -100. Floats are
                (questions, slots) soft targets, as other VQA models in transformers take.
            answer_weights: Soft targets in the shape of `labels`; ones by default.
            target_boxes: (questions, 4) where to look, or zeros.
            groups: (questions,) groups to recognise within, in place of the predicted ones.
            photo_grid, prefix_tree, true_pairs: From `collate`. They save work, and change no result.
            part: "groups" or "recognizer" keeps only that half of the loss.
        """
        regions = Regions(region_features, region_boxes, region_mask)
        batch = Batch.of(regions, photo_index, input_ids, attention_mask, new_word_anchors, photo_grid, prefix_tree)
        targets = None if labels is None else Targets.of(*label_targets(labels, answer_weights), self.table)
        ranks = targets is None or not self.training  # ranking would slow a training step down
        logits = group = loss = None
        if self.prior is None:
            predicted = self.networks[0](batch, self.table)
            attention, scores = predicted.grounded.attention, predicted.group_scores
            is_paper = self.config.objective == "paper"
            group_logits = functional.logsigmoid(scores) if is_paper else scores.log_softmax(-1)  # eq. 8
            logits = self._rank(predicted, group_logits, groups) if ranks else None
            recognised = targets and self._recognise_true_groups(predicted, targets, true_pairs)
        else:
            assert fusion_states is not None, "pass all that the processor gives"
            states = fusion_states.unflatten(1, (-1, self.config.feature_size))
            batch = batch._replace(fusion_states=states, absence=absence)
            prior = self.prior(name_leaves, name_likelihoods, self.table)
            group_logits, concepts, attention = self._corrected(prior, batch)
            logits = concepts + self.table.spread(self._chosen(group_logits, groups)) if ranks else None
            recognised = targets and [Recognised(concepts, targets.questions, targets.slots, targets.is_real)]
        if logits is not None:
            group = self.table.group_of[logits.argmax(-1)]
        if targets and recognised:
            loss = losses.answer_loss(self.config, group_logits, recognised, targets, part)
            if target_boxes is not None and target_boxes.shape[1] == 4 and attention is not None:
                misplaced = losses.grounding_loss(attention, batch.layout.per_question(region_boxes), target_boxes)
                loss = loss + self.config.grounding_loss_weight * misplaced
            loss = loss / input_ids.shape[0]
        return VqaOutput(loss, logits, attention, group_logits, group)

    def _rank(self, predicted: Predicted, group_logits: Tensor, groups: Tensor | None) -> Tensor:
        """(questions, slots) log-probabilities of the answers."""
        networks, table = self.networks[0], self.table
        if groups is None and self.config.objective == "joint" and not self.config.is_flat:
            scores = networks.slot_scores(predicted, table)
            return scores + table.spread(group_logits - table.logsumexp(scores))  # eq. 12, times the group's share
        best = group_logits.argmax(-1) if groups is None else groups  # eq. 9
        concepts = networks.recognise(predicted, table, torch.arange(best.shape[0], device=best.device), best)
        yes_no = table.with_yes_no(torch.full_like(concepts, IMPOSSIBLE), networks.recognise_yes_no(predicted))
        concepts = torch.where(table.is_visual[best, None], concepts, yes_no)
        return concepts + group_logits.gather(1, best[:, None]) if groups is None else concepts

    @staticmethod
    def _chosen(group_logits: Tensor, groups: Tensor | None) -> Tensor:
        if groups is None:
            return group_logits
        return torch.full_like(group_logits, IMPOSSIBLE).scatter(1, groups[:, None], 0)

    def _recognise_true_groups(self, predicted: Predicted, targets: Targets, pairs: Tensor | None) -> list[Recognised]:
        """The recognizer is fed the true groups, as section III-C says. The collator lists each pair only once."""
        networks, table = self.networks[0], self.table
        numbers = targets.questions * table.groups + targets.groups
        pairs = numbers.flatten() if pairs is None else pairs
        row_of = numbers.new_zeros(numbers.shape[0] * table.groups)
        row_of = row_of.scatter(0, pairs, torch.arange(pairs.shape[0], device=pairs.device))
        concepts = networks.recognise(predicted, table, pairs // table.groups, pairs % table.groups)
        is_visual, yes_or_no = table.is_visual[targets.groups], (targets.slots - (table.yes_no or 0)).clamp(0, 1)
        return [
            Recognised(concepts, row_of[numbers], targets.slots, targets.is_real & is_visual),
            Recognised(
                networks.recognise_yes_no(predicted), targets.questions, yes_or_no, targets.is_real & ~is_visual
            ),
        ]

    def _corrected(self, prior: Tensor, batch: Batch) -> Scores:
        """With no correction, p(group) p(concept | group) is the (questions, slots) prior."""
        assert batch.fusion_states is not None
        groups, logits, attention = self.table.logsumexp(prior), prior, None
        for at, correction in enumerate(self.networks):
            # The newest learns from taught questions alone, so its gate is open while it does.
            share = correction.gate(batch.fusion_states[:, -1]).sigmoid()[:, None]
            share = torch.ones_like(share) if correction.training else share
            predicted, logits = correction(batch, self.table), prior + share * correction.prior_change(prior)
            groups = (self.table.logsumexp(logits) + share * predicted.group_scores).log_softmax(-1)  # eq. 8
            concepts = self.table.log_softmax(logits + share * correction.slot_scores(predicted, self.table))  # eq. 12
            logits = concepts + self.table.spread(groups)
            if str(at) in self.memories and not correction.training:  # it would give away the rows' own answers
                logits = self.memories[str(at)](batch, prior, logits, share, self.table)
                groups = self.table.logsumexp(logits)
            prior, attention = logits, predicted.grounded.attention
        return Scores(groups, logits - self.table.spread(groups), attention)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for frozen in [*self.networks[:-1], self.evidence, self.taught_detectors] if mode else ():
            if frozen is not None:
                frozen.eval()
        return self

    @property
    def answers_from_regions(self) -> bool:
        return self.prior is None

    @property
    def slot_bias(self) -> Tensor:
        return self.networks[-1].recognizer.slot_output.bias

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """Only the newest networks learn, so that earlier rounds of teaching stay as they were."""
        parts: dict[str, list[nn.Parameter]] = {"all": [], "groups": [], "recognizer": []}
        for name, parameter in self.networks[-1].named_parameters():
            if "gate." not in name:
                recognises = name.startswith(("recognizer", "yes_no", "anchoring.scales"))
                for part in ("all", "recognizer" if recognises else "groups"):
                    parts[part].append(parameter)
        return parts

    def calibrate(self, calibration: list[float] | None) -> None:
        if self.prior is None:
            return super().calibrate(calibration)
        self.networks[-1].calibration.copy_(torch.tensor(calibration or [1.0, 0.0]))

    def indices(self, columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
        has_pairs = "labels" in columns and self.prior is None
        return super().indices(columns) | (
            {"true_pairs": self.table.true_pairs(columns["labels"])} if has_pairs else {}
        )

    def training_columns(self, processor: Any, rows: Sequence[Row]) -> Columns:
        columns = super().training_columns(processor, rows)
        return columns if self.prior is None else {**columns, **frozen_columns(self, rows)}

    def run(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], **more: np.ndarray
    ) -> VqaOutput:
        """`forward`, from rows."""
        if self.prior is None:
            columns = processor.encode(rows, self.device)
        else:
            columns = processor.pad({"input_ids": processor.token_ids(rows), **frozen_columns(self, rows)})
        return self(**self.collate(regions, photo_index, columns | more))

    def runtime(self, processor: Any = None) -> Dag:
        """With the pretrained grounding, this model as `hf_vqa.runtime` takes it. Only answering needs `processor`."""
        return runtime_of(self, processor)

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        if self.prior is not None:
            return answer(self.runtime(processor), rows, top_k)
        choices = {canonical_answer(choice) for row in rows for choice in row.get("choices") or ()}
        if (new := sorted(choices - self.slots_of.keys())) and self.config.is_anchored:
            return self._with_new_choices(processor, regions, photo_index, rows, top_k, new)
        given = {"groups": self._given_groups(rows)} if self.config.given_group else {}
        return self.ranked(self.run(processor, regions, photo_index, rows, **given), regions, photo_index, rows, top_k)

    def _with_new_choices(
        self, processor: Any, regions: Regions, index: np.ndarray, rows: Sequence[Row], top_k: int, new: list[str]
    ) -> list[list[Answer]]:
        """Rows with the same new choices share a grown model, so that no row's answer depends on another's."""
        wanted = [sorted({*map(canonical_answer, row.get("choices") or ())}.intersection(new)) for row in rows]
        results: dict[int, list[Answer]] = {}
        for names in set(map(tuple, wanted)):
            places = [at for at, of_row in enumerate(wanted) if tuple(of_row) == names]
            model = with_choices(self, names) if names else self
            answers = model.answer(processor, regions, index[places], [rows[at] for at in places], top_k)
            results |= zip(places, answers, strict=True)
        return [results[at] for at in range(len(rows))]

    def _given_groups(self, rows: Sequence[Row]) -> np.ndarray:
        if unknown := [row.get("group") for row in rows if row.get("group") not in self.table.group_ids]:
            raise InputError(
                f"this model needs each row's `group`, one of {', '.join(self.table.group_ids)}; got {unknown[0]!r}"
            )
        return np.array([self.table.group_ids[row["group"]] for row in rows])

    def diagnose(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
    ) -> list[dict[str, float]]:
        return diagnose(self, processor, regions, photo_index, rows)

    def with_concepts(self, concepts: Mapping[str, Sequence[str]]) -> Self:
        return with_concepts(self, concepts)
