"""The paper's second step (section III-A), automated: a group's concepts should share one root in WordNet."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hf_vqa.concepts.wordnet import Synset, WordNet

FEWEST_WITNESSES = 2  # different words under a root
LEAST_COVERAGE = 0.5  # the share of a group that its root must cover
LEAST_LIFT = 8.0  # how much commoner under-root concepts are inside the group than outside; rules out "object"


class Roots:
    """Each cluster's root, if it has one, and which concepts lie under it.

    A root is the WordNet synset above a cluster's concepts, by which the DAG paper (Gao et al.) checks its groups.

    >>> Roots(wordnet, ["cat", "dog", "bus"], [np.array([0, 1]), np.array([2])]).homes(0, 0, [1])  # doctest: +SKIP
    [0]
    """

    def __init__(self, wordnet: WordNet, concepts: Sequence[str], clusters: Sequence[np.ndarray]) -> None:
        self.wordnet = wordnet
        self.senses = [wordnet.senses(concept) for concept in concepts]
        self.above = [frozenset().union(*senses) for senses in self.senses]
        self.everywhere = Counter(synset for above in self.above for synset in above)
        self.known = sum(map(bool, self.senses))
        self.roots = [self._root(rows) for rows in clusters]

    def name(self, cluster: int) -> str:
        root = self.roots[cluster]
        return self.wordnet.name(root) if root else ""

    def homes(self, row: int, own: int, nearest: Sequence[int]) -> list[int]:
        """The clusters for a concept, one for each sense that fits a different root; the first is its main one.

        It leaves its `own` cluster only if it is not under that root, or there is none, and it fits another.
        """
        homes: dict[int, Synset] = {}
        for cluster in (own, *nearest):
            root = self.roots[cluster]
            fits = root and any(root in sense and sense.isdisjoint(homes.values()) for sense in self.senses[row])
            # "Bird" and "animal" are one perspective, and not two senses.
            if root and fits and not any(root in self.wordnet.lineage(other) for other in homes.values()):
                homes[cluster] = root
        return list(homes) or [own]

    def _root(self, rows: np.ndarray) -> Synset | None:
        """The synset that covers most of the group and least of the rest (their F-score)."""
        members = sum(bool(self.senses[row]) for row in rows)
        inside = Counter(synset for row in rows for synset in self.above[row])
        # "Wii controller" and "game controller" are one word to WordNet, and no evidence for its sense "accountant".
        witnesses = Counter(synset for above in {self.above[row] for row in rows} for synset in above)
        scores = {
            synset: (count / (members + self.everywhere[synset]), len(self.wordnet.lineage(synset)), synset)
            for synset, count in inside.items()
            if witnesses[synset] >= FEWEST_WITNESSES
            and count >= LEAST_COVERAGE * members
            and count / members >= LEAST_LIFT * (self.everywhere[synset] - count) / max(self.known - members, 1)
        }
        return max(scores.values())[-1] if scores else None
