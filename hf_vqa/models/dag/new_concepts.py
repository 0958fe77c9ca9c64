"""Adding answers to a trained model, with no training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.models.classifier.anchors import anchors_of
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.blip import load_tokenizer

SHARPNESS = 10  # of the softmax over a newcomer's cosines with its rivals


def spelt_out(config: Any, space: LabelSpace) -> dict[str, list[str]]:
    """The config's `name_tokens` for a label space: each slot's name as the decoder would write it."""
    names = [concept for concepts in space.groups.values() for concept in concepts]
    encodings = load_tokenizer(config.feature_spec).backend_tokenizer.encode_batch_fast(names)
    return {"name_tokens": [" ".join(map(str, encoding.ids[1:])) for encoding in encodings]}


@torch.no_grad()
def with_concepts(trained: Any, concepts: Mapping[str, Sequence[str]]) -> Any:
    if not trained.config.takes_new_concepts:
        raise InputError("this model's backbone has no text tower, so new concepts need training (train --from)")
    groups = {name: list(members) for name, members in trained.label_space.groups.items()}
    for name, new in concepts.items():
        if name not in groups or name == YES_NO_GROUP:
            raise InputError(
                f"cannot add to {name!r}. The groups are: {', '.join(sorted(groups.keys() - {YES_NO_GROUP}))}"
            )
        groups[name] += map(canonical_answer, [new] if isinstance(new, str) else new)
    space = LabelSpace(groups)
    if trained.config.is_pretrained:
        added = [
            *(trained.config.added_concepts or ()),
            *(name for name in space.concepts if name not in trained.label_space),
        ]
        return trained.with_label_space(space, added_concepts=added, **spelt_out(trained.config, space))
    model = trained.with_label_space(space)
    _borrow_weights(model, set(trained.slots))
    return model


def with_choices(trained: Any, choices: Sequence[str]) -> Any:
    """An anchored model that knows these names too. Each joins the group of the concept that it most resembles."""
    anchors, visual = trained.networks[0].anchoring.slot_anchors, trained.table.is_visual[trained.table.group_of]
    nearest = (anchors_of(trained, choices) @ anchors.T).masked_fill(~visual, -2).argmax(1)
    concepts: dict[str, list[str]] = {}
    for choice, slot in zip(choices, nearest.tolist(), strict=True):
        concepts.setdefault(trained.slots[slot][0], []).append(choice)
    return with_concepts(trained, concepts)


def _borrow_weights(model: Any, known: set[tuple[str, str]]) -> None:
    """A newcomer borrows the learnt weights of the rivals that it resembles, and its anchor tells it from them."""
    anchors, output = model.networks[0].anchoring.slot_anchors, model.networks[0].recognizer.slot_output
    newcomers = [at for at, slot in enumerate(model.slots) if slot not in known]
    if newcomers:
        anchors[newcomers] = anchors_of(model, [model.slots[at][1] for at in newcomers])
    for at in newcomers:
        rivals = [other for other, slot in enumerate(model.slots) if slot[0] == model.slots[at][0] and slot in known]
        likeness = (SHARPNESS * anchors[rivals] @ anchors[at]).softmax(0)
        output.weight[at], output.bias[at] = likeness @ output.weight[rivals], likeness @ output.bias[rivals]
