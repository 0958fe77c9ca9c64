"""Learning from layouts: a loss on each step, given its true entries, so that all depths make one batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.knowledge.layouts import KINDS
from hf_vqa.models.kmnet.estimator import IGNORED
from hf_vqa.models.kmnet.processing import STEP_NUMBERS
from hf_vqa.models.kmnet.visual import EntryAttention, View, VisualModule, VisualQueries
from hf_vqa.models.layers.transfer import on_device


def referent_loss(attention: EntryAttention, summary: Tensor, referents: np.ndarray) -> Tensor:
    """`summary` is (questions, hidden), and `referents` (questions,) are the things that they mean but do not name."""
    questions = np.flatnonzero(referents != IGNORED)
    scores = attention.referents(summary[on_device(questions, summary.device)])
    wanted = on_device(referents[questions], summary.device)
    return functional.nll_loss(scores, wanted, reduction="sum") / len(referents)


def visual_loss(visual: VisualModule, view: View, summary: Tensor, photos: np.ndarray, steps: np.ndarray) -> Tensor:
    """`photos` is (questions,), and `steps` are the processor's `visual_steps`."""
    if steps.max() < 0:
        return view.keys.new_zeros(())
    steps, device = steps.reshape(len(steps), -1, STEP_NUMBERS), summary.device
    question, place = np.nonzero(steps[..., 0] >= 0)
    kind, is_last, is_own, subject, relation, object_ = steps[question, place].T
    ends = on_device(np.stack([subject, object_], 1), device)
    maps = view.maps[on_device(photos[question, None], device), :, ends]
    asked = summary[on_device(question, device)] * on_device(is_own[:, None], device)  # a drill has no question
    queries = VisualQueries(np.arange(len(question)), kind, is_last, relation)
    things, relations = visual(view, asked, photos[question], queries, view.things[ends], maps)
    asks_relation = kind == KINDS.index("ab")
    wanted_things = np.where(asks_relation, IGNORED, np.where(kind == KINDS.index("rb"), subject, object_))
    wanted = (things, wanted_things), (relations, np.where(asks_relation, relation, IGNORED))
    losses = [functional.nll_loss(scores, on_device(ids, device), reduction="sum") for scores, ids in wanted]
    return torch.stack(losses).sum() / len(steps)
