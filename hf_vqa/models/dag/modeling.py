"""DAG's networks, joined. Equation numbers are the paper's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.models.base import VqaOutput
from hf_vqa.models.classifier.modeling import IMPOSSIBLE, ClassifierModel, sparse_labels
from hf_vqa.models.dag import losses
from hf_vqa.models.dag.anchoring import ConceptAnchors
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.diagnosis import diagnose
from hf_vqa.models.dag.grounding import MacAttention, SoftAttention, WordMatching
from hf_vqa.models.dag.recognizers import DynamicConceptRecognizer, FlatRecognizer
from hf_vqa.models.dag.tasks import SlotTable, Tasks
from hf_vqa.models.layers.photos import PhotoLayout, SharedDropout, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.transfer import Array, on_device, on_host
from hf_vqa.models.processing import Row
from hf_vqa.scoring.normalisation import canonical_answer
from hf_vqa.vision.regions import Regions

RANKED_GROUPS = 8  # the joint ranking looks inside this many of the likeliest groups
NEWCOMER_SHARPNESS = 10


class Grounded(NamedTuple):
    """What the recognizers read, each (questions, ...)."""

    visual: Tensor
    fused: Tensor
    name_fits: Tensor | None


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
        recognizer = DynamicConceptRecognizer if config.recognizer in ("shared", "unshared") else FlatRecognizer
        self.recognizer = recognizer(
            config, fused_size if config.recognizer_sees_question else config.feature_size, groups
        )
        self.yes_no = nn.Sequential(nn.Linear(fused_size, hidden), nn.Tanh(), nn.Linear(hidden, 2))
        self.dropout, self.feature_dropout = nn.Dropout(config.dropout), nn.Dropout(config.feature_dropout)
        self.region_dropout = SharedDropout(config.feature_dropout)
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
        labels, label_weights = sparse_labels(labels, label_weights)
        loss = self._loss(grounded, group_logits, on_host(labels).reshape(len(fused), -1), label_weights, part)
        if target_boxes is not None and target_boxes.shape[1] == 4 and self.config.grounding_loss_weight:
            misplaced = losses.grounding_loss(
                attention, layout.per_question(region_boxes), on_device(target_boxes, self.device)
            )
            loss = loss + self.config.grounding_loss_weight * misplaced
        return VqaOutput(loss / len(fused), logits, attention, group_logits, group)

    def _recognise(self, grounded: Grounded, tasks: Tasks) -> Tensor:
        """(tasks, slots): log p(concept | group). The candidates run once for a question, and not for yes/no."""
        results, slots, device = [], len(self.slots), self.device
        if tasks.visual:
            visual_groups = tasks.groups[: tasks.visual]
            distinct, rows = np.unique(tasks.questions[: tasks.visual], return_inverse=True)
            questions, rows, groups = (on_device(index, device) for index in (distinct, rows, visual_groups))
            inputs = grounded.fused if self.config.recognizer_sees_question else grounded.visual
            logits = self.recognizer(inputs.index_select(0, questions), rows, groups).float()
            if grounded.name_fits is not None:
                logits = logits + self.anchoring.concept_logits(
                    grounded.name_fits.index_select(0, questions[rows]), groups
                )
            if self.config.recognizer == "multi-label":
                results.append(functional.logsigmoid(logits - np.log(slots)))  # starts each concept at its fair share
            elif self.config.recognizer == "single-label":
                results.append(logits.log_softmax(-1))
            else:
                outside = on_device(self.table.group_of, device) != groups[:, None]
                results.append(logits.masked_fill(outside, IMPOSSIBLE).log_softmax(-1))  # eq. 12
        if tasks.visual < len(tasks.groups):
            fused = grounded.fused.index_select(0, on_device(tasks.questions[tasks.visual :], device))
            start = int(self.table.starts[self.table.yes_no])
            results.append(
                functional.pad(
                    self.yes_no(fused).float().log_softmax(-1), (start, slots - start - 2), value=IMPOSSIBLE
                )
            )
        return torch.cat(results)

    def _rank(self, grounded: Grounded, group_logits: Tensor, groups: Array | None, top_k: int | None) -> Tensor:
        """(questions, slots) log-probabilities of the answers."""
        likelihoods = on_host(group_logits)
        everyone, best = np.arange(len(likelihoods)), likelihoods.argmax(-1)  # eq. 9
        if groups is not None or self.config.objective == "paper":
            wanted = np.zeros(likelihoods.shape, bool)
            wanted[everyone, best if groups is None else on_host(groups)] = True
        else:
            floor = np.sort(likelihoods)[:, -min(max(RANKED_GROUPS, top_k or 0), likelihoods.shape[1])]
            if top_k == 1 and self.config.recognizer in ("shared", "unshared"):
                # The best group's best concept has at least an equal share, and no concept beats its own group.
                floor = np.maximum(floor, likelihoods[everyone, best] - np.log(self.table.sizes[best]))
            wanted = likelihoods >= floor[:, None]
        tasks = self.table.tasks(wanted)
        questions, task_groups = (on_device(index, self.device) for index in tasks[:2])
        joint = self._recognise(grounded, tasks)
        if groups is None:
            joint = joint + group_logits[questions, task_groups][:, None]
        logits = joint.new_full((len(likelihoods), len(self.slots)), IMPOSSIBLE)
        return logits.scatter_reduce_(0, questions[:, None].expand_as(joint), joint, "amax")

    def _loss(
        self, grounded: Grounded, group_logits: Tensor, labels: np.ndarray, label_weights: Array | None, part: str
    ) -> Tensor:
        """The recognizer is fed the true groups, as section III-C says."""
        tasks, targets = self.table.true_tasks(labels)
        weights = (labels >= 0) * (1 if label_weights is None else on_host(label_weights).reshape(labels.shape))
        weights, task_of, slot_of, is_real, group_of = (
            on_device(values, self.device)
            for values in (weights.astype(np.float32), *targets, self.table.group_of[targets.slots])
        )
        questions = torch.arange(len(labels), device=self.device)[:, None, None]
        concept_logits = self._recognise(grounded, tasks)
        group_weight = float(part != "recognizer" and not self.config.given_group)
        concept_weight = float(part != "groups")
        if self.config.objective == "joint":
            joint = (
                group_weight * group_logits[questions, group_of] + concept_weight * concept_logits[task_of, slot_of]
            )
            return losses.joint_loss(joint, is_real, weights)
        votes = weights[..., None] * is_real
        group_targets = losses.scatter_targets(group_logits, questions, group_of, votes)
        group_loss = (losses.binary_cross_entropy(group_logits, group_targets) * weights.any(-1)).sum()
        concept_targets = losses.scatter_targets(concept_logits, task_of, slot_of, votes)
        if self.config.recognizer == "single-label":
            concept_loss = -(concept_targets * concept_logits).sum()
        else:
            concept_loss = (
                losses.binary_cross_entropy(concept_logits, concept_targets) * concept_targets.any(-1)
            ).sum()
        return (
            group_weight * (self.config.group_loss_weight if part == "all" else 1) * group_loss
            + concept_weight * concept_loss
        )

    @property
    def slot_bias(self) -> Tensor:
        return self.recognizer.slot_output.bias

    def parts(self) -> dict[str, list[nn.Parameter]]:
        parts: dict[str, list[nn.Parameter]] = {"all": list(self.parameters()), "groups": [], "recognizer": []}
        for name, parameter in self.named_parameters():
            parts["recognizer" if name.startswith(("recognizer", "yes_no", "anchoring.scales")) else "groups"].append(
                parameter
            )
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
            self.anchoring.slot_anchors.copy_(self.anchors_of([concept for _, concept in self.slots]))

    @torch.no_grad()
    def with_concepts(self, concepts: Mapping[str, Sequence[str]]) -> Self:
        if not self.config.is_anchored:
            raise InputError("this model's backbone has no text tower, so new concepts need training (train --from)")
        groups = {name: list(members) for name, members in self.label_space.groups.items()}
        for name, new in concepts.items():
            if name not in groups or name == YES_NO_GROUP:
                raise InputError(
                    f"cannot add to {name!r}. The groups are: {', '.join(sorted(groups.keys() - {YES_NO_GROUP}))}"
                )
            groups[name] += map(canonical_answer, [new] if isinstance(new, str) else new)
        model = self.with_label_space(LabelSpace(groups))
        known, output = set(self.slots), model.recognizer.slot_output
        for at, (name, concept) in enumerate(model.slots):
            if (name, concept) not in known:
                # A newcomer borrows the learnt weights of the rivals that it resembles, and its anchor decides.
                rivals = [slot for slot, rival in enumerate(model.slots) if rival[0] == name and rival in known]
                model.anchoring.slot_anchors[at] = self.anchors_of([concept])[0]
                likeness = (
                    NEWCOMER_SHARPNESS * model.anchoring.slot_anchors[rivals] @ model.anchoring.slot_anchors[at]
                ).softmax(0)
                output.weight[at] = likeness @ output.weight[rivals]
                output.bias[at] = likeness @ output.bias[rivals]
        return model
