"""The knowledge module (section IV-C1). It ranks facts by the question's words and by what the photo shows.

A match's score adds up log-probabilities and costs, and is 0 when nothing is in doubt.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.models.kmnet.detections import Detections
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import Layer, Memory
from hf_vqa.models.kmnet.plans import MARGIN, LayoutParse, Mention, Task
from hf_vqa.models.kmnet.words import stems

MISSED_COST = 6.0  # if the entity has none of the mention's words
EXTRA_COST = 4.5  # if the question has none of the entity's words
LOOSE_COST = 0.5
UNNAMED_COST = 0.5
RELATION_WEIGHT = 0.8
OTHER_RELATION = -5.0  # a relation that the estimator did not think of
UNSEEN_ANSWER = -3.0  # "What is it used for?" may be answered with what the photo does not show
ADDED_BONUS = 2.0

# Past these a fact supports no answer.
CONVINCING = -2.0  # wording: for a question about a familiar thing, which many facts name
LEAST_UNNAMED = -4.0  # wording: where the photo supplies the entity
LEAST_WORDING = -7.0  # wording: for any other entity, whose very name says much
LEAST_SEEN = -7.0  # being in the photo, for the things of a user's own facts

LOOSE_ENTITIES = 12
NEW_THINGS = 6  # embedded for one query, at most
KEPT_ENDS = 6  # for one entity and relation


class Match(NamedTuple):
    score: float
    fact: Fact
    answer: str  # its key
    shown: str | None  # the key of the end that is taken to be in the photo


class Link(NamedTuple):
    score: float
    entity: str
    is_shown: bool = False  # whether the photo gave it, in place of the question


@dataclass
class KnowledgeModule:
    """Answers one question's queries. With no `detections`, everything counts as being in the photo."""

    memory: Memory
    lexicon: Lexicon
    parse: LayoutParse
    detections: Detections | None = None
    question: int = 0

    def run(self, task: Task, before: str | None, is_last: bool) -> list[Match]:
        """`before` is the key of the previous query's answer."""
        if task.node.kind == "ab":
            return list(self._relations_between(task, before))
        may_be_unseen = is_last and task.node.kind == "ar"
        if before is not None:
            return self._ends(task, [Link(0.0, before, True)], may_be_unseen)
        (mention,) = task.mentions.values()
        weights = self._weights(task, mention)
        spans = [(entity_key(text), score) for text, score in mention.spans.items() if text != mention.kind]
        links = [Link(score - self._missed(weights, stems(key)), key) for key, score in spans]
        matches = self._ends(task, links, may_be_unseen)
        if self.parse.is_given or (not self.memory.added.named_by and any(x.score > CONVINCING for x in matches)):
            return matches
        links = [*self._loose_links(weights), *self._shown_links(mention, weights)]
        return matches + self._ends(task, links, may_be_unseen)

    def _weights(self, task: Task, mention: Mention) -> dict[str, float]:
        """The stems that a fact's end should account for. A relation that is spelt out accounts for its own."""
        relation = self.parse.spelt.get(next(iter(task.relations), ""), frozenset())
        others = relation | stems(mention.kind or "")
        return {word: weight for word, weight in mention.weights.items() if word not in others}

    @staticmethod
    def _missed(weights: dict[str, float], entity: frozenset[str]) -> float:
        missed = sum(weight for word, weight in weights.items() if word not in entity)
        return MISSED_COST * missed / max(sum(weights.values()), 1.0)

    def _loose_links(self, weights: dict[str, float]) -> list[Link]:
        """Entities that share words with the mention."""
        scores: dict[frozenset[str], float] = {}
        content_words = [word for word, weight in weights.items() if weight > 0.1]
        for layer in self.memory.layers:
            sharing = [entity for word in content_words for entity in layer.containing.get(word, ())]
            for entity in [frozenset(content_words), *sharing] if content_words else []:
                if entity not in scores:
                    extra = len(entity - self.parse.words) / len(entity)
                    scores[entity] = -LOOSE_COST - self._missed(weights, entity) - EXTRA_COST * extra
        return [
            Link(score, key)
            for entity, score in nlargest(LOOSE_ENTITIES, scores.items(), key=itemgetter(1))
            for key in dict.fromkeys(key for layer in self.memory.layers for key in layer.named_by.get(entity, ()))
        ]

    def _shown_links(self, mention: Mention, weights: dict[str, float]) -> list[Link]:
        """Things in the photo, if the question may leave its entity unnamed."""
        if self.detections is None or mention.unnamed == -math.inf:
            return []
        score = mention.unnamed - UNNAMED_COST - self._missed(weights, frozenset())
        of_kind = set[str]()
        if mention.kind:
            of_kind = {entity_key(mention.kind)}.union(
                *(layer.base.query("rb", "IsA", mention.kind) for layer in self.memory.layers)
            )
        things = self.detections.meant(self.question, of_kind & self.lexicon.things.ids.keys())
        return [Link(score + meant, key, True) for meant, key in things]

    def _ends(self, task: Task, links: list[Link], may_be_unseen: bool) -> list[Match]:
        """Q_ar_K and Q_rb_K."""
        matches: list[Match] = []
        unanchored: list[Match] = []
        best = -math.inf
        for worded, link, layer, ends in sorted(self._look_ups(task, links), key=itemgetter(0), reverse=True):
            if worded < best - MARGIN:
                break
            is_asked_about = link.is_shown and not task.node.fed
            is_free = is_asked_about or (may_be_unseen and (link.is_shown or link.score > CONVINCING))
            least = UNSEEN_ANSWER if is_free else self._least_seen(layer)
            # In "What is this used for?", a use gains nothing by being in the photo.
            listed = [] if is_asked_about and may_be_unseen else self._listed(ends)
            found = [Match(worded + seen, ends[key], key, key) for seen, key in listed if seen > least]
            if is_free:  # of equals, the fact that was written first wins
                shown = link.entity if link.entity in self.lexicon.things.ids or link.is_shown else None
                first = enumerate(islice(ends.items(), KEPT_ENDS))
                found += [Match(worded + least - rank / 100, fact, key, shown) for rank, (key, fact) in first]
            # Embedding a name is slow, so a shipped fact gets it only if it is the one that the question words.
            if layer.is_added or not (found or matches or unanchored or worded < CONVINCING):
                new = (key for key in ends if key not in self.lexicon.things.ids and not is_asked_about)
                unanchored += [Match(worded, ends[key], key, key) for key in islice(new, NEW_THINGS)]
            matches += found
            best = max(best, found[0].score) if found else best
        return matches + self._looked_for(unanchored, best)

    def _look_ups(self, task: Task, links: list[Link]) -> Iterator[tuple[float, Link, Layer, Mapping[str, Fact]]]:
        """Each entity's facts, a relation at a time, with the score of their wording."""
        other = -math.inf if self.parse.is_given or self.parse.has_own_relation else OTHER_RELATION
        names = (next(iter(mention.spans), "") for mention in task.mentions.values())
        is_familiar = any(self.lexicon.is_scene_thing(entity_key(name)) for name in names)
        is_about_it = self.parse.has_own_relation or self.parse.plans[0].tasks[0].node.kind == "ar"
        least = CONVINCING if is_familiar and is_about_it else LEAST_WORDING
        for link in links:
            overridden = set()
            for layer in self.memory.layers:
                for relation, ends in layer.base.edges(task.node.kind, link.entity).items():
                    worded = link.score + RELATION_WEIGHT * max(task.relations.get(relation, other), other)
                    if worded > (LEAST_UNNAMED if link.is_shown else least) and relation not in overridden:
                        yield worded + ADDED_BONUS * layer.is_added, link, layer, ends
                        if task.node.kind == "ar":  # what a user says of a thing replaces what the model came with
                            overridden.add(relation)

    def _least_seen(self, layer: Layer) -> float:
        return LEAST_SEEN if layer.is_added or self.detections is None else self.detections.config.least_presence

    def _listed(self, ends: Mapping[str, Fact]) -> list[tuple[float, str]]:
        """The clearest of the ends that have anchors."""
        keys = self.memory.among(ends, self.lexicon.things.ids)
        return (
            self.detections.scores(self.question, keys) if self.detections else [(0.0, key) for key in sorted(keys)]
        )[:KEPT_ENDS]

    def _looked_for(self, matches: list[Match], to_beat: float) -> list[Match]:
        """Adds the photo's say to the few best matches whose answers have no anchors yet."""
        hopeful = sorted((match for match in matches if match.score > to_beat), key=itemgetter(0), reverse=True)
        keys = list(dict.fromkeys(match.answer for match in hopeful))[:NEW_THINGS]
        if not keys or self.detections is None:
            return hopeful
        seen = dict(zip(keys, self.detections.score_new(self.question, keys), strict=True))
        least = LEAST_SEEN - self.detections.config.novelty_cost
        shown = (match for match in hopeful if seen.get(match.answer, least) > least)
        return [match._replace(score=match.score + seen[match.answer]) for match in shown]

    def _relations_between(self, task: Task, before: str | None) -> Iterator[Match]:
        """Q_ab_K."""
        ends = {end: mention.spans for end, mention in task.mentions.items()}
        subjects, objects = (ends.get(end, {before or "": 0.0}) for end in "ab")
        for subject, first in subjects.items():
            for object_, second in objects.items():
                shown = before or next(filter(self.lexicon.is_scene_thing, map(entity_key, (subject, object_))), None)
                for layer in self.memory.layers:
                    for key, fact in layer.base.query("ab", subject, object_).items():
                        yield Match(first + second + ADDED_BONUS * layer.is_added, fact, key, shown)
