"""From the estimator's scores to each question's plans."""

import math
import re
from collections.abc import Sequence
from operator import itemgetter

from torch import Tensor

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.layouts import Kind
from hf_vqa.models.kmnet.estimator import Estimate, span_bounds
from hf_vqa.models.kmnet.grammar import SHAPE_IDS, SHAPES, Node, Shape, uses_knowledge
from hf_vqa.models.kmnet.lexicon import UNLISTED, Lexicon
from hf_vqa.models.kmnet.memory import Memory
from hf_vqa.models.kmnet.plans import MARGIN, LayoutParse, Mention, Plan, Task
from hf_vqa.models.kmnet.words import TOKEN, stem

KEPT_SHAPES, KEPT_SPANS, KEPT_RELATIONS = 3, 5, 8
STRAY_WEIGHT = 0.5  # of a word that is no part of the mention, and that questions are not built from either
REVERSAL_COST = 1.5
SPELT_SCORE = -1.0  # the least that a relation gets for being spelt out
_LOOK_UPS: list[Shape] = [(Node("ar", "K"),), (Node("rb", "K"),)]
_NO_OBJECT = re.compile(  # matches from the word before a relation's last content word, if its object is asked for
    r"\S+ \S+ ?(?:(?:of|to|for|in|on|at|by|with|from|than) ?)?(?:$|[?.,!]|here\b|in th\w+ (?:image|photo|picture))"
    r"|\S+ \S+ (?:is|are|was|do|does|has)\b|the \S+ of\b"
)
_DESCRIPTION = re.compile(r"\bthe \w+ (?:(?:that|which) is )?(\w+(?: \w+){0,3})$")

Options = list[tuple[int, float]]  # one slot's numbers and scores, best first


def decode_parses(questions: Sequence[str], estimate: Estimate, lexicon: Lexicon, memory: Memory) -> list[LayoutParse]:
    spans = _best(estimate.spans, KEPT_SPANS)
    in_scenes, in_facts = _best(estimate.relations["I"], 1), _best(estimate.relations["K"], KEPT_RELATIONS)
    return [
        _Decoder(question, lexicon, memory).parse(shapes, spans[at], {"I": in_scenes[at], "K": in_facts[at]})
        for at, (question, shapes) in enumerate(zip(questions, estimate.shapes.tolist(), strict=True))
    ]


def _best(scores: Tensor, count: int) -> list[list[Options]]:
    """From (questions, slots, options)."""
    values, numbers = (part.tolist() for part in scores.topk(min(count, scores.shape[-1])))
    return [
        [list(zip(*slot, strict=True)) for slot in zip(*question, strict=True)]
        for question in zip(numbers, values, strict=True)
    ]


