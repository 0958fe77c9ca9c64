"""Adding answers to a trained model, with no training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import canonical_answer

SHARPNESS = 10  # of the softmax over a newcomer's cosines with its rivals


@torch.no_grad()
def with_concepts(trained: Any, concepts: Mapping[str, Sequence[str]]) -> Any:
    """A newcomer borrows the learnt weights of the rivals that it resembles, and its anchor tells it from them."""
    if not trained.config.is_anchored:
        raise InputError("this model's backbone has no text tower, so new concepts need training (train --from)")
    groups = {name: list(members) for name, members in trained.label_space.groups.items()}
    for name, new in concepts.items():
        if name not in groups or name == YES_NO_GROUP:
            raise InputError(
                f"cannot add to {name!r}. The groups are: {', '.join(sorted(groups.keys() - {YES_NO_GROUP}))}"
            )
        groups[name] += map(canonical_answer, [new] if isinstance(new, str) else new)
    model, known = trained.with_label_space(LabelSpace(groups)), set(trained.slots)
    anchors, output = model.anchoring.slot_anchors, model.recognizer.slot_output
    newcomers = [at for at, slot in enumerate(model.slots) if slot not in known]
    if newcomers:
        anchors[newcomers] = model.anchors_of([model.slots[at][1] for at in newcomers])
    for at in newcomers:
        rivals = [other for other, slot in enumerate(model.slots) if slot[0] == model.slots[at][0] and slot in known]
        likeness = (SHARPNESS * anchors[rivals] @ anchors[at]).softmax(0)
        output.weight[at], output.bias[at] = likeness @ output.weight[rivals], likeness @ output.bias[rivals]
    return model
