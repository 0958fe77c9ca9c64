"""Plans: layouts whose entries are still open to what the facts and the photo hold. Scores are log-probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from hf_vqa.knowledge.entries import relation_key
from hf_vqa.knowledge.layouts import Query
from hf_vqa.models.kmnet.estimator import Estimate, span_bounds
from hf_vqa.models.kmnet.grammar import SHAPE_IDS, SHAPES, Node, unchain, uses_knowledge
from hf_vqa.models.kmnet.lexicon import Lexicon

# These bound the search. Among what it finds, the ranker decides.
KEPT_SHAPES, KEPT_SPANS = 5, 5
UNLIKELY = math.log(0.005)
_LOOK_UPS = [SHAPE_IDS[Node(kind, "K"),] for kind in ("ar", "rb", "ab")]
_WITH_FACTS = [at for at, shape in enumerate(SHAPES) if uses_knowledge(shape)]
_OVER_FACTS = [at for at, shape in enumerate(SHAPES) if all(node.source == "K" for node in shape)]

Offsets = Sequence[tuple[int, int]]  # of each token's characters


class Mention(NamedTuple):
    """How a question names an entity."""

    spans: dict[str, float]  # best first
    unnamed: float = -math.inf  # the photo must say which thing is meant: "What is this used for?"


class Task(NamedTuple):
    """A query whose entries are not settled."""

    node: Node
    mentions: dict[str, Mention]  # for each of the node's open ends
    relations: Sequence[float]  # for each of the lexicon's relations of that source
    relation: str | None = None  # as a given layout spells it


class Plan(NamedTuple):
    score: float
    tasks: list[Task]  # innermost first


class LayoutParse(NamedTuple):
    """A question's plans, best first."""

    question: str
    plans: list[Plan]
    needs_facts: float = 1.0  # the probability that its layout has a knowledge query
    is_given: bool = False  # a given layout's entries are looked up just as they are
    strange: Sequence[str] = ()  # its words that the model has never met


def estimated_parses(questions: Sequence[str], offsets: Sequence[Offsets], estimate: Estimate) -> list[LayoutParse]:
    """A single look-up is always among the plans, since a user's own relations are news to the estimator."""
    spans = _best(estimate.spans)
    relations = {source: scores.tolist() for source, scores in estimate.relations.items()}
    unnamed, needs = estimate.spans[..., 0].tolist(), estimate.shapes[:, _WITH_FACTS].exp().sum(1).tolist()
    parses = []
    for at, (question, scores) in enumerate(zip(questions, estimate.shapes.tolist(), strict=True)):
        mentions = [_mention(question, offsets[at], *of_slot) for of_slot in zip(spans[at], unnamed[at], strict=True)]
        likely = sorted(range(len(SHAPES)), key=scores.__getitem__, reverse=True)[:KEPT_SHAPES]
        plans = []
        for shape in dict.fromkeys([*(it for it in likely if scores[it] > UNLIKELY), *_LOOK_UPS]):
            slots = iter(mentions)
            tasks = [
                Task(node, {end: next(slots) for end in node.open_ends}, relations[node.source][at][step])
                for step, node in enumerate(SHAPES[shape])
            ]
            plans.append(Plan(scores[shape], tasks))
        parses.append(LayoutParse(question, plans, min(needs[at], 1.0)))
    return parses


def open_parse(question: str) -> LayoutParse:
    """Every layout over the facts, for a model that was shown none."""
    tasks = [
        [Task(node, dict.fromkeys(node.open_ends, Mention({}, 0.0)), [0.0]) for node in SHAPES[shape]]
        for shape in _OVER_FACTS
    ]
    return LayoutParse(question, [Plan(0.0, of_shape) for of_shape in tasks])


def given_parse(question: str, layout: Query, lexicon: Lexicon) -> LayoutParse:
    tasks = []
    for node, parts in unchain(layout) or ():
        listed = lexicon.relations[node.source]
        wanted = listed.ids.get(relation_key(parts["r"]), 0) if "r" in parts else 0
        mentions = {end: Mention({parts[end]: 0.0}) for end in node.open_ends}
        tasks.append(
            Task(node, mentions, [-math.inf if at != wanted else 0.0 for at in range(len(listed))], parts.get("r"))
        )
    return LayoutParse(question, [Plan(0.0, tasks)] if tasks else [], float(layout.uses_knowledge), is_given=True)


def _best(scores: Tensor) -> list[list[list[tuple[int, float]]]]:
    """From (questions, slots, spans), the best spans' numbers and scores."""
    values, numbers = (part.tolist() for part in scores[..., 1:].topk(KEPT_SPANS))
    return [
        [[(number + 1, value) for number, value in zip(*slot, strict=True)] for slot in zip(*question, strict=True)]
        for question in zip(numbers, values, strict=True)
    ]


def _mention(question: str, offsets: Offsets, options: list[tuple[int, float]], unnamed: float) -> Mention:
    spans: dict[str, float] = {}
    for number, score in options:
        start, end = span_bounds(number)
        text = question[offsets[start][0] : offsets[end][1]] if end < len(offsets) else ""
        if text and (score > UNLIKELY or not spans):
            spans.setdefault(text, score)
    return Mention(spans, unnamed)