class _Decoder:
    def __init__(self, question: str, lexicon: Lexicon, memory: Memory) -> None:
        self.lexicon, self.memory = lexicon, memory
        self.tokens = list(TOKEN.finditer(question))
        self.lowered = [token[0].lower() for token in self.tokens]
        self.stemmed = [*map(stem, self.lowered)]
        self.words = frozenset([*self.lowered, *self.stemmed])
        self.content_words = sorted({*self.stemmed} - lexicon.frame_words - {""})
        self.spelt = {key: how for layer in memory.layers for key, how in layer.relations_spelt(self.words).items()}

    def parse(self, shapes: list[float], spans: list[Options], relations: dict[str, list[Options]]) -> LayoutParse:
        mentions = [*map(self._mention, spans)]
        likely = self._likely_shapes(shapes, mentions)
        if likely[0][0] in _LOOK_UPS and (relation := self._locating_relation(mentions[0])):
            likely = [((Node("rb", "I"), Node("ar", "K", "a")), 0.0)]
            relations = {"I": [[(relation, 0.0)]], "K": relations["K"]}
        own = self._own_relations(uses_knowledge(likely[0][0]))
        plans = [self._own_plan(own, mentions[0])] if own else []
        if own and self.lexicon.relations["I"].ids.keys().isdisjoint(own):
            likely = [option for option in likely if uses_knowledge(option[0])]
        for shape, score in likely:
            slots, tasks = iter([self._whole(mentions[0])] if shape in _LOOK_UPS else mentions), []
            for slot, node in enumerate(shape):
                options = self._relations(relations[node.source][slot], node.source)
                if shape in _LOOK_UPS:  # the own plan has settled which way round these go
                    options = {key: value for key, value in options.items() if key not in own}
                tasks.append(Task(node, {end: next(slots) for end in node.open_ends}, options))
            plans.append(Plan(score, tasks))
        return LayoutParse(plans, False, self.words, self.spelt, bool(own))

    def _likely_shapes(self, scores: list[float], mentions: list[Mention]) -> list[tuple[Shape, float]]:
        # People's wording seldom tells which end of a fact they name, so each direction lends the other its score.
        either = max(scores[SHAPE_IDS[shape]] for shape in _LOOK_UPS)
        for shape in _LOOK_UPS:
            scores[SHAPE_IDS[shape]] = max(scores[SHAPE_IDS[shape]], either - REVERSAL_COST)
        ranked = sorted(zip(SHAPES, scores, strict=True), key=itemgetter(1), reverse=True)
        # What asks for a fact is never answered by a guess from the photo, and nor is what has a strange word.
        best = ranked[0][0]
        named = mentions[: sum(len(node.open_ends) for node in best)]
        known = self.lexicon.scene_relation_words.union(
            word for mention in named for word, weight in mention.weights.items() if weight > STRAY_WEIGHT / 2
        )
        if uses_knowledge(best) or not known.issuperset(self.content_words):
            ranked = [option for option in ranked if uses_knowledge(option[0])]
        top = ranked[0][1]
        return [(shape, score - top) for shape, score in ranked[:KEPT_SHAPES] if score > top - MARGIN]

    def _locating_relation(self, mention: Mention) -> int | None:
        """The number of "on" in "What is the thing on the table used for?", a shape that training seldom has."""
        name = next(iter(mention.spans), "").lower()
        if not self.lexicon.is_scene_thing(entity_key(name)):
            return None
        found = _DESCRIPTION.search(" ".join(self.lowered).partition(f" the {name}")[0])
        return self.lexicon.relations["I"].ids.get(relation_key(found[1])) if found else None

    def _own_relations(self, is_look_up: bool) -> list[str]:
        """The user's relations that the question spells out, where the estimator cannot be relied on to see it."""
        return [
            key
            for key, spelling in self.spelt.items()
            if self.memory.added.base.link_relation(key)
            and (key not in self.lexicon.relations["K"].ids or not (is_look_up or spelling.isdisjoint(self.stemmed)))
        ]

    def _own_plan(self, own: list[str], mention: Mention) -> Plan:
        spelling = max((self.spelt[key] for key in own), key=len)
        node, whole = Node(self._direction(spelling), "K"), self._whole(mention)
        weights = {word: weight for word, weight in whole.weights.items() if word not in spelling}
        mention = whole._replace(weights=weights, unnamed=max(whole.unnamed, SPELT_SCORE))
        relations = {key: 0.0 for key in own if not self.spelt[key] < spelling}
        return Plan(0.0, [Task(node, dict.fromkeys(node.open_ends, mention), relations)])

    def _direction(self, spelling: frozenset[str]) -> Kind:
        """Tells "Who is afraid of the cat?" from "What is the cat afraid of?" and "What size is the cat?"."""
        last = max(at for at, word in enumerate(self.lowered) if word in spelling or self.stemmed[at] in spelling)
        return "ar" if _NO_OBJECT.match(" ".join(["^", *self.lowered][last:])) else "rb"

    def _relations(self, options: Options, source: str) -> dict[str, float]:
        listed = self.lexicon.relations[source]
        scores = {listed.keys[number]: score for number, score in options}
        if source == "I":
            return scores
        copied = max(scores.pop(UNLISTED, SPELT_SCORE), SPELT_SCORE)
        for key, spelling in self.spelt.items():
            if key not in listed.ids:  # "less safe than" holds the words of "safe than", and is the one meant
                scores[key] = -MARGIN if any(spelling < other for other in self.spelt.values()) else copied
        return dict(sorted(scores.items(), key=itemgetter(1), reverse=True))

    def _mention(self, options: Options) -> Mention:
        spans: dict[str, float] = {}
        weights: dict[str, float] = {}
        unnamed, kind = -math.inf, None
        for number, score in options:
            if score < options[0][1] - MARGIN:
                break
            if not number or not self.tokens:
                unnamed = max(unnamed, score)
                continue
            start, end = span_bounds(number)
            start += start < end and self.lowered[start] in ("this", "these")
            text = self.tokens[start].string[self.tokens[start].start() : self.tokens[end].end()]
            spans.setdefault(text, score)
            before, words = self.lowered[start - 1 : start], {*self.stemmed[start : end + 1]} - {""}
            if before in (["this"], ["these"]) or (before == ["the"] and words <= self.lexicon.frame_words):
                unnamed, kind = max(unnamed, score), kind or text
            for word in sorted(words):
                weights[word] = weights.get(word, 0) + math.exp(score)
        return Mention(spans, weights, unnamed, kind)

    def _whole(self, mention: Mention) -> Mention:
        """A lone look-up must account for the whole question."""
        strays = {word: max(STRAY_WEIGHT, mention.weights.get(word, 0)) for word in self.content_words}
        return mention._replace(weights=mention.weights | strays)
