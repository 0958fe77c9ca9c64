"""From the estimator's scores to plans: layouts whose entries are still open to what the facts and the photo hold."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from torch import Tensor

from hf_vqa.knowledge.entries import relation_key
from hf_vqa.knowledge.layouts import Kind, Query
from hf_vqa.models.kmnet.estimator import Estimate, span_bounds
from hf_vqa.models.kmnet.grammar import SHAPE_IDS, SHAPES, Node, Shape, unchain, uses_knowledge
from hf_vqa.models.kmnet.lexicon import UNLISTED, Lexicon
from hf_vqa.models.kmnet.memory import Memory
from hf_vqa.models.kmnet.words import TOKEN, stem, stems

KEPT_SHAPES, KEPT_SPANS, KEPT_RELATIONS = 3, 5, 8
MARGIN = 5.0  # shapes and spans this far behind the best one, in log-probability, are dropped
STRAY_WEIGHT = 0.5  # of a word that is no part of the mention, and that questions are not built from either
REVERSAL_COST = 2.0
_LOOK_UPS = [(Node("ar", "K"),), (Node("rb", "K"),)]
_NO_OBJECT = re.compile(  # what may follow a relation's last telling word when the object is asked for
    r"(?:(?:of|to|for|in|on|at|by|with|from|than) ?)?(?:$|[?.,!]|here\b|in th\w+ (?:image|photo|picture))"
    r"|(?:is|are|was|do|does|has)\b"
)


class Mention(NamedTuple):
    """How a question names an entity. Scores are log-probabilities, here and below."""

    spans: dict[str, float]  # best first
    weights: dict[str, float]  # each stem's chance of being part of the name
    unnamed: float = -math.inf  # "What is this used for?"


class Task(NamedTuple):
    """A query whose entries are not settled."""

    node: Node
    mentions: dict[str, Mention]  # for each of the node's open ends
    relations: dict[str, float]  # by key, best first


class Plan(NamedTuple):
    score: float
    tasks: list[Task]  # innermost first


@dataclass
class Reading:
    """A question's plans, best first."""

    plans: list[Plan]
    words: frozenset[str] = frozenset()  # its words and their stems
    spelt: dict[str, frozenset[str]] | None = None  # the facts' relations that it spells out; None if nothing is open
    has_own_relation: bool = False  # whether one of those is new to the estimator, and comes from the user


def given_reading(layout: Query) -> Reading:
    tasks = [
        Task(
            node,
            {end: Mention({parts[end]: 0.0}, {}) for end in node.open_ends},
            {relation_key(parts["r"]): 0.0} if "r" in parts else {},
        )
        for node, parts in unchain(layout) or ()
    ]
    return Reading([Plan(0.0, tasks)] if tasks else [])


def read(questions: Sequence[str], estimate: Estimate, lexicon: Lexicon, memory: Memory) -> list[Reading]:
    shapes, spans = estimate.shapes.tolist(), _best(estimate.spans, KEPT_SPANS)
    relations = {"I": _best(estimate.relations["I"], 1), "K": _best(estimate.relations["K"], KEPT_RELATIONS)}
    readings = []
    for at, question in enumerate(questions):
        tokens = list(TOKEN.finditer(question))
        lowered = [token[0].lower() for token in tokens]
        stemmed = [*map(stem, lowered)]
        words = frozenset([*lowered, *stemmed])
        spelt = {key: found for layer in memory.layers for key, found in layer.relations_spelt(words).items()}
        likely = _likely_shapes(shapes[at])
        own = [key for key in spelt if key not in lexicon.relations["K"].ids and memory.added.base.link_relation(key)]
        if any(key not in lexicon.relations["I"].ids for key in own):
            likely = [(shape, score) for shape, score in likely if uses_knowledge(shape)]
        mentions = [_mention(options, tokens, stemmed) for options in zip(*spans[at], strict=True)]
        # One look-up must account for the whole question.
        stray = dict.fromkeys(sorted({*stemmed} - lexicon.frame_words - {""}), STRAY_WEIGHT)
        whole = mentions[0]._replace(
            weights=stray | {w: max(x, stray.get(w, 0)) for w, x in mentions[0].weights.items()}
        )
        plans = []
        if own:  # the estimator cannot know that a user's own relation calls for a look-up
            node = Node(_direction(lowered, stemmed, spelt[max(own, key=lambda key: len(spelt[key]))]), "K")
            mention = whole._replace(unnamed=max(whole.unnamed, -1.0))
            plans.append(Plan(0.0, [Task(node, dict.fromkeys(node.open_ends, mention), {UNLISTED: 0.0})]))
            likely = [(shape, score) for shape, score in likely if shape not in _LOOK_UPS or shape == (node,)]
        for shape, score in likely:
            slots, tasks = iter([whole] if shape in _LOOK_UPS else mentions), []
            for slot, node in enumerate(shape):
                ids, scores = relations[node.source][at]
                keys = lexicon.relations[node.source].keys
                options = {keys[number]: value for number, value in zip(ids[slot], scores[slot], strict=True)}
                tasks.append(Task(node, {end: next(slots) for end in node.open_ends}, options))
            plans.append(Plan(score, tasks))
        readings.append(Reading(plans, words, spelt, bool(own)))
    return readings


