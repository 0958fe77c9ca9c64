"""The paper's label spaces (section III-A and Table VI): k-means, the WordNet check, and the random control."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from hf_vqa.concepts.k_means import central_member, k_means
from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.concepts.roots import Roots
from hf_vqa.concepts.word_vectors import embed_phrases, unit_rows
from hf_vqa.concepts.wordnet import WordNet
from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import lenient_answer

logger = logging.getLogger(__name__)

NEAREST_GROUPS = 5  # a concept moves only to where the word vectors also find it plausible
NO_VECTOR_GROUP = "no word vector"


def cluster_concepts(
    concepts: Sequence[str],
    group_count: int,
    *,
    embed: Callable[[Sequence[str]], np.ndarray] = embed_phrases,
    wordnet: WordNet | None = None,
    multi_group: bool = False,
    seed: int = 0,
) -> LabelSpace:
    """`group_count` groups of distinct, canonical `concepts`, counting yes/no, which is set apart.

    `embed` gives unit vectors (concepts, width), and zeros for a concept that it does not know. Concepts
    with equal vectors stay together, which can leave fewer groups.
    """
    groups = {YES_NO_GROUP: ["yes", "no"]} if {"yes", "no"} & set(concepts) else {}
    concepts = [concept for concept in concepts if concept not in ("yes", "no")]
    _check_count(group_count, len(groups), len(concepts))
    if not concepts:
        return LabelSpace(groups)
    vectors = embed([lenient_answer(concept) for concept in concepts])  # keeps "dogs" with "dog"
    has_vector = vectors.any(axis=1)
    if not has_vector.all():
        groups[NO_VECTOR_GROUP] = [concepts[row] for row in np.flatnonzero(~has_vector)]
        concepts, vectors = [concepts[row] for row in np.flatnonzero(has_vector)], vectors[has_vector]
        logger.info('%d answers have no word vector and form the group "%s"', (~has_vector).sum(), NO_VECTOR_GROUP)
        _check_count(group_count, len(groups), len(concepts))

    clusters = k_means(vectors, group_count - len(groups), seed)
    roots = Roots(wordnet, concepts, clusters) if wordnet else None
    if roots:
        clusters = _move_misfits(clusters, vectors, roots, multi_group)
    for number, rows in enumerate(clusters):
        root, central = roots.name(number) if roots else "", concepts[central_member(vectors, rows)]
        groups[root if root == central else f"{root} like {central}".strip()] = [concepts[row] for row in rows]
    return LabelSpace(groups)


def shuffled(space: LabelSpace, seed: int = 0) -> LabelSpace:
    """The random control: the concepts dealt into groups of the same sizes, each concept once. Yes/no stays."""
    groups = {YES_NO_GROUP: space.groups[YES_NO_GROUP]} if YES_NO_GROUP in space.groups else {}
    homes = {
        concept: space.groups_of(concept)[0]
        for concept in space.concepts
        if YES_NO_GROUP not in space.groups_of(concept)
    }
    deck = iter(random.Random(seed).sample(list(homes), len(homes)))
    for number, size in enumerate(Counter(homes.values()).values(), 1):
        groups[f"random {number}"] = sorted(islice(deck, size))
    return LabelSpace(groups)


def _check_count(group_count: int, set_apart: int, concepts: int) -> None:
    fewest, most = set_apart + min(concepts, 1), set_apart + concepts
    if not fewest <= group_count <= most:
        raise InputError(f"these answers can form {fewest} to {most:,} groups, and {group_count} were asked for")


def _move_misfits(
    clusters: list[np.ndarray], vectors: np.ndarray, roots: Roots, multi_group: bool
) -> list[np.ndarray]:
    centres = unit_rows(np.stack([vectors[rows].mean(axis=0) for rows in clusters]))
    members: list[list[int]] = [[] for _ in clusters]
    moved = 0
    for own, rows in enumerate(clusters):
        nearest = np.argsort(-vectors[rows] @ centres.T, axis=1, kind="stable")[:, :NEAREST_GROUPS]
        proposed = [roots.homes(row, own, near) for row, near in zip(rows, nearest.tolist(), strict=True)]
        if all(homes[0] != own for homes in proposed):  # emptying a group would change the number asked for
            proposed = [[own]] * len(rows)
        for row, homes in zip(rows, proposed, strict=True):
            moved += homes[0] != own
            for home in homes if multi_group else homes[:1]:
                members[home].append(row)
    logger.info("The WordNet check moved %d of %d concepts", moved, len(vectors))
    return [np.sort(rows) for rows in members]
