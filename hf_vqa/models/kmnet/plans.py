"""Plans: layouts whose entries are still open to what the facts and the photo hold.

Scores are log-probabilities.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_vqa.knowledge.entries import relation_key
from hf_vqa.knowledge.layouts import Query
from hf_vqa.models.kmnet.grammar import Node, unchain

MARGIN = 5.0  # an option this far behind the best one is dropped


class Mention(NamedTuple):
    """How a question names an entity."""

    spans: dict[str, float]  # best first
    weights: dict[str, float]  # each stem's chance of being part of the name
    unnamed: float = -math.inf  # the photo must say which thing is meant: "What is this used for?"
    kind: str | None = None  # of that thing: "What is this animal?"


class Task(NamedTuple):
    """A query whose entries are not settled."""

    node: Node
    mentions: dict[str, Mention]  # for each of the node's open ends
    relations: dict[str, float]  # by key, best first


class Plan(NamedTuple):
    score: float
    tasks: list[Task]  # innermost first


@dataclass
class LayoutParse:
    """A question's plans, best first."""

    plans: list[Plan]
    is_given: bool = False  # a given layout's entries are looked up just as they are
    words: frozenset[str] = frozenset()  # the question's, and their stems
    spelt: dict[str, frozenset[str]] = field(default_factory=dict)  # the facts' relations that it spells out, and how
    has_own_relation: bool = False  # whether one of those comes from the user, and is news to the estimator


def given_parse(layout: Query) -> LayoutParse:
    tasks = [
        Task(
            node,
            {end: Mention({parts[end]: 0.0}, {}) for end in node.open_ends},
            {relation_key(parts["r"]): 0.0} if "r" in parts else {},
        )
        for node, parts in unchain(layout) or ()
    ]
    return LayoutParse([Plan(0.0, tasks)] if tasks else [], is_given=True)
