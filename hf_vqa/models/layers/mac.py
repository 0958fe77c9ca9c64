"""MAC's reasoning cells (Hudson and Manning 2018), in the form that its authors used on GQA."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import Question


class MacCells(nn.Module):
    def __init__(self, feature_size: int, width: int, steps: int, dropout: float) -> None:
        super().__init__()
        self.knowledge = nn.Linear(feature_size, width)
        self.first_memory = nn.Embedding(1, width)
        self.question = nn.Linear(width, width)
        self.step_questions = nn.ModuleList(nn.Linear(width, width) for _ in range(steps))
        self.control_score = nn.Linear(width, 1)
        self.read_knowledge = nn.Linear(width, width)
        self.read_memory = nn.Linear(width, width)
        self.interaction = nn.Sequential(nn.Linear(2 * width, width), nn.ELU(), nn.Linear(width, width))
        self.read_score = nn.Linear(width, 1)
        self.write = nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question
    ) -> tuple[Tensor, Tensor]:
        """Takes (photos, regions, features) and a (questions, regions) mask.

        Returns the last step's (questions, regions) attention scores, and the last (questions, hidden) memory.
        """
        knowledge = self.knowledge(features)
        keys = layout.per_question(self.read_knowledge(self.dropout(knowledge)))  # (questions, regions, hidden)
        summary = elu(self.question(question.summary))
        memory = self.first_memory.weight.expand(summary.shape[0], -1)
        for step_question in self.step_questions:
            word_scores = self.control_score(step_question(summary)[:, None] * question.words)[..., 0]
            control = masked_softmax(word_scores, question.mask)[:, None] @ question.words  # (questions, 1, hidden)
            recalled = self.read_memory(self.dropout(memory))[:, None]
            information = self.interaction(torch.cat([keys * recalled, keys], -1))
            scores = self.read_score(self.dropout(elu(information * control)))[..., 0]
            memory = self.write(torch.cat([memory, layout.matmul(masked_softmax(scores, mask), knowledge)], -1))
        return scores, memory
