"""Judging a user's own names on equal terms.

The decoder finds a long or rare name unlikely on any photo. So a name's likelihood is set against its likelihood on an
average photo, as in contrastive decoding (Leng et al. 2024), and what remains is what this photo says for it.
"""

from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy import ndarray

from hf_vqa.runtime.dag import Dag
from hf_vqa.runtime.examining import FusionOutputs, PhotoQuestion, examine
from hf_vqa.runtime.logits import log_softmax, logsumexp
from hf_vqa.vision.decoding import name_tokens, prefix_numbers
from hf_vqa.vision.fusion import FusionEncoder, Patches

RIVALS = 5  # of an added concept: the likeliest others in its group
Tree = dict[int, float]  # each leaf's log-likelihood


@lru_cache(4096)
def name_leaves(encoder: FusionEncoder, name: str) -> list[int]:
    """The number of each beginning of the name. The last is that of the whole."""
    return prefix_numbers(name_tokens(encoder, [name])[0])


def tree_of(outputs: FusionOutputs) -> Tree:
    return dict(zip(outputs.name_leaves.tolist(), outputs.name_likelihoods.tolist(), strict=True))


def exact_likelihoods(encoder: FusionEncoder, question: PhotoQuestion, outputs: FusionOutputs) -> ndarray:
    """(names,) of the names that the question asked to have exactly."""
    tree = tree_of(outputs)
    return np.array([tree[name_leaves(encoder, name)[-1]] for name in question.names])


def on_average_photo(dag: Dag, questions: Sequence[PhotoQuestion]) -> list[ndarray]:
    """Each question's (names,) log-likelihoods where the photo tells nothing."""
    if not questions or dag.weights is None:
        return []
    features = dag.weights.average_photo
    average = Patches(f"average {crc32(features.data)}", features, questions[0].photo.store)
    asked = [question._replace(photo=average) for question in questions]
    return [exact_likelihoods(dag.encoder, *pair) for pair in zip(asked, examine(dag.encoder, asked)[0], strict=True)]


def admit_added_concepts(dag: Dag, question: PhotoQuestion, tree: Tree) -> None:
    """Where the best answer's group has added concepts, they and its likeliest others share its probability anew."""
    [[prior]] = dag.prior(np.array([[*tree]]), np.array([[*tree.values()]], np.float32))
    best_group, is_added = dag.slots[prior.argmax()][0], set(dag.added_concepts).__contains__
    concepts = [concept for group, concept in dag.slots if group == best_group]
    if dag.weights is None or not (added := list(filter(is_added, concepts))):
        return
    share_of = {name: logsumexp(prior[dag.slots_of[name]]) for name in concepts if not is_added(name)}
    rivals = sorted(share_of, key=lambda name: -share_of[name])[:RIVALS]
    asked = question._replace(names=(*added, *rivals))
    exact = exact_likelihoods(dag.encoder, asked, examine(dag.encoder, [asked])[0][0])
    shares = dag.weights.contrasted(exact, on_average_photo(dag, [asked])[0])
    mass, left = logsumexp(exact), logsumexp(shares[len(added) :])
    kept = log_softmax(exact[len(added) :]) + left  # among themselves, the rivals stay as they were
    for name, share in zip(asked.names, [*shares[: len(added)], *kept], strict=True):
        *beginnings, whole = name_leaves(dag.encoder, name)
        for leaf in beginnings:
            tree.pop(leaf, None)
        tree[whole] = float(mass + share)