def relation_scores(task: Task, reading: Reading, lexicon: Lexicon) -> dict[str, float]:
    """The estimator's choices of a fact's relation, and those that the question spells out."""
    scores = {key: score for key, score in task.relations.items() if key != UNLISTED}
    for key, spelling in (reading.spelt or {}).items():
        if key not in lexicon.relations["K"].ids:
            is_part = any(spelling < other for other in reading.spelt.values())  # type: ignore[union-attr]
            scores[key] = -MARGIN if is_part else max(task.relations.get(UNLISTED, -MARGIN), -1.0)
    return scores


def _best(scores: Tensor, count: int) -> list[tuple[list[list[int]], list[list[float]]]]:
    """For each question, the numbers and the scores of each slot's best options."""
    best = scores.topk(min(count, scores.shape[-1]))
    return list(zip(best.indices.tolist(), best.values.tolist(), strict=True))


def _direction(words: list[str], stemmed: list[str], relation: frozenset[str]) -> Kind:
    """ "Who is afraid of the cat?" names the object. "What is the cat afraid of?" and "What size is it?" do not."""
    last = max(at for at, pair in enumerate(zip(words, stemmed, strict=True)) if not relation.isdisjoint(pair))
    return "ar" if _NO_OBJECT.match(" ".join(words[last + 1 :])) else "rb"


def _likely_shapes(scores: list[float]) -> list[tuple[Shape, float]]:
    # People's wording seldom tells which end of a fact they name, so each direction lends the other its score.
    either = max(scores[SHAPE_IDS[shape]] for shape in _LOOK_UPS)
    for shape in _LOOK_UPS:
        scores[SHAPE_IDS[shape]] = max(scores[SHAPE_IDS[shape]], either - REVERSAL_COST)
    best, *others = sorted(zip(SHAPES, scores, strict=True), key=itemgetter(1), reverse=True)[:KEPT_SHAPES]
    # What asks for a fact is never answered by a guess from the photo.
    others = [other for other in others if uses_knowledge(other[0]) or not uses_knowledge(best[0])]
    return [best, *(other for other in others if other[1] > best[1] - MARGIN)]


def _mention(options: tuple[list[int], list[float]], tokens: list, stemmed: list[str]) -> Mention:
    spans: dict[str, float] = {}
    weights: dict[str, float] = {}
    unnamed = -math.inf
    for number, score in zip(*options, strict=True):
        if score < options[1][0] - MARGIN:
            break
        if not number or not tokens:
            unnamed = score
            continue
        start, end = span_bounds(number)
        spans.setdefault(tokens[start].string[tokens[start].start() : tokens[end].end()], score)
        for word in {*stemmed[start : end + 1]} - {""}:
            weights[word] = weights.get(word, 0) + math.exp(score)
    return Mention(spans, weights, unnamed)
