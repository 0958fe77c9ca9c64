"""Teaching a gate to tell the kinds of question that were taught from all the others."""

import random
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.concepts.building import curated_label_space
from hf_vqa.models.layers.gate import QuestionGate

GENERAL_QUESTIONS = 4000
SHUT = -20.0  # a logit
STEPS, BATCH = 300, 64  # of each kind
_THINGS = (
    "furniture",
    "animal",
    "vehicle",
    "tableware",
    "electronics",
    "building part",
    "sports equipment",
    "dish",
    "container",
    "street furniture",
    "soft furnishing",
    "top",
    "plant",
    "kitchen appliance",
    "person",
    "toy",
)
_BLANKS = {  # of general_questions.txt, each with the curated groups that fill it
    "thing": _THINGS,
    "things": _THINGS,
    "other": _THINGS,
    "person": ("person", "athlete"),
    "garment": ("top", "outfit", "headwear", "accessory"),
    "food": ("dish", "fruit", "dessert"),
    "action": ("activity", "posture"),
    "quality": ("size", "condition", "texture", "open or closed", "length and height"),
    "place": ("room", "outdoor place", "building"),
    **{name: (name,) for name in ("animal", "vehicle", "color", "material", "weather")},
}


@cache
def general_questions() -> list[str]:
    """Model-written questions on everyday photos, which stand for all that a user did not teach."""
    rng, groups = random.Random(0), curated_label_space().groups
    templates = Path(__file__).with_name("general_questions.txt").read_text(encoding="utf-8").splitlines()
    questions = []
    for template in rng.choices(templates, k=GENERAL_QUESTIONS):
        words = {blank: rng.choice(groups[rng.choice(names)]) for blank, names in _BLANKS.items()}
        questions.append(template.format_map(words | {"things": words["things"].removesuffix("s") + "s"}))
    return questions


def fit_gate(gate: QuestionGate, inside: Tensor, general: Tensor, rows: int) -> None:
    """Opens it for the `inside` questions, a sample of `rows`, and shuts it for the others. Both are embeddings.

    A small table weighs as much as the general questions, and a large one outweighs them, so that a model taught on a
    whole benchmark corrects every kind of question that the benchmark has.
    """
    if not len(inside):
        torch.nn.init.constant_(gate.output.bias, SHUT)
        return
    device = gate.hidden.weight.device
    nearest = (functional.normalize(general) @ functional.normalize(inside).T).amax(1)
    outside = general[nearest < 1 - 1e-4]  # less any that was taught word for word
    gate.centring.fit(outside)
    targets, weight = (torch.arange(2 * BATCH, device=device) < BATCH).float(), max(1, rows / GENERAL_QUESTIONS)
    optimizer = torch.optim.AdamW(gate.requires_grad_().parameters(), 3e-3, weight_decay=0.1)
    for _ in range(STEPS):
        batch = torch.cat([part[torch.randint(len(part), (BATCH,))] for part in (inside, outside)])
        loss = functional.binary_cross_entropy_with_logits(gate(batch), targets, 1 + (weight - 1) * targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    optimizer.zero_grad()
