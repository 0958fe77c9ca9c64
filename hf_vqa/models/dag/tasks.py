"""Which (question, group) pairs the recognizer must run on. All of this is index arithmetic on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.models.layers.transfer import Array, on_host

RANKED_GROUPS = 8  # the joint ranking looks inside this many of the likeliest groups


class Tasks(NamedTuple):
    questions: np.ndarray  # (tasks,)
    groups: np.ndarray  # (tasks,), each group's together, and yes/no last
    visual: int  # how many are not yes/no


class Targets(NamedTuple):
    """Where the true answers lie among the results. All but `weights` are (questions, answers, senses)."""

    tasks: np.ndarray
    slots: np.ndarray
    groups: np.ndarray
    is_real: np.ndarray
    weights: np.ndarray  # (questions, answers) soft targets


class SlotTable:
    def __init__(self, space: LabelSpace) -> None:
        self.sizes = np.array([len(concepts) for concepts in space.groups.values()])
        self.starts = self.sizes.cumsum() - self.sizes
        self.group_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.group_ids = {name: at for at, name in enumerate(space.groups)}
        self.yes_no = self.group_ids.get(YES_NO_GROUP, -1)
        self.is_visual = np.arange(len(self.sizes)) != self.yes_no
        concepts = [concept for of_group in space.groups.values() for concept in of_group]
        slots_of: dict[str, list[int]] = {}
        for slot, concept in enumerate(concepts):
            slots_of.setdefault(concept, []).append(slot)
        most = max(map(len, slots_of.values()))
        self.senses = np.array([(slots_of[concept] + [-1] * most)[:most] for concept in concepts])  # (slots, senses)

    def slots_of(self, group: int) -> slice:
        return slice(int(self.starts[group]), int(self.starts[group] + self.sizes[group]))

    def spans(self, tasks: Tasks) -> Iterator[tuple[slice, slice]]:
        """For each group but yes/no, its tasks and its slots."""
        groups, firsts, counts = np.unique(tasks.groups[: tasks.visual], return_index=True, return_counts=True)
        for group, first, count in zip(groups.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            yield slice(first, first + count), self.slots_of(group)

    def _tasks(self, questions: np.ndarray, groups: np.ndarray) -> Tasks:
        order = np.lexsort((groups, groups == self.yes_no))
        return Tasks(questions[order], groups[order], int((groups != self.yes_no).sum()))

    def given_tasks(self, groups: np.ndarray) -> Tasks:
        """One group for each question."""
        return self._tasks(np.arange(len(groups)), groups)

    def likely_tasks(self, group_logits: np.ndarray, top_k: int | None) -> Tasks:
        """The groups worth looking inside, from (questions, groups) log-probabilities."""
        floor = np.sort(group_logits)[:, -min(max(RANKED_GROUPS, top_k or 0), len(self.sizes))]
        if top_k == 1:  # a group's best concept has at least an equal share of it, and none beats its own group
            floor = np.maximum(floor, (group_logits - np.log(self.sizes, dtype=np.float32)).max(-1))
        return self._tasks(*(group_logits >= floor[:, None]).nonzero())

    def true_tasks(self, label_ids: Array, label_weights: Array | None) -> tuple[Tasks, Targets]:
        """Every group that holds one of a question's (questions, answers) labels. Padding is negative."""
        labels = on_host(label_ids).reshape(len(label_ids), -1)
        weights = (labels >= 0) * (1 if label_weights is None else on_host(label_weights).reshape(labels.shape))
        slots = np.where(labels[..., None] >= 0, self.senses[labels.clip(0)], -1)
        is_real = slots >= 0
        questions, groups = np.arange(len(labels))[:, None, None], self.group_of[slots]
        wanted = np.zeros((len(labels), len(self.sizes)), bool)
        wanted[is_real.nonzero()[0], groups[is_real]] = True
        wanted[0, 0] |= not is_real.any()  # a batch with no known answer still needs a task to index
        tasks = self._tasks(*wanted.nonzero())
        task_at = np.zeros(wanted.shape, np.int64)
        task_at[tasks.questions, tasks.groups] = np.arange(len(tasks.groups))
        return tasks, Targets(task_at[questions, groups], slots.clip(0), groups, is_real, weights.astype(np.float32))
