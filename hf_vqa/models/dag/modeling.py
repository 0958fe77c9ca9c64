"""DAG's networks, joined. Equation numbers are the paper's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.errors import InputError
from hf_vqa.models.base import VqaOutput
from hf_vqa.models.classifier.modeling import IMPOSSIBLE, ClassifierModel, sparse_labels
from hf_vqa.models.dag import losses
from hf_vqa.models.dag.anchoring import ConceptAnchors
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.diagnosis import diagnose
from hf_vqa.models.dag.grounding import MacAttention, SoftAttention, WordMatching
from hf_vqa.models.dag.new_concepts import with_concepts
from hf_vqa.models.dag.recognizers import DynamicConceptRecognizer, FlatRecognizer
from hf_vqa.models.dag.tasks import SlotTable, Tasks
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.transfer import Array, on_device, on_host
from hf_vqa.models.processing import Row
from hf_vqa.vision.regions import Regions


class Grounded(NamedTuple):
    """What the recognizers read, each (questions, ...)."""

    visual: Tensor
    fused: Tensor
    name_fits: Tensor | None


class Block(NamedTuple):
    tasks: slice
    slots: slice
    log_probabilities: Tensor  # (tasks, slots)


class DagModel(ClassifierModel):
    config: DagConfig

    def __init__(self, config: DagConfig) -> None:
        super().__init__(config)
        self.table = SlotTable(self.label_space)
        hidden, groups = config.hidden_size, len(self.table.sizes)
        fused_size = 2 * hidden if config.question_shortcut else hidden
        self.grounding = {"attention": SoftAttention, "mac": MacAttention}[config.grounding](config)
        self.fuse_regions = nn.Linear(config.feature_size, hidden)
        self.fuse_question = nn.Linear(hidden, hidden)
        self.group_output = nn.Linear(fused_size, groups)
        recognizer = FlatRecognizer if config.is_flat else DynamicConceptRecognizer
        self.recognizer = recognizer(
            config, fused_size if config.recognizer_sees_question else config.feature_size, groups
        )
        self.yes_no = nn.Sequential(nn.Linear(fused_size, hidden), nn.Tanh(), nn.Linear(hidden, 2))
        self.dropout, self.feature_dropout = nn.Dropout(config.dropout), nn.Dropout(config.feature_dropout)
        if config.is_anchored:
            self.matching = WordMatching(config)
            self.anchoring = ConceptAnchors(config, fused_size, groups)
        self.post_init()

    def forward(
        self,
        region_features: Tensor,
        region_boxes: Tensor,
        region_mask: Tensor,
        photo_index: Array,
        input_ids: Array,
        new_word_anchors: Tensor | None = None,
        labels: Array | None = None,
        label_weights: Array | None = None,
        target_boxes: Array | None = None,
        groups: Array | None = None,
        top_k: int | None = None,
        part: str = "all",
    ) -> VqaOutput:
        """
        Args:
            region_features, region_boxes, region_mask: As in `Regions`.
            photo_index: (questions,) the photo of each question.
            input_ids, new_word_anchors: From the processor.
            labels: (questions,) or (questions, answers) ids from `config.label2id`, padded with -100. Floats are
                (questions, slots) soft targets, as other VQA models in transformers take.
            label_weights: Soft targets in the shape of `labels`; ones by default.
            target_boxes: (questions, 4) where to look, or zeros.
            groups: (questions,) groups to recognise within, in place of the predicted ones.
            top_k: How many of the best answers the caller will read. Groups that cannot supply one are skipped.
            part: "groups" or "recognizer" keeps only that half of the loss.
        """
        layout = PhotoLayout(photo_index, len(region_features), self.device)
        features, mask = self.centring(region_features, INPUT_LENGTH), layout.per_question(region_mask)
        question = self.question_encoder(input_ids, new_word_anchors)

        scores = self.grounding(self.region_dropout(features), region_boxes, mask, layout, question)
        if question.anchors is not None:
            matches = self.matching.matches(question.anchors, features, layout)
            scores = scores + self.matching.attention_scores(matches, question)
        attention = masked_softmax(scores, mask)  # eq. 5
        visual = layout.matmul(attention, features)  # eq. 6

        dropped = self.feature_dropout(visual)
        fused = self.fuse_regions(dropped).relu() * self.fuse_question(question.summary).relu()  # eq. 7
        if question.anchors is not None:
            fused = fused + self.matching.evidence(matches, question, attention, mask)
        fused = self.dropout(fused)
        if self.config.question_shortcut:
            fused = torch.cat([fused, question.summary], -1)

        group_logits, name_fits = self.group_output(fused).float(), None
        if question.anchors is not None:
            query = functional.normalize(visual, dim=-1, eps=1e-4)
            if self.config.recognizer_sees_question:
                query = query + self.matching.mentioned(question, question.anchors)
            name_fits = self.anchoring(query, self.dropout(fused))
            in_sight = self.anchoring.group_logits(
                name_fits, self.slot_bias, on_device(self.table.group_of, self.device)
            )
            group_logits = group_logits + in_sight * on_device(self.table.is_visual, self.device)
        is_paper = self.config.objective == "paper"
        group_logits = functional.logsigmoid(group_logits) if is_paper else group_logits.log_softmax(-1)  # eq. 8

        grounded = Grounded(dropped, fused, name_fits)
        logits = group = None
        if labels is None or not self.training:  # ranking would slow a training step down
            logits = self._rank(grounded, group_logits, groups, top_k)
            group = on_device(self.table.group_of, self.device)[logits.argmax(-1)]
        if labels is None:
            return VqaOutput(logits=logits, attention=attention, group_logits=group_logits, group=group)
        loss = self._loss(grounded, group_logits, labels, label_weights, part)
        if target_boxes is not None and target_boxes.shape[1] == 4 and self.config.grounding_loss_weight:
            misplaced = losses.grounding_loss(
                attention, layout.per_question(region_boxes), on_device(target_boxes, self.device)
            )
            loss = loss + self.config.grounding_loss_weight * misplaced
        return VqaOutput(loss / len(fused), logits, attention, group_logits, group)

    def _recognise(self, grounded: Grounded, tasks: Tasks, group_by_group: bool) -> Iterator[Block]:
        """log p(concept | group) for the tasks, in order. The candidates run once for a question, and not for yes/no.

        Group by group, only the needed rows of the output layer are used. Otherwise one product covers all the slots,
        which suits a backward pass better.
        """
        kind, table, device = self.config.recognizer, self.table, self.device
        if tasks.visual:
            distinct, places = np.unique(tasks.questions[: tasks.visual], return_inverse=True)
            indices = (distinct, places, tasks.questions[: tasks.visual], tasks.groups[: tasks.visual])
            distinct_questions, rows, questions, groups = (on_device(index, device) for index in indices)
            inputs = grounded.fused if self.config.recognizer_sees_question else grounded.visual
            hidden, output = (
                self.recognizer(inputs.index_select(0, distinct_questions), rows, groups),
                self.recognizer.slot_output,
            )
            scales = None if grounded.name_fits is None else self.anchoring.concept_scales(groups)
            is_split = group_by_group and not self.config.is_flat
            for members, slots in (
                table.spans(tasks) if is_split else [(slice(0, tasks.visual), slice(0, len(self.slots)))]
            ):
                logits = functional.linear(hidden[members], output.weight[slots], output.bias[slots]).float()
                if grounded.name_fits is not None and scales is not None:
                    logits = logits + scales[members] * grounded.name_fits[:, slots].index_select(
                        0, questions[members]
                    )
                if not is_split and not self.config.is_flat:
                    logits = logits.masked_fill(on_device(table.group_of, device) != groups[:, None], IMPOSSIBLE)
                if kind == "multi-label":  # the offset starts each concept at its fair share
                    yield Block(members, slots, functional.logsigmoid(logits - np.log(len(self.slots))))
                else:
                    yield Block(members, slots, logits.log_softmax(-1))  # eq. 12
        if tasks.visual < len(tasks.groups):
            fused = grounded.fused.index_select(0, on_device(tasks.questions[tasks.visual :], device))
            yield Block(
                slice(tasks.visual, None), table.slots_of(table.yes_no), self.yes_no(fused).float().log_softmax(-1)
            )

    def _rank(self, grounded: Grounded, group_logits: Tensor, groups: Array | None, top_k: int | None) -> Tensor:
        """(questions, slots) log-probabilities of the answers."""
        if groups is not None:
            tasks, group_logits = self.table.given_tasks(on_host(groups)), torch.zeros_like(group_logits)
        elif self.config.objective == "paper" or self.config.is_flat:
            tasks = self.table.given_tasks(on_host(group_logits.argmax(-1)))  # eq. 9
        else:
            tasks = self.table.likely_tasks(on_host(group_logits), top_k)
        questions = on_device(tasks.questions, self.device)
        of_groups = group_logits[questions, on_device(tasks.groups, self.device), None]
        logits = group_logits.new_full((len(group_logits), len(self.slots)), IMPOSSIBLE)
        for members, slots, of_concepts in self._recognise(grounded, tasks, group_by_group=True):
            logits[questions[members], slots] = of_groups[members] + of_concepts
        return logits

    def _loss(
        self, grounded: Grounded, group_logits: Tensor, labels: Array, weights: Array | None, part: str
    ) -> Tensor:
        """The recognizer is fed the true groups, as section III-C says."""
        tasks, targets = self.table.true_tasks(*sparse_labels(labels, weights))
        concept_logits = torch.cat(
            [
                functional.pad(logits, (slots.start, len(self.slots) - slots.stop), value=IMPOSSIBLE)
                for _, slots, logits in self._recognise(grounded, tasks, group_by_group=False)
            ]
        )
        return losses.answer_loss(self.config, group_logits, concept_logits, targets, part)

    @property
    def slot_bias(self) -> Tensor:
        return self.recognizer.slot_output.bias

    def parts(self) -> dict[str, list[nn.Parameter]]:
        parts: dict[str, list[nn.Parameter]] = {"all": list(self.parameters()), "groups": [], "recognizer": []}
        for name, parameter in self.named_parameters():
            recognises = name.startswith(("recognizer", "yes_no", "anchoring.scales"))
            parts["recognizer" if recognises else "groups"].append(parameter)
        return parts

    def _answer_options(self, rows: Sequence[Row], top_k: int) -> dict[str, Any]:
        if not self.config.given_group:
            return {"top_k": top_k}
        if unknown := [row.get("group") for row in rows if row.get("group") not in self.table.group_ids]:
            raise InputError(
                f"this model needs each row's `group`, one of {', '.join(self.table.group_ids)}; got {unknown[0]!r}"
            )
        return {"groups": np.array([self.table.group_ids[row["group"]] for row in rows])}

    def diagnose(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
    ) -> list[dict[str, float]]:
        return diagnose(self, processor, regions, photo_index, rows)

    def _anchor(self, tokenizer: Any, words: list[str]) -> None:
        super()._anchor(tokenizer, words)
        if self.config.is_anchored:
            self._fill_anchors(self.anchoring.slot_anchors, {at: slot[1] for at, slot in enumerate(self.slots)})

    def with_concepts(self, concepts: Mapping[str, Sequence[str]]) -> Self:
        return with_concepts(self, concepts)
