"""Samples routes of one or two triplets through an image's graph and the facts, keeping those with one answer."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import ceil
from random import Random
from typing import NamedTuple

import numpy as np

from hf_vqa.data.generator.quotas import AnswerQuotas, FactDecks, Side
from hf_vqa.data.generator.templates import wording_of
from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.executor import Scene, execute
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import KnowledgeBase, fact_key
from hf_vqa.knowledge.layouts import Query, derive_layout, derive_step_answers
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph
from hf_vqa.scoring.boxes import box_iou

# By default the images with relations share this many questions, within a range each. The paper has 4.8 an image.
DEFAULT_QUESTIONS, FEWEST_PER_IMAGE, MOST_PER_IMAGE = 50_000, 5, 30
# Any image with an object can take questions made of facts alone, and the first few would use up their quotas.
# They are rationed as if there were this many to go round.
FACTS_ONLY_QUESTIONS = 12_000
TRIES_PER_QUESTION = 12
SAME_THING_OVERLAP = 0.7  # two boxes with one name and this intersection over union are one thing boxed twice


class Pattern(NamedTuple):
    """One shape of question. Every triplet of it touches one thing in the scene, on the side given.

    `Pattern(2, ("subject",), (True,))` is the shape of "What is the cup used for?".
    """

    qtype: int
    sides: tuple[Side, ...]
    from_knowledge: tuple[bool, ...]


def _patterns() -> Iterator[Pattern]:
    for qtype in (0, 1, 2):
        yield Pattern(qtype, ("subject",), (False,))
        yield Pattern(qtype, ("sole subject" if qtype == 1 else "subject",), (True,))
    yield Pattern(1, ("object",), (True,))
    for qtype, sources in product((3, 4, 5, 6), product((False, True), repeat=2)):
        onward: Side = "sole subject" if qtype == 5 and sources[1] else "subject"
        yield Pattern(qtype, ("object", onward), sources)
        if qtype == 5:  # the paper's own example: what is the object that is on the desk used for?
            yield Pattern(qtype, ("subject", onward), sources)


PATTERNS_BY_SCENE_SIDES: dict[tuple[Side, ...], list[Pattern]] = defaultdict(list)
for _pattern in _patterns():
    _sides = (side for side, is_fact in zip(_pattern.sides, _pattern.from_knowledge, strict=True) if not is_fact)
    PATTERNS_BY_SCENE_SIDES[tuple(_sides)].append(_pattern)


class SampledRoute(NamedTuple):
    """One or two linked triplets that a question will ask about, with its layout. `RouteSampler` makes them."""

    qtype: int
    layout: Query
    step_answers: list[str]
    triplets: list[Fact]
    from_knowledge: tuple[bool, ...]


class _RelatedThing(NamedTuple):
    name: str
    triplets: dict[Side, list[Fact]]


def _overlap(first: Box | None, second: Box | None) -> float:
    return float(box_iou(np.array(first), np.array(second))) if first and second else 0.0


def _related_things(graph: SceneGraph, scene: Scene) -> list[_RelatedThing]:
    """A route passes through one thing: the cup that the man holds must be the very cup that is on the table."""
    boxed: dict[str, list[tuple[Box | None, _RelatedThing]]] = defaultdict(list)
    things: dict[int, _RelatedThing] = {}

    def thing_at(place: int, name: str) -> _RelatedThing:
        if place not in things:
            box = graph.objects[place].box
            same = next((thing for other, thing in boxed[name] if _overlap(box, other) >= SAME_THING_OVERLAP), None)
            things[place] = same or _RelatedThing(name, {"subject": [], "object": []})
            if same is None:
                boxed[name].append((box, things[place]))
        return things[place]

    for relation, triplet in zip(graph.relations, scene.triplets, strict=True):
        if triplet.subject != triplet.object:
            thing_at(relation.subject, triplet.subject).triplets["subject"].append(triplet)
            thing_at(relation.object, triplet.object).triplets["object"].append(triplet)
    return [thing for named in boxed.values() for _, thing in named]


def default_per_image(images_with_relations: int) -> int:
    return min(MOST_PER_IMAGE, max(FEWEST_PER_IMAGE, DEFAULT_QUESTIONS // max(images_with_relations, 1)))


class RouteSampler:
    """Draws routes through a scene graph and the facts, from which HVQR's questions are made (Cao et al. 2019).

    It makes a bounded number of tries on each image, so the time taken is linear in the input.

    >>> from hf_vqa.knowledge.scene_graphs import Relation, SceneObject
    >>> graph = SceneGraph("1", 0, 0, (SceneObject("cup", None), SceneObject("desk", None)), (Relation(0, "on", 1),))
    >>> routes = RouteSampler(KnowledgeBase(), Random(0), image_count=1, per_image=3).sample(graph, Scene(graph))
    >>> sorted(route.step_answers for route in routes)
    [['cup'], ['desk'], ['on']]
    """

    def __init__(self, knowledge: KnowledgeBase, random: Random, image_count: int, per_image: int) -> None:
        self.knowledge, self.random = knowledge, random
        self.decks, self.quotas = FactDecks(knowledge, random), AnswerQuotas()
        self.per_image = per_image
        self.facts_only_per_image = ceil(min(FACTS_ONLY_QUESTIONS / max(image_count, 1), per_image / 3))

    def sample(self, graph: SceneGraph, scene: Scene) -> list[SampledRoute]:
        named, related = [_RelatedThing(name, {}) for name in scene.names.values()], _related_things(graph, scene)
        facts_only = [(pattern, named) for pattern in PATTERNS_BY_SCENE_SIDES[()] if named]
        with_scene = [
            (pattern, things)
            for sides, patterns in PATTERNS_BY_SCENE_SIDES.items()
            if sides and (things := [thing for thing in related if all(map(thing.triplets.get, sides))])
            for pattern in patterns
        ]
        routes = self._routes(facts_only, scene, self.facts_only_per_image)
        return routes + self._routes(with_scene, scene, self.per_image - len(routes))

    def _routes(
        self, choices: list[tuple[Pattern, list[_RelatedThing]]], scene: Scene, wanted: int
    ) -> list[SampledRoute]:
        routes: list[SampledRoute] = []
        tried = set()
        for _ in range(min(wanted, len(choices)) * TRIES_PER_QUESTION):
            pattern, things = self.random.choice(choices)
            thing = self.random.choice(things)
            triplets = []
            for side, is_fact in zip(pattern.sides, pattern.from_knowledge, strict=True):
                drawn = (
                    self.decks.draw(thing.name, side, pattern.qtype)
                    if is_fact
                    else self.random.choice(thing.triplets[side])
                )
                if drawn is None:
                    break
                triplets.append(drawn)
            else:
                if (attempt := (pattern.qtype, pattern.from_knowledge, *triplets)) not in tried:
                    tried.add(attempt)
                    if route := self._accept(pattern, triplets, scene):
                        routes.append(route)
                        if len(routes) == wanted:
                            break
        return routes

    def _accept(self, pattern: Pattern, triplets: list[Fact], scene: Scene) -> SampledRoute | None:
        qtype, _, from_knowledge = pattern
        keys = [fact_key(triplet) for triplet in triplets]
        if len({entity for key in keys for entity in key[::2]}) <= len(keys):
            return None  # the route goes round in a circle, so the question would name its answer
        answer_keys = derive_step_answers(qtype, keys)
        question_key = (str(qtype), *(part for key in keys for part in key if part not in answer_keys))
        if not self.quotas.allow(qtype, any(from_knowledge), answer_keys, question_key):
            return None

        # Questions call a thing what the scene calls it, which need not be what the fact calls it.
        worded = [
            (scene.names.get(subject, fact.subject), fact.relation, self._object_name(fact, is_fact, scene))
            for fact, is_fact, (subject, _, _) in zip(triplets, from_knowledge, keys, strict=True)
        ]
        layout = derive_layout(qtype, worded, from_knowledge)
        step_answers = derive_step_answers(qtype, worded)
        if (
            layout.kind == "ar"
            and entity_key(step_answers[-1]) in scene.names
            and not _names_thing(triplets[-1], from_knowledge[-1])
        ):
            return None
        if execute(layout, scene, self.knowledge).step_answers != [[answer] for answer in step_answers]:
            return None

        self.quotas.use(qtype, any(from_knowledge), answer_keys, question_key)
        for triplet, is_fact in zip(triplets, from_knowledge, strict=True):
            if is_fact:
                self.decks.use(triplet, qtype)
        return SampledRoute(qtype, layout, step_answers, triplets, from_knowledge)

    @staticmethod
    def _object_name(fact: Fact, is_fact: bool, scene: Scene) -> str:
        return scene.names.get(entity_key(fact.object), fact.object) if _names_thing(fact, is_fact) else fact.object


def _names_thing(triplet: Fact, is_fact: bool) -> bool:
    """In "carrot HasProperty orange", the object is not the fruit beside the carrot."""
    return not is_fact or wording_of("K", triplet.relation)[0].object_is_thing
