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
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import Layer, Memory
from hf_vqa.models.kmnet.plans import MARGIN, Mention, Reading, Task, relation_scores
from hf_vqa.models.kmnet.sight import Sight
from hf_vqa.models.kmnet.words import stems

MISSED_COST = 6.0  # if the entity has none of the mention's words
EXTRA_COST = 3.0  # if the question has none of the entity's words
LOOSE_COST = 0.5
RELATION_WEIGHT = 1.0
OTHER_RELATION = -6.0  # a relation that the estimator did not think of
UNSEEN_ANSWER = -4.0  # "What is it used for?" may be answered with what the photo does not show
UNNAMED_COST = 1.0
ADDED_BONUS = 2.0
CONVINCING = -2.0  # no looser wording is tried after a match this good
LEAST_WORDING = -7.0  # a fact worded worse than this supports no answer
LEAST_UNSEEN_WORDING = {False: -2.0, True: -4.0}
LEAST_SUPPORT = -12.0  # nor does one below this, once the photo is counted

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
    """Answers one question's queries. With no `sight`, everything counts as being in the photo."""

    memory: Memory
    lexicon: Lexicon
    reading: Reading
    sight: Sight | None = None
    question: int = 0

    def run(self, task: Task, before: str | None, is_last: bool) -> list[Match]:
        """`before` is the key of the previous query's answer."""
        if task.node.kind == "ab":
            return list(self._relations_between(task, before))
        relations = relation_scores(task, self.reading, self.lexicon)
        may_be_unseen = is_last and task.node.kind == "ar"
        if before is not None:
            return self._ends(task, [Link(0.0, before, True)], relations, may_be_unseen)
        (mention,) = task.mentions.values()
        links = [Link(score, entity_key(text)) for text, score in mention.spans.items()]
        if self.reading.spelt is None:
            return self._ends(task, links, relations, may_be_unseen)
        weights = self._weights(mention)
        links = [link._replace(score=link.score - self._missed(weights, stems(link.entity))) for link in links]
        matches = self._ends(task, links, relations, may_be_unseen)
        if not self.memory.added.named_by and any(match.score > CONVINCING for match in matches):
            return matches
        links = [*self._loose_links(weights), *self._shown_links(mention, weights)]
        return matches + self._ends(task, links, relations, may_be_unseen)

    def _weights(self, mention: Mention) -> dict[str, float]:
        """The stems that a fact's end should account for. A relation that is spelt out accounts for its own."""
        listed = self.lexicon.relations["K"].ids
        spelt = {word for key, words in (self.reading.spelt or {}).items() if key not in listed for word in words}
        return {word: weight for word, weight in mention.weights.items() if word not in spelt} or mention.weights

    @staticmethod
    def _missed(weights: dict[str, float], entity: frozenset[str]) -> float:
        missed = sum(weight for word, weight in weights.items() if word not in entity)
        return MISSED_COST * missed / max(sum(weights.values()), 1.0)

    def _loose_links(self, weights: dict[str, float]) -> list[Link]:
        """Entities that share words with the mention."""
        scores: dict[frozenset[str], float] = {}
        telling = [word for word, weight in weights.items() if weight > 0.1]
        for layer in self.memory.layers:
            sharing = [entity for word in telling for entity in layer.containing.get(word, ())]
            for entity in [frozenset(telling), *sharing] if telling else []:
                if entity not in scores:
                    extra = len(entity - self.reading.words) / len(entity)
                    scores[entity] = -LOOSE_COST - self._missed(weights, entity) - EXTRA_COST * extra
        return [
            Link(score, key)
            for entity, score in nlargest(LOOSE_ENTITIES, scores.items(), key=itemgetter(1))
            for key in dict.fromkeys(key for layer in self.memory.layers for key in layer.named_by.get(entity, ()))
        ]

    def _shown_links(self, mention: Mention, weights: dict[str, float]) -> list[Link]:
        """Things in the photo, if the question may leave its entity unnamed."""
        if self.sight is None or mention.unnamed == -math.inf:
            return []
        score = mention.unnamed - UNNAMED_COST - self._missed(weights, frozenset())
        return [Link(score + meant, key, True) for meant, key in self.sight.meant(self.question)]

    def _ends(self, task: Task, links: list[Link], relations: dict[str, float], may_be_unseen: bool) -> list[Match]:
        """Q_ar_K and Q_rb_K."""
        matches: list[Match] = []
        unanchored: list[Match] = []
        best = -math.inf
        for worded, link, layer, ends in sorted(
            self._look_ups(task, links, relations), key=itemgetter(0), reverse=True
        ):
            if worded < best - MARGIN:
                break
            is_free = may_be_unseen or (link.is_shown and not task.node.fed)
            least = worded + UNSEEN_ANSWER if is_free else LEAST_SUPPORT + ADDED_BONUS * layer.is_added
            found = [
                Match(worded + seen, ends[key], key, key) for seen, key in self._listed(ends) if worded + seen > least
            ]
            if (
                is_free and worded - ADDED_BONUS * layer.is_added > LEAST_UNSEEN_WORDING[link.is_shown]
            ):  # of equals, the fact that was written first wins
                shown = link.entity if link.is_shown or link.entity in self.lexicon.things.ids else None
                first = enumerate(islice(ends.items(), KEPT_ENDS))
                found += [Match(least - rank / 100, fact, key, shown) for rank, (key, fact) in first]
            # Embedding a name is slow, so a shipped fact gets it only if it is the one that the question words.
            if layer.is_added or not (found or matches or unanchored or worded < CONVINCING):
                new = (key for key in ends if key not in self.lexicon.things.ids)
                unanchored += [Match(worded, ends[key], key, key) for key in islice(new, NEW_THINGS)]
            matches += found
            best = max(best, found[0].score) if found else best
        return matches + self._looked_for(unanchored, max(best, LEAST_SUPPORT))

    def _look_ups(
        self, task: Task, links: list[Link], relations: dict[str, float]
    ) -> Iterator[tuple[float, Link, Layer, Mapping[str, Fact]]]:
        """Each entity's facts, a relation at a time, with the score of their wording."""
        other = -math.inf if self.reading.spelt is None else OTHER_RELATION
        for link in links:
            overridden = set()
            for layer in self.memory.layers:
                for relation, ends in layer.base.edges(task.node.kind, link.entity).items():
                    worded = link.score + RELATION_WEIGHT * max(relations.get(relation, other), other)
                    if worded > LEAST_WORDING and relation not in overridden:
                        yield worded + ADDED_BONUS * layer.is_added, link, layer, ends
                        if task.node.kind == "ar":  # what a user says of a thing replaces what the model came with
                            overridden.add(relation)

    def _listed(self, ends: Mapping[str, Fact]) -> list[tuple[float, str]]:
        """The clearest of the ends that have anchors."""
        keys = ends.keys() & self.lexicon.things.ids.keys()  # goes through the shorter, so many facts cost no more
        return (self.sight.scores(self.question, keys) if self.sight else [(0.0, key) for key in sorted(keys)])[
            :KEPT_ENDS
        ]

    def _looked_for(self, matches: list[Match], to_beat: float) -> list[Match]:
        """Adds the photo's say to the few best matches whose answers have no anchors yet."""
        hopeful = sorted((match for match in matches if match.score > to_beat), key=itemgetter(0), reverse=True)
        keys = list(dict.fromkeys(match.answer for match in hopeful))[:NEW_THINGS]
        if not keys or self.sight is None:
            return hopeful
        seen = dict(zip(keys, self.sight.score_new(self.question, keys), strict=True))
        scored = [match._replace(score=match.score + seen[match.answer]) for match in hopeful if match.answer in seen]
        return [match for match in scored if match.score > LEAST_SUPPORT]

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
