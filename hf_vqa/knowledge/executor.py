"""Runs a layout symbolically on a scene graph and a knowledge base: the paper's FULL setting."""

from dataclasses import dataclass
from itertools import product

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.layouts import ASKED_PART, Query
from hf_vqa.knowledge.scene_graphs import SceneGraph

_Support = dict[str, tuple[Fact, ...]]  # an answer -> the triplets that lead to it


class Scene:
    """A scene graph, indexed by name. Things with one name are one entry, however many boxes they have.

    It is what an image query runs on in the FULL setting of the KM-net paper (Cao et al. 2019).

    >>> from hf_vqa.knowledge.scene_graphs import Relation, SceneObject
    >>> things = SceneObject("cup", None), SceneObject("desk", None)
    >>> scene = Scene(SceneGraph("1", 0, 0, things, (Relation(0, "on", 1),)))
    >>> list(scene.index.query("rb", "on", "desks"))
    ['cup']
    """

    def __init__(self, graph: SceneGraph) -> None:
        self.names: dict[str, str] = {}  # entity key -> the scene's wording
        for thing in graph.objects:
            self.names.setdefault(entity_key(thing.name), thing.name)
        names = [self.names[entity_key(thing.name)] for thing in graph.objects]
        self.triplets = [
            Fact(names[subject], relation, names[object_]) for subject, relation, object_ in graph.relations
        ]
        self.index = KnowledgeBase(self.triplets)


@dataclass(frozen=True)
class Execution:
    """What `execute` found: the answers of each query of a layout, and the triplets behind the final ones.

    >>> from hf_vqa.knowledge.scene_graphs import Relation, SceneObject
    >>> things = SceneObject("cup", None), SceneObject("desk", None)
    >>> scene = Scene(SceneGraph("1", 0, 0, things, (Relation(0, "on", 1),)))
    >>> layout = Query("ar", "K", Query("rb", "I", "on", "desk"), "UsedFor")
    >>> execute(layout, scene, KnowledgeBase([("cup", "UsedFor", "drinking")])).step_answers
    [['cup'], ['drinking']]
    """

    step_answers: list[list[str]]  # the answers of each query, innermost first
    support: _Support  # for each final answer, its supporting triplets in chain order

    @property
    def answers(self) -> list[str]:
        return self.step_answers[-1]


def execute(layout: Query, scene: Scene, knowledge: KnowledgeBase) -> Execution:
    """Finds every answer of a layout.

    A knowledge query has many candidates, and those in the scene are the ones meant. Only a final Q_ar_K may answer
    with something unseen, as in "what is it used for?", and only if none of its candidates is in the scene.
    """
    step_answers: list[list[str]] = []

    def run(query: Query | str) -> _Support:
        if isinstance(query, str):
            return {query: ()}
        index = knowledge if query.source == "K" else scene.index
        look_ups = [
            (before, index.query(query.kind, left, right), after)
            for (left, before), (right, after) in product(run(query.left).items(), run(query.right).items())
        ]
        support: _Support = {}
        narrowed = query.source == "K" and not query.asks_relation
        if narrowed:
            # Going through the scene, not the candidates, keeps the cost apart from the number of facts.
            for (before, found, after), (key, name) in product(look_ups, scene.names.items()):
                if key in found:
                    support.setdefault(name, (*before, found[key], *after))
        if not narrowed or (not support and query is layout and query.kind == "ar"):
            wordings: dict[str, str] = {}
            for before, found, after in look_ups:
                for key, fact in found.items():
                    support.setdefault(wordings.setdefault(key, fact[ASKED_PART[query.kind]]), (*before, fact, *after))
        step_answers.append(list(support))
        return support

    return Execution(step_answers, run(layout))
