"""Judging a user's own names on equal terms.

The decoder finds a long or rare name unlikely on any photo. So a name's likelihood is set against its likelihood on an
average photo, as in contrastive decoding (Leng et al. 2024), and what remains is what this photo says for it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import xxhash
from torch import Tensor

from hf_vqa.vision.decoding import name_tokens, prefix_numbers
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.fusion_outputs import FusionOutputs, PhotoQuestion, fusion_outputs

RIVALS = 5  # of an added concept: the likeliest others in its group
Tree = dict[int, float]  # each leaf's log-likelihood


@lru_cache(4096)
def name_leaves(encoder: FusionEncoder, name: str) -> list[int]:
    """The number of each beginning of the name. The last is that of the whole."""
    return prefix_numbers(name_tokens(encoder, [name])[0])


def tree_of(outputs: FusionOutputs) -> Tree:
    return dict(zip(outputs.name_leaves.tolist(), outputs.name_likelihoods.tolist(), strict=True))


def exact_likelihoods(encoder: FusionEncoder, question: PhotoQuestion, outputs: FusionOutputs) -> Tensor:
    """(names,) of the names that the question asked to have exactly."""
    tree = tree_of(outputs)
    return torch.tensor([tree[name_leaves(encoder, name)[-1]] for name in question.names])


def on_average_photo(model: Any, encoder: FusionEncoder, questions: Sequence[PhotoQuestion]) -> list[Tensor]:
    """Each question's (names,) log-likelihoods where the photo tells nothing."""
    if not questions:
        return []
    features = model.evidence.average_photo
    key = f"average {xxhash.xxh3_64_hexdigest(features.float().cpu().numpy())}"
    asked = [question._replace(photo=Patches(key, features, question.photo.store)) for question in questions]
    return [exact_likelihoods(encoder, *pair) for pair in zip(asked, fusion_outputs(encoder, asked), strict=True)]


def admit_added_concepts(model: Any, encoder: FusionEncoder, question: PhotoQuestion, tree: Tree) -> None:
    """Where the best answer's group has added concepts, they and its likeliest others share its probability anew."""
    inputs = (torch.tensor([list(part)], device=model.device) for part in (tree, tree.values()))
    prior = model.prior(*inputs, model.table)[0].cpu()
    group = model.slots[int(prior.argmax())][0]
    concepts, is_added = model.label_space.groups[group], set(model.config.added_concepts).__contains__
    if not (added := list(filter(is_added, concepts))):
        return
    share_of = {name: prior[model.slots_of[name]].logsumexp(0) for name in concepts if not is_added(name)}
    rivals = sorted(share_of, key=lambda name: -share_of[name])[:RIVALS]
    asked = question._replace(names=(*added, *rivals))
    exact = exact_likelihoods(encoder, asked, fusion_outputs(encoder, [asked])[0])
    shares = model.evidence.contrasted(exact, on_average_photo(model, encoder, [asked])[0])
    mass, left = exact.logsumexp(0), shares[len(added) :].logsumexp(0)
    kept = exact[len(added) :].log_softmax(0) + left  # among themselves, the rivals stay as they were
    for name, share in zip(asked.names, torch.cat([shares[: len(added)], kept]), strict=True):
        *beginnings, whole = name_leaves(encoder, name)
        for leaf in beginnings:
            tree.pop(leaf, None)
        tree[whole] = float(mass + share)
