"""Which (question, group) pairs the recognizer must run on. All of this is index arithmetic on the host."""

from typing import NamedTuple

import numpy as np

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace


class Tasks(NamedTuple):
    questions: np.ndarray  # (tasks,)
    groups: np.ndarray  # (tasks,), with the yes/no tasks last
    visual: int  # how many are not yes/no


class Targets(NamedTuple):
    """Each (questions, answers, senses): where the true answers lie among the tasks' results."""

    tasks: np.ndarray
    slots: np.ndarray
    is_real: np.ndarray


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

    def tasks(self, wanted: np.ndarray) -> Tasks:
        """From a (questions, groups) mask."""
        questions, groups = wanted.nonzero()
        order = np.argsort(groups == self.yes_no, kind="stable")
        return Tasks(questions[order], groups[order], int((groups != self.yes_no).sum()))

    def true_tasks(self, labels: np.ndarray) -> tuple[Tasks, Targets]:
        """Every group that holds one of a question's (questions, answers) labels. Padding is negative."""
        slots = np.where(labels[..., None] >= 0, self.senses[labels.clip(0)], -1)
        is_real = slots >= 0
        questions, groups = np.arange(len(labels))[:, None, None], self.group_of[slots]
        wanted = np.zeros((len(labels), len(self.sizes)), bool)
        wanted[is_real.nonzero()[0], groups[is_real]] = True
        wanted[0, 0] |= not is_real.any()  # a batch with no known answer still needs a task to index
        tasks = self.tasks(wanted)
        task_at = np.zeros(wanted.shape, np.int64)
        task_at[tasks.questions, tasks.groups] = np.arange(len(tasks.groups))
        return tasks, Targets(task_at[questions, groups], slots.clip(0), is_real)
